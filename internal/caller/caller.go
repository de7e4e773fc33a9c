// Package caller is what a context says of whoever asked for a call: who they are, and
// whether they are still there once the work has outlived them.
package caller

import (
	"context"
	"time"
)

// After a wait as long as Patience, a client may have given up without saying so. It
// then has RetryWindow in which to ask again and get the same answer. Patience is below
// 5 seconds because that is the default timeout of OpenAI's Agents SDK.
const (
	Patience    = 4 * time.Second
	RetryWindow = 5 * time.Minute
)

type key struct{}

// Detach returns a context that does not end when ctx does.
func Detach(ctx context.Context) context.Context {
	return context.WithValue(context.WithoutCancel(ctx), key{}, Context(ctx))
}

// Context returns the context that ends when the caller goes.
func Context(ctx context.Context) context.Context {
	if own, detached := ctx.Value(key{}).(context.Context); detached {
		return own
	}
	return ctx
}

// Relayed reports whether a server makes the call for a client. A Go caller that has gone says so by its context.
func Relayed(ctx context.Context) bool { return ctx.Done() != Context(ctx).Done() }
