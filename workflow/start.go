package workflow

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/store"
	"github.com/toolgate/toolgate/workflow/plan"
	"github.com/toolgate/toolgate/workflow/runs"
)

const idPrefix = "run-"

// Start checks a plan and its input, and stores a run for any worker to take. If the
// id is in use, it returns that run, provided that its agent, plan and input are these.
func (r *Runner) Start(ctx context.Context, agent Agent, request Request) (*runs.Run, error) {
	run, _, err := r.start(ctx, agent, request, false)
	return run, err
}

// start with join set takes up an identical run whose answer is still owed.
func (r *Runner) start(ctx context.Context, agent Agent, request Request, join bool) (run *runs.Run, existed bool, err error) {
	if agent.Guard == nil || agent.Tools == nil || request.Plan == nil || agent.Guard.Options().Store != r.options.Store {
		return nil, false, errors.New("a run needs a plan, tools, and a guard on the runner's own store")
	}
	id := cmp.Or(request.ID, idPrefix+strings.ToLower(rand.Text()[:12]))
	if err := checkID(id); err != nil {
		return nil, false, err
	}
	input, err := request.Plan.Input(request.Input)
	if err != nil {
		return nil, false, err
	}
	digest := digestOf(request.Plan, input)
	stored, err := loadRun(r.db.Read(ctx), id)
	if existed = !errors.Is(err, runs.ErrNoSuchRun); !existed {
		var t *terms
		if t, err = newTerms(agent, request.Plan, input); err != nil {
			return nil, false, err
		}
		fresh := newRow(id, agent, request, digest)
		if stored, err = r.insert(ctx, fresh, t, join); stored == fresh {
			return &fresh.Run, false, err
		}
	}
	if err != nil {
		return nil, false, err
	}
	if !bytes.Equal(stored.Digest, digest) {
		return nil, true, fmt.Errorf("the run %s began with another plan or input; give this one another id", id)
	}
	if err = r.checkResuming(ctx, agent, &stored.Run); errors.Is(err, errForgotten) {
		err = r.checkForgotten(ctx, agent, request.Plan, input, stored)
	}
	if err != nil {
		return nil, true, err
	}
	run, err = r.Get(ctx, stored.ID)
	return run, true, err
}

func newRow(id string, agent Agent, request Request, digest []byte) *row {
	now := time.Now().UTC().Truncate(time.Millisecond)
	fresh := &row{
		Run:     runs.Run{ID: id, Workflow: request.Plan.Key, Agent: agent.name(), Status: runs.Ready, CreatedAt: now, UpdatedAt: now},
		Version: formatVersion, Digest: digest, Nonce: rand.Text(), Passes: map[string]int{}, Retention: agent.Guard.Options().Retention.Milliseconds(),
	}
	for _, step := range request.Plan.Steps {
		effect := agent.Tools.Lookup(step.Action).Effect()
		fresh.Steps = append(fresh.Steps, runs.Step{ID: step.ID, Action: step.Action, Effect: effect, Status: runs.Blocked})
	}
	return fresh
}

// insert returns fresh, or the run that was there first.
func (r *Runner) insert(ctx context.Context, fresh *row, t *terms, join bool) (stored *row, err error) {
	fingerprint, err := t.fingerprint(fresh)
	if err != nil {
		return nil, err
	}
	err = r.db.Write(ctx, func(tx *store.Tx) (err error) {
		id, now, repeatsUntil := fresh.ID, fresh.CreatedAt.UnixMilli(), int64(0)
		if join {
			repeatsUntil = math.MaxInt64
			_, _ = tx.Get(`SELECT id FROM runs WHERE fingerprint = $1 AND repeats_until > $2`, store.Args{fingerprint, now}, &id) // a failure stops the turn
		}
		if stored, err = loadRun(tx.Reader, id); !errors.Is(err, runs.ErrNoSuchRun) {
			return err
		}
		stored = fresh
		tx.Exec(`INSERT INTO runs VALUES ($1, $2, $3, $4, 0, '', $3, $5, $6, NULL, $7)`,
			id, fresh.Agent, now, string(runs.Ready), fingerprint, repeatsUntil, store.JSON(fresh))
		tx.Exec(`INSERT INTO run_data VALUES ($1, $2, NULL)`, id, store.JSON(t))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return stored, nil
}

func (r *Runner) checkResuming(ctx context.Context, agent Agent, run *runs.Run) error {
	if run.Agent != agent.name() {
		return fmt.Errorf("%w: %s belongs to the agent %s", ErrOutOfReach, run.ID, run.Agent)
	}
	t, err := loadTerms(r.db.Read(ctx), run.ID)
	if err != nil {
		return err
	}
	return t.within(agent)
}

// checkForgotten keeps one customer's old run from passing for another's.
func (r *Runner) checkForgotten(ctx context.Context, agent Agent, p *plan.Plan, input []byte, stored *row) error {
	t, err := newTerms(agent, p, input)
	if err != nil {
		return err
	}
	fingerprint, err := t.fingerprint(stored)
	if err != nil {
		return err
	}
	same, err := r.db.Read(ctx).Get(`SELECT 1 FROM runs WHERE id = $1 AND fingerprint = $2`, store.Args{stored.ID, fingerprint}, new(int))
	if err == nil && !same {
		err = fmt.Errorf("%w: %s has ended, and ran with other accounts, credentials or permissions; if this is new work, give it another id", ErrOutOfReach, stored.ID)
	}
	return err
}
