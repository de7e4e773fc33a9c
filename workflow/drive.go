package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/caller"
	"github.com/toolgate/toolgate/internal/httpsend"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/store"
	"github.com/toolgate/toolgate/workflow/plan"
	"github.com/toolgate/toolgate/workflow/runs"
)

const (
	largestPass = 256 // items; it bounds what a crash replays
	callsAtOnce = 64  // in one run
	mostDelayed = 16  // items of a step, after which the rest need not find out too

	longestWait = time.Hour // of those that an API asks for
)

// driver is one process's turn as the owner of a run.
type driver struct {
	*Runner
	agent     Agent
	id, owner string
	terms     *terms
	plan      *plan.Plan
	scope     *plan.Scope
	calls     chan struct{} // one for each in flight

	owning  context.Context // ends if the run is lost
	lose    context.CancelCauseFunc
	working context.Context // ends when no more is to be begun
	stop    context.CancelFunc

	mu   sync.Mutex
	row  *row
	wait time.Duration // the longest that an API has asked for
}

// drive takes a run as far as it can go, if it is free, and reports whether it was.
func (r *Runner) drive(ctx context.Context, agent Agent, id string, byName bool, progress func(*runs.Run)) (bool, error) {
	stored, err := loadRun(r.db.Read(ctx), id)
	if err != nil || !stored.free(byName) {
		return false, err
	}
	d := &driver{Runner: r, agent: agent, id: id, owner: thisProcess().newOwner(), calls: make(chan struct{}, callsAtOnce)}
	if err := d.load(ctx); err != nil {
		return false, err
	}
	if claimed, err := d.claim(ctx, byName); !claimed {
		return false, err
	}
	d.owning, d.lose = context.WithCancelCause(caller.WithAgent(context.WithoutCancel(ctx), agent.name()))
	d.working, d.stop = context.WithCancel(d.owning)
	defer d.lose(nil)
	defer context.AfterFunc(ctx, d.stop)()

	var heart sync.WaitGroup
	beating, rest := context.WithCancel(d.owning)
	heart.Go(func() { d.keepAlive(beating, progress) })
	err = d.runSteps()
	rest()
	heart.Wait()
	if err = cmp.Or(context.Cause(d.owning), errors.Join(err, d.letGo(d.working.Err() != nil))); errors.Is(err, ledger.ErrNotOwner) {
		r.options.Logger.Info("another process has taken a run over", "run", id)
		return true, nil
	}
	return true, err
}

func (d *driver) load(ctx context.Context) (err error) {
	if d.terms, err = loadTerms(d.db.Read(ctx), d.id); err != nil {
		return err
	}
	if err := d.terms.within(d.agent); err != nil {
		return err
	}
	if d.plan, err = plan.Parse("the plan of "+d.id, d.terms.Plan); err != nil {
		return err
	}
	if d.scope, err = d.plan.NewScope(d.terms.Input); err != nil {
		return err
	}
	return d.engine.launch(ctx)
}

// stage is one step, in one turn.
type stage struct {
	*driver
	stepCaller
	summary  *runs.Step // under driver.mu
	items    []plan.Item
	outcomes []outcome
	twins    map[int]bool // the items that have the once of an earlier one
	delayed  int          // in this turn, under driver.mu

	ended     chan struct{} // after which the fields below can be read
	succeeded bool
	masked    bool // its result has lost secrets
}

// runSteps runs each step as soon as those that it needs have succeeded.
func (d *driver) runSteps() error {
	stages := map[string]*stage{}
	problems := make([]error, len(d.plan.Steps))
	var all sync.WaitGroup
	for i, step := range d.plan.Steps {
		s := &stage{driver: d, summary: &d.row.Steps[i], ended: make(chan struct{})}
		s.stepCaller = stepCaller{runID: d.id, step: step, tool: d.agent.Tools.Lookup(step.Action), accounts: d.terms.Grants[step.ID].Accounts, send: s.send}
		stages[step.ID] = s
	}
	for i, step := range d.plan.Steps {
		s := stages[step.ID]
		all.Go(func() {
			defer close(s.ended)
			for _, id := range step.Needs {
				if <-stages[id].ended; !stages[id].succeeded {
					return
				}
				s.wary = s.wary || stages[id].masked
			}
			problems[i] = s.run()
		})
	}
	all.Wait()
	return errors.Join(problems...)
}

func (s *stage) run() (err error) {
	if s.items, err = s.scope.Items(s.step); err != nil {
		s.report(runs.Failed, fmt.Sprintf("%s: %v", s.step.ID, err))
		return nil
	}
	if err = s.loadOutcomes(); err == nil {
		err = s.runPasses()
	}
	if err != nil {
		s.report(runs.Delayed, err.Error())
		return err
	}
	status, cause := s.conclude()
	if status == runs.Succeeded {
		result, masked := s.result(s.outcomes)
		if err := s.scope.Set(s.step.ID, result); err != nil {
			status, cause = runs.Failed, err.Error()
		}
		s.succeeded, s.masked = status == runs.Succeeded, masked
	}
	s.report(status, cause)
	s.items, s.outcomes = nil, nil
	return nil
}

