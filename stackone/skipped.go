package stackone

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/pause"
)

// watch looks after the accounts that the latest Load left out.
type watch struct {
	pause   time.Duration
	changes chan struct{}
	start   sync.Once
	running sync.WaitGroup
	stop    context.CancelFunc // nil until it has started

	mu      sync.Mutex
	skipped []account
}

func (w *watch) note(skipped []account) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.skipped = skipped
}

func (w *watch) noted() []account {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.skipped
}

func (w *watch) close() {
	if w.start.Do(func() {}); w.stop != nil {
		w.stop()
	}
	w.running.Wait()
}

// Unlisted returns how the names begin of the tools that the latest [Client.Load] may
// lack because it left out an account.
func (c *Client) Unlisted() (prefixes []string) {
	source := ""
	if c.settings.Provider != "" {
		source = c.settings.Provider + "_"
	}
	for _, a := range c.watch.noted() {
		switch own := a.Provider + "_"; {
		case a.Provider == "" || strings.HasPrefix(source, own):
			prefixes = appendNew(prefixes, source)
		case strings.HasPrefix(own, source):
			prefixes = appendNew(prefixes, own)
		default:
			prefixes = appendNew(prefixes, source+own)
		}
	}
	return prefixes
}

// Changes signals when an account that the latest [Client.Load] left out answers again.
// From the first call until [Client.Close], such accounts are tried every 30 seconds.
func (c *Client) Changes() <-chan struct{} {
	w := &c.watch
	w.start.Do(func() {
		var ctx context.Context
		ctx, w.stop = context.WithCancel(context.Background())
		w.running.Go(func() { c.keepTrying(ctx) })
	})
	return w.changes
}

func (c *Client) keepTrying(ctx context.Context) {
	for pause.For(ctx, c.watch.pause) {
		if c.anyMended(ctx, c.watch.noted()) {
			select {
			case c.watch.changes <- struct{}{}:
			default:
			}
		}
	}
}

// anyMended asks only about these accounts: listing them all each time would use up the key's rate limit.
func (c *Client) anyMended(ctx context.Context, skipped []account) bool {
	if len(skipped) == 0 {
		return false
	}
	ids := make([]string, len(skipped))
	for i, a := range skipped {
		ids[i] = a.ID
	}
	linked, err := c.listAccounts(ctx, ids)
	return err == nil && slices.ContainsFunc(ids, func(id string) bool {
		_, err := c.actionsOf(ctx, linked[id])
		return err == nil
	})
}
