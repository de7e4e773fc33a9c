package workflow

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/pause"
	"github.com/toolgate/toolgate/internal/store"
	"github.com/toolgate/toolgate/workflow/runs"
)

const (
	followEvery = 100 * time.Millisecond
	watchEvery  = 250 * time.Millisecond
	roundEvery  = 2 * time.Second
	roundOf     = 50 // waiting items
	runsAtOnce  = 32
	passOver    = 10 * time.Second // for a run that is out of reach
)

// Work takes runs as they become ready, until the runner is closed: new ones, those
// that a person has answered, and those whose owner has fallen silent. It leaves any
// that needs other tools or credentials. It returns at once. agentNamed is asked again
// and again, since tools may change, and returns nil for an agent that it does not know.
func (r *Runner) Work(agentNamed func(string) *Agent) {
	if !r.enter() {
		return
	}
	go func() {
		defer r.working.Done()
		w := &worker{Runner: r, slots: make(chan struct{}, runsAtOnce), freed: make(chan struct{}, 1)}
		watchers := map[string]*watcher{}
		for r.life.Err() == nil {
			names, _ := store.Column[string](r.db.Read(r.life), `SELECT DISTINCT agent FROM runs WHERE ended = 0`) // a failure is tried again
			for _, name := range names {
				if agent := agentNamed(name); agent != nil && agent.name() == name {
					watchers[name] = cmp.Or(watchers[name], &watcher{Runner: r})
					watchers[name].agent = *agent
					watchers[name].look(r.life)
					w.takeDue(*agent)
				}
			}
			pause.Until(r.life, w.freed, watchEvery)
		}
	}()
}

type worker struct {
	*Runner
	slots chan struct{}
	freed chan struct{}
	taken sync.Map // the runs that it has, or has found out of reach
}

func (w *worker) takeDue(agent Agent) {
	var id string
	_ = w.db.Read(w.life).Each(`SELECT id FROM runs WHERE ended = 0 AND agent = $1 AND due_at <= $2 ORDER BY due_at`, // a failure is tried again
		store.Args{agent.name(), time.Now().UnixMilli()}, func() bool {
			if len(w.slots) == cap(w.slots) {
				return false
			}
			if _, taken := w.taken.LoadOrStore(id, true); !taken {
				w.slots <- struct{}{}
				w.working.Add(1)
				go w.take(agent, id)
			}
			return true
		}, &id)
}

func (w *worker) take(agent Agent, id string) {
	defer w.working.Done()
	_, err := w.drive(w.life, agent, id, false, func(*runs.Run) {})
	rest := time.Duration(0)
	switch {
	case errors.Is(err, ErrOutOfReach):
		rest = passOver
		w.options.Logger.Debug("a run is left to another process", "run", id, "reason", err.Error())
	case err != nil && w.life.Err() == nil:
		rest = time.Second
		w.options.Logger.Warn("a run could not be moved on", "run", id, "reason", err.Error())
	}
	time.AfterFunc(rest, func() { w.taken.Delete(id) })
	<-w.slots
	select {
	case w.freed <- struct{}{}:
	default:
	}
}

// watcher wakes the waiting items of one agent, or of one of its runs. However many
// wait, it holds none in memory. toolgate's gate is asked for all the approvals at
// once; a slow round of the items finds the rest.
type watcher struct {
	*Runner
	agent           Agent
	run             string
	looked, rounded time.Time
	after           place // how far the round has got
}

type place struct {
	run, step string
	item      int
}

func (w *watcher) look(ctx context.Context) {
	if time.Since(w.looked) < watchEvery {
		return
	}
	w.looked = time.Now()
	if waits, _ := w.db.Read(ctx).Get(`SELECT 1 FROM run_items WHERE agent = $1 AND waits_on IS NOT NULL LIMIT 1`, store.Args{w.agent.name()}, new(int)); !waits {
		return // a failure is tried again
	}
	var calls []string
	for thread := range w.agent.steps().Approvals(ctx) {
		own, _ := store.Column[string](w.db.Read(ctx), `SELECT waits_on FROM run_items WHERE thread = $1 AND status = 'held'`, thread) // a failure is tried again
		calls = append(calls, own...)
	}
	w.wake(ctx, calls)
	if time.Since(w.rounded) >= roundEvery {
		w.rounded = time.Now()
		w.goOn(ctx, true)
	}
}

// lookAtAll makes a whole round, and asks the gate about held items only if told to.
func (w *watcher) lookAtAll(ctx context.Context, held bool) {
	w.after = place{run: w.run}
	for more := true; more; {
		more = w.goOn(ctx, held)
	}
}

// goOn looks at the next few items, and reports whether the round has more.
func (w *watcher) goOn(ctx context.Context, held bool) bool {
	var state outcome
	var waiting []outcome
	err := w.db.Read(ctx).Each(`SELECT run, step, item, state FROM run_items WHERE agent = $1 AND waits_on IS NOT NULL AND (run, step, item) > ($2, $3, $4)
		AND ($5 = '' OR run = $5) ORDER BY run, step, item LIMIT $6`,
		store.Args{w.agent.name(), w.after.run, w.after.step, w.after.item, w.run, roundOf}, func() bool {
			waiting, state = append(waiting, state), outcome{}
			return true
		}, &w.after.run, &w.after.step, &w.after.item, store.JSON(&state))
	var calls []string
	for _, item := range waiting {
		own := item.Status == runs.Held
		if err == nil && (held || !own) {
			var changed bool
			if changed, err = w.agent.steps().Changed(ctx, ledger.Waiting{Key: item.WaitsOn, Thread: item.Thread, Unknown: item.Status == runs.Unknown}, own); changed {
				calls = append(calls, item.WaitsOn)
			}
		}
	}
	if w.wake(ctx, calls); len(waiting) < roundOf {
		w.after = place{run: w.run}
	}
	if err != nil && ctx.Err() == nil {
		w.options.Logger.Debug("the waiting runs could not be looked at", "reason", err.Error())
	}
	return err == nil && len(waiting) == roundOf
}

func (w *watcher) wake(ctx context.Context, calls []string) {
	if len(calls) == 0 {
		return
	}
	_ = w.db.Write(ctx, func(tx *store.Tx) error { // a failure is tried again
		for _, call := range calls {
			wake(tx, call)
		}
		return nil
	})
}
