package workflow

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite" // DBOS refuses a SQLite handle without it

	"github.com/toolgate/toolgate/internal/store"
	"github.com/toolgate/toolgate/workflow/runs"
)

const (
	// passFormat is DBOS's application version. The default changes with each build,
	// which would strand the passes of the build before.
	passFormat = "toolgate-pass-1"

	recoveryPoll = 200 * time.Millisecond
	litterAge    = time.Hour
)

// engine runs passes on DBOS. It is this process's executor, with a queue of its own
// into which it recovers only the passes of runs that it owns.
type engine struct {
	db       *store.DB
	location string
	logger   *slog.Logger
	passes   sync.Map // by id, those that a driver awaits

	mu       sync.Mutex
	dbos     dbos.Context // nil until launched
	executor string
	closeDB  func() error
}

// pass is a DBOS workflow's way back to its run.
type pass struct {
	*stage
	recovered bool
}

func passID(run, nonce, step string, number int) string {
	return fmt.Sprint(run, "/", nonce, "/", step, "/", number)
}

func (e *engine) launch(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.dbos != nil {
		return nil
	}
	e.executor = time.Now().UTC().Format(time.RFC3339) + " " + rand.Text()
	executor, err := e.connect(context.WithoutCancel(ctx), dbos.Config{
		AppName: "toolgate", ApplicationVersion: passFormat, ExecutorID: e.executor, DatabaseSchema: "toolgate_dbos",
		Logger: slog.New(quiet{e.logger.Handler()}), SystemDBStartupTimeout: 30 * time.Second,
		SystemDBIdleTransactionTimeout: 3 * time.Second, // a frozen worker must not keep its pass's row locked
	})
	if err != nil {
		return fmt.Errorf("starting DBOS: %w", err)
	}
	dbos.RegisterWorkflow(executor, e.pass, dbos.WithWorkflowName("pass"))
	dbos.ListenQueues(executor, e.executor)
	if err = e.openQueue(executor); err == nil {
		err = dbos.Launch(executor)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("starting DBOS: %w", err), dbos.Shutdown(executor, time.Second), e.closeDB())
	}
	e.dbos = executor
	e.sweep()
	return nil
}

func (e *engine) connect(ctx context.Context, config dbos.Config) (executor dbos.Context, err error) {
	if store.IsURL(e.location) {
		config.DatabaseURL, e.closeDB = e.location, func() error { return nil }
	} else {
		if config.SQLiteSystemDB, err = store.OpenScratch(ctx, e.location+"-steps"); err != nil {
			return nil, err
		}
		e.closeDB = config.SQLiteSystemDB.Close
	}
	if err := e.db.Alone(ctx, func() (err error) { // DBOS migrates without a lock of its own
		executor, err = dbos.NewContext(ctx, config)
		return err
	}); err != nil {
		return nil, errors.Join(err, e.closeDB())
	}
	return executor, nil
}

func (e *engine) openQueue(executor dbos.Context) error {
	_, err := dbos.RegisterQueue(executor, e.executor, dbos.WithQueueBasePollingInterval(recoveryPoll))
	return err
}

func (e *engine) close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.dbos == nil {
		return nil
	}
	executor := e.dbos
	e.dbos = nil
	defer time.AfterFunc(5*time.Second, func() { _ = dbos.Shutdown(executor, time.Second) }).Stop() // it retries for ever while its database is down
	_ = dbos.DeleteQueue(executor, e.executor)                                                      // or a sweep will
	return errors.Join(dbos.Shutdown(executor, 5*time.Second), e.closeDB())
}

func (e *engine) executing() dbos.Context {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.dbos
}