func (s *stage) report(status runs.Status, cause string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.summary.Status, s.summary.Error = status, storable(cause)
}

func (s *stage) loadOutcomes() error {
	var o outcome
	var status runs.Status
	var result []byte
	counts := map[runs.Status]int{}
	s.outcomes = make([]outcome, len(s.items))
	err := s.db.Read(s.owning).Each(`SELECT status, state, result FROM run_items WHERE run = $1 AND step = $2 AND item < $3`,
		store.Args{s.id, s.step.ID, len(s.items)}, func() bool {
			o.Status, o.Result = status, string(result)
			s.outcomes[o.Index], o = o, outcome{}
			counts[status]++
			return true
		}, &status, store.JSON(&o), &result)
	s.twins = map[int]bool{}
	keys := map[[2]string]bool{}
	for i, item := range s.items {
		if s.outcomes[i].Status != "" {
			continue
		}
		call, _ := item.Call() // an error is met again in its pass
		switch key := [2]string{call.Account, call.Once}; {
		case call.Skip: // that can be worked out again, so it needs no checkpoint
			s.outcomes[i].Status = runs.Skipped
			counts[runs.Skipped]++
		case keys[key]:
			s.twins[i] = true
		case call.Once != "":
			keys[key] = true
		}
	}
	delete(counts, runs.Ready)
	delete(counts, runs.Delayed)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.summary.Status, s.summary.Error, s.summary.Items, s.summary.Counts = runs.Running, "", len(s.items), counts
	return err
}

// runPasses tries each unfinished item once. Those that met a fault before go last, lest they starve the others.
func (s *stage) runPasses() error {
	var todo, again []int
	for i, o := range s.outcomes {
		switch o.Status {
		case "", runs.Ready:
			todo = append(todo, i)
		case runs.Delayed:
			again = append(again, i)
		default:
		}
	}
	todo = append(todo, again...)
	tried := make([]bool, len(s.items))
	for number := s.snapshot().Passes[s.step.ID]; !s.halted(); number++ {
		for len(todo) > 0 && tried[todo[0]] {
			todo = todo[1:]
		}
		if len(todo) == 0 {
			break
		}
		batch := slices.DeleteFunc(slices.Clone(todo[:min(len(todo), largestPass)]), func(i int) bool { return tried[i] })
		// Side by side, a race would decide whose arguments are sent under a key.
		if firsts := slices.DeleteFunc(slices.Clone(batch), func(i int) bool { return s.twins[i] }); len(firsts) > 0 && s.step.Parallel > 1 {
			batch = firsts
		}
		id := passID(s.id, s.row.Nonce, s.step.ID, number)
		outcomes, err := s.engine.run(s.owning, id, s, batch)
		// A pass that broke is given up. Its writes are in the guard's records, and its reads can be made again.
		if err = errors.Join(err, s.record(outcomes, number)); err != nil {
			return err
		}
		s.engine.forget(id)
		for _, o := range outcomes {
			s.outcomes[o.Index], tried[o.Index] = o, true
		}
	}
	return nil
}

func (s *stage) record(outcomes []outcome, pass int) error {
	return s.save(func(tx *store.Tx, now *row) {
		now.Passes[s.step.ID] = pass + 1
		for _, o := range outcomes {
			result := []byte(o.Result)
			o.Result = ""
			tx.Exec(`INSERT INTO run_items VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (run, step, item) DO UPDATE SET
				status = $5, waits_on = $6, thread = COALESCE($7, run_items.thread), state = $8, result = $9`,
				s.id, s.step.ID, o.Index, now.Agent, string(o.Status), store.Text(o.WaitsOn), store.Text(o.Thread), store.JSON(o), result)
		}
	})
}

// heed notes how long a reply asks to be left alone.
func (d *driver) heed(err error) {
	if failure, ok := errors.AsType[*toolgate.Error](err); ok && failure.Reply != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.wait = max(d.wait, min(httpsend.RetryAfter(failure.Reply.Header), longestWait))
	}
}

func (s *stage) halted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.working.Err() != nil || s.delayed >= mostDelayed
}

// note counts an item as soon as its pass has it.
func (s *stage) note(o outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.summary.Counts[o.Status]++; o.Status == runs.Delayed {
		s.delayed++
	}
}

func (s *stage) conclude() (runs.Status, string) {
	first := func(statuses ...runs.Status) int {
		return slices.IndexFunc(s.outcomes, func(o outcome) bool { return slices.Contains(statuses, o.Status) })
	}
	cause := func(i int) string {
		if !s.step.ForEach {
			return s.step.ID + ": " + s.outcomes[i].Message
		}
		return fmt.Sprintf("%s: %s", s.outcomes[i].Name(), s.outcomes[i].Message)
	}
	switch delayed, failed := first(runs.Delayed), first(runs.Failed); {
	case delayed >= 0:
		return runs.Delayed, cause(delayed)
	case first("", runs.Ready) >= 0:
		return runs.Ready, ""
	case first(runs.Held, runs.Unknown, runs.Blocked) >= 0:
		return runs.Waiting, ""
	case failed >= 0 && s.step.OnError != plan.Continue:
		return runs.Failed, cause(failed)
	}
	return runs.Succeeded, ""
}
