// Package pause waits in a way that a context can cut short.
package pause

import (
	"context"
	"time"
)

// For waits for the time to pass, and reports whether ctx still lasts.
func For(ctx context.Context, duration time.Duration) bool { return Until(ctx, nil, duration) }

// Until is [For], but a signal ends the wait early.
func Until(ctx context.Context, signal <-chan struct{}, longest time.Duration) bool {
	select {
	case <-time.After(longest):
	case <-signal:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
