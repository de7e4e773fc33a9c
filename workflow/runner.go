// Package workflow runs plans durably. Each call takes the one call path, through
// a guard; a run survives crashes and upgrades, waits for people at no cost, and
// never repeats a write that may have taken effect.
//
// One process at a time owns a run. It takes each step's unfinished items in passes:
// a pass is a DBOS workflow, and an item is one of its steps. A pass never waits for
// a person, so a waiting run is only rows in the store.
package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/pause"
	"github.com/toolgate/toolgate/internal/store"
	"github.com/toolgate/toolgate/workflow/plan"
	"github.com/toolgate/toolgate/workflow/runs"
)

// Options configure a Runner. Store is required.
type Options struct {
	// Store is the guards' own: a SQLite file or a postgres:// URL. Beside a file,
	// DBOS keeps another, whose name ends in -steps.
	Store string

	// Lease is how long a silent process keeps its runs. The default is 10 seconds.
	Lease time.Duration

	// Patience is how long a call to a workflow's tool waits for its run. The default is 45 seconds.
	Patience time.Duration

	Logger *slog.Logger // the default is slog.Default()
}

// Agent is who runs act as: their way through the gate, and all that they may reach.
type Agent struct {
	Guard *guard.Guard
	Tools *toolgate.Set // with the guard around them or not
}

func (a Agent) name() string { return a.Guard.Options().Agent }

func (a Agent) steps() ledger.Steps { return ledger.StepsOf(a.Guard) }

// Request asks for a run.
type Request struct {
	// ID makes a repeat of the request take up the same run. Without one, a run gets a random id.
	ID    string
	Plan  *plan.Plan
	Input json.RawMessage

	// Wait makes [Runner.Run] wait for people, and for what is down, until the run ends.
	Wait bool

	// Progress is told how the run stands, several times a second and by one goroutine at a time.
	Progress func(*runs.Run)
}

// Runner starts, moves on and reads the runs of one store. It is safe for concurrent use.
type Runner struct {
	options Options
	db      *store.DB
	engine  *engine

	life    context.Context // ends when closing begins
	end     context.CancelFunc
	opening sync.Mutex // keeps work from beginning once closing has
	working sync.WaitGroup
}

// Open opens the store. ctx bounds only the opening. DBOS is started when a run first needs it.
func Open(ctx context.Context, options Options) (*Runner, error) {
	if options.Lease < 0 || options.Patience < 0 {
		return nil, errors.New("a runner's lease and patience cannot be negative")
	}
	options.Lease, options.Patience = cmp.Or(options.Lease, 10*time.Second), cmp.Or(options.Patience, 45*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	db, err := store.Open(ctx, options.Store)
	if err != nil {
		return nil, err
	}
	r := &Runner{options: options, db: db, engine: &engine{db: db, location: options.Store, logger: options.Logger}}
	r.life, r.end = context.WithCancel(context.WithoutCancel(ctx))
	r.working.Go(r.tidy)
	return r, nil
}

// Close lets the writes in flight finish, leaves the runs ready for any other
// process, and closes the store. Close a runner before its guards.
func (r *Runner) Close() error {
	r.opening.Lock()
	r.end()
	r.opening.Unlock()
	r.working.Wait()
	return errors.Join(r.engine.close(), r.db.Close())
}

var errClosed = errors.New("the runner is closing")

// enter reports whether the runner is still open, in which case working.Done must follow.
func (r *Runner) enter() bool {
	r.opening.Lock()
	defer r.opening.Unlock()
	if r.life.Err() != nil {
		return false
	}
	r.working.Add(1)
	return true
}

// Run does as [Runner.Start], and then takes the run as far as it can go: to its end,
// or until it is waiting or delayed. A run that fails is no error; see its status. If ctx
// ends, the writes in flight finish, and the run is returned with the error.
func (r *Runner) Run(ctx context.Context, agent Agent, request Request) (*runs.Run, error) {
	run, err := r.Start(ctx, agent, request)
	if err != nil || run.Status.Ended() {
		return run, err
	}
	return r.follow(ctx, agent, run.ID, func() bool { return request.Wait }, request.Progress)
}

// Resume is Run for a stored run, which has its own plan and input.
func (r *Runner) Resume(ctx context.Context, agent Agent, request Request) (*runs.Run, error) {
	run, err := r.Get(ctx, request.ID)
	if err == nil {
		err = r.checkResuming(ctx, agent, run)
	}
	if err != nil && !errors.Is(err, errForgotten) { // such a run has ended, and has nothing left to show
		return nil, err
	}
	return r.follow(ctx, agent, run.ID, func() bool { return request.Wait }, request.Progress)
}

// follow drives a run whenever it can be taken, and watches it while another process has it.
func (r *Runner) follow(ctx context.Context, agent Agent, id string, wait func() bool, progress func(*runs.Run)) (*runs.Run, error) {
	const briefDelay = time.Second
	if !r.enter() {
		return nil, errClosed
	}
	defer r.working.Done()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(r.life, func() { stop(errClosed) })()
	if progress == nil {
		progress = func(*runs.Run) {}
	}

	if row, err := loadRun(r.db.Read(ctx), id); err == nil { // a failure is met again below
		progress(&row.Run)
	}
	w := &watcher{Runner: r, agent: agent, run: id}
	w.lookAtAll(ctx, true)
	for first := true; ; first = false {
		drove, err := r.drive(ctx, agent, id, first, progress)
		if drove {
			w.lookAtAll(ctx, false)
		}
		row, readErr := loadRun(r.db.Read(context.WithoutCancel(ctx)), id)
		if readErr != nil {
			return nil, readErr
		}
		progress(&row.Run)
		switch {
		case row.Status.Ended():
			return r.Get(context.WithoutCancel(ctx), id)
		case ctx.Err() != nil || err != nil:
			return &row.Run, cmp.Or(context.Cause(ctx), err)
		case !wait() && (row.Status == runs.Waiting || row.Status == runs.Delayed && time.Until(row.due) > briefDelay):
			return &row.Run, nil
		case row.Status != runs.Ready && pause.For(ctx, followEvery) && row.Status != runs.Running:
			w.look(ctx)
		}
	}
}
