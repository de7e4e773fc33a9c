package guard

import (
	"context"
	"errors"
	"iter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/store"
)

const (
	watchEvery  = 250 * time.Millisecond
	sweepEvery  = 3 * time.Second
	sweptAtOnce = 20
	sentAtOnce  = 16
)

// SendApproved sends each of the agent's held calls once it is approved, whether or
// not anyone resumes it, until the guard is closed. It returns at once. tools is
// asked for the agent's tools each time, since they may change.
//
// However many calls wait, it holds none in memory. toolgate's gate is asked for all
// the approvals at once; a slow round of the threads finds the rest.
func (g *Guard) SendApproved(tools func() *toolgate.Set) {
	turns := g.turnsOf(g.options.Agent)
	g.chores.Go(func() {
		w := watcher{Guard: g, tools: tools, tried: map[string]bool{}}
		w.sending.SetLimit(sentAtOnce)
		defer w.sending.Wait() //nolint:errcheck // its functions return no error
		for {
			select {
			case <-g.life.Done():
				return
			case <-turns:
			}
			if w.sendUnspent(); time.Since(w.swept) >= sweepEvery {
				w.sweep()
			}
		}
	})
}

type watcher struct {
	*Guard
	tools   func() *toolgate.Set
	sending errgroup.Group
	swept   time.Time
	tried   map[string]bool // threads, since the last sweep: one that cannot be sent is not loaded at every turn
	after   string          // the id that the round has reached
}

// approvals yields the threads whose approvals are unspent, if the gate can list them.
func (g *Guard) approvals(ctx context.Context) iter.Seq[string] {
	return func(yield func(string) bool) {
		if g.unlisted.Load() {
			return
		}
		for decision, err := range g.options.Gate.ListDecisions(ctx, gate.Filter{Status: gate.Approved, Unspent: true}) {
			if errors.Is(err, gate.ErrNotSupported) || err == nil && decision.Target == nil && decision.ExpiresAt.IsZero() { // another gate, which lists all its history
				g.unlisted.Store(true)
				return
			}
			if err != nil || !yield(decision.ThreadID) {
				return
			}
		}
	}
}

func (w *watcher) sendUnspent() {
	for thread := range w.approvals(w.life) {
		if !w.tried[thread] {
			w.finish(thread)
		}
	}
}

// sweep also ends the calls whose threads were rejected or have expired.
func (w *watcher) sweep() {
	var id, thread string
	var threads []string
	w.swept = time.Now()
	clear(w.tried)
	_ = w.db.Read(w.life).Each(`SELECT id, thread FROM calls WHERE agent = $1 AND held = 1 AND id > $2 ORDER BY id LIMIT $3`, // a failure is tried again
		store.Args{w.options.Agent, w.after, sweptAtOnce}, func() bool {
			threads = append(threads, thread)
			return true
		}, &id, &thread)
	if w.after = id; len(threads) < sweptAtOnce {
		w.after = ""
	}
	for _, thread := range threads {
		decision, err := w.options.Gate.GetDecision(w.life, gate.Query{ThreadID: thread})
		gone, _ := errors.AsType[*gate.Error](err)
		switch {
		case gone != nil && gone.Code == gate.NoSuchThread: // unless these tools made the call, it may be another gate's
			w.finish(thread)
		case err != nil:
		case decision.Status == gate.Rejected || decision.TokenGone != "":
			w.bury(thread)
		case decision.Status.Answered() && decision.Status != gate.ChangesRequested:
			w.finish(thread)
		}
	}
}

// bury ends a call that can no longer be sent, even if its tool has changed or gone.
func (w *watcher) bury(thread string) {
	r, _ := w.load(w.db.Read(w.life), `thread = $2`, thread) // a failure is tried again
	if r != nil {
		r, _ = w.claim(w.life, r.ID)
	}
	if r != nil {
		_, _ = w.advance(w.life, r, func(_ context.Context, call *toolgate.Call) (*toolgate.Result, error) { // the answer is stored
			return nil, notSent(call, errors.New("the gate had already ended its thread"))
		})
	}
}

// finish tells nobody, so the answer is still owed to whoever asks.
func (w *watcher) finish(thread string) {
	free, _ := w.db.Read(w.life).Get(`SELECT 1 FROM calls WHERE agent = $1 AND thread = $2 AND held = 1 AND leased_until <= $3`, // a failure is tried again
		store.Args{w.options.Agent, thread, time.Now().UnixMilli()}, new(int))
	if !free {
		return
	}
	w.tried[thread] = true
	w.sending.Go(func() error {
		ctx := context.WithoutCancel(w.life)
		r, tool, err := w.find(w.life, w.tools(), thread)
		if err != nil || r.Answer != nil || tool.Verify(ctx, r.Call) != nil { // another process may be able to send it
			return nil //nolint:nilerr // it stays held
		}
		if r, _ = w.claim(ctx, r.ID); r != nil { // a failure is tried again
			_, _ = w.advance(ctx, r, tool.Send) // the answer is stored
		}
		return nil
	})
}