// run makes a pass over some items. If a pass of this id was begun before, it
// recovers that one instead, with the items that it had.
func (e *engine) run(ctx context.Context, id string, s *stage, items []int) ([]outcome, error) {
	var outcomes []outcome
	ended, executor := make(chan error, 1), e.executing()
	go func() { // DBOS parks a pass that has changed hands until its new owner ends it
		begun, err := dbos.ListWorkflows(executor, dbos.WithFilterWorkflowIDs(id), dbos.WithFilterLoadInput(false), dbos.WithFilterLoadOutput(false))
		p := &pass{stage: s, recovered: len(begun) > 0}
		e.passes.Store(id, p)
		defer e.passes.CompareAndDelete(id, p)
		var handle dbos.WorkflowHandle[[]outcome]
		if err == nil && !p.recovered {
			handle, err = dbos.RunWorkflow(executor, e.pass, items, dbos.WithWorkflowID(id))
		} else if err = errors.Join(err, context.Cause(ctx), e.openQueue(executor)); err == nil {
			handle, err = dbos.ResumeWorkflow[[]outcome](executor, id, dbos.WithResumeQueue(e.executor))
		}
		if err == nil {
			outcomes, err = handle.GetResult(dbos.WithHandlePollingInterval(recoveryPoll / 8))
		}
		ended <- err
	}()
	select {
	case err := <-ended:
		return outcomes, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// pass is the DBOS workflow. Its steps are begun in the order of items, which is how
// a recovery matches them with their checkpoints.
func (e *engine) pass(ctx dbos.Context, items []int) (outcomes []outcome, err error) {
	id, _ := dbos.GetWorkflowID(ctx) // it is within a workflow
	awaited, _ := e.passes.Load(id)
	p, ok := awaited.(*pass)
	if !ok {
		return nil, errors.New("the process that recovered the pass has lost its run")
	}
	var mu sync.Mutex
	var steps sync.WaitGroup
	slots := make(chan struct{}, p.step.Parallel)
	collect := func(o outcome, problem error) {
		mu.Lock()
		defer mu.Unlock()
		if <-slots; problem != nil {
			err = cmp.Or(err, problem)
			p.stop()
		} else if o.Status != "" {
			outcomes = append(outcomes, o)
			p.note(o)
		}
	}
	for _, index := range items {
		if slots <- struct{}{}; p.halted() && !p.recovered { // a recovery goes on, to collect the checkpoints
			break
		}
		try := func(context.Context) (outcome, error) { return p.try(index), nil }
		if p.step.Parallel == 1 {
			collect(dbos.RunAsStep(ctx, try, dbos.WithStepName("item")))
		} else if step, problem := dbos.Go(ctx, try, dbos.WithStepName("item")); problem != nil {
			collect(outcome{}, problem)
		} else {
			steps.Go(func() {
				ended := <-step
				collect(ended.Result, ended.Err)
			})
		}
	}
	steps.Wait()
	return outcomes, err
}

// forget deletes a pass whose outcomes are in the store.
func (e *engine) forget(id string) {
	_ = dbos.DeleteWorkflows(e.executing(), []string{id}) // or a sweep will
}

func (e *engine) tidy() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.dbos != nil {
		e.sweep()
	}
}

// sweep deletes the passes and queues that crashes have left behind. A failure is tried again.
func (e *engine) sweep() {
	ctx, cancel := dbos.WithTimeout(e.dbos, 5*time.Second)
	defer cancel()
	passes, _ := dbos.ListWorkflows(ctx, dbos.WithFilterLoadInput(false), dbos.WithFilterLoadOutput(false), dbos.WithFilterLimit(1000))
	for _, p := range passes {
		id, _, _ := strings.Cut(p.ID, "/")
		stored, err := loadRun(e.db.Read(ctx), id)
		if errors.Is(err, runs.ErrNoSuchRun) || err == nil && stored.Status.Ended() && (stored.owner == "" || time.Since(stored.UpdatedAt) > litterAge) {
			_ = dbos.DeleteWorkflows(ctx, []string{p.ID})
		}
	}
	queues, _ := dbos.ListQueues(ctx)
	for _, queue := range queues { // a live process opens its own again when it needs it
		if name := queue.GetName(); name != e.executor && name < time.Now().Add(-24*litterAge).UTC().Format(time.RFC3339) {
			_ = dbos.DeleteQueue(ctx, name)
		}
	}
}

// quiet passes on DBOS's warnings and errors as debug records, and drops the rest.
// What stops a pass comes back as an error.
type quiet struct{ slog.Handler }

func (q quiet) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && q.Handler.Enabled(ctx, slog.LevelDebug)
}

func (q quiet) Handle(ctx context.Context, record slog.Record) error {
	record.Level, record.Message = slog.LevelDebug, "DBOS: "+record.Message
	return q.Handler.Handle(ctx, record)
}

func (q quiet) WithAttrs(attrs []slog.Attr) slog.Handler { return quiet{q.Handler.WithAttrs(attrs)} }
func (q quiet) WithGroup(name string) slog.Handler       { return quiet{q.Handler.WithGroup(name)} }
