package workflow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/workflow/plan"
	"github.com/toolgate/toolgate/workflow/runs"
)

// Rehearsal is what a dry run found.
type Rehearsal struct {
	Writes []Write `json:"writes"`

	// NotShown are the steps that need a write's reply, or a step that failed.
	NotShown []Unshown `json:"not_shown"`

	// Failures are the items that would fail. Stopped says that one of them would fail the run.
	Failures []runs.Item `json:"failures"`
	Stopped  bool        `json:"-"`

	// Output is the plan's, if it needs no write's reply.
	Output json.RawMessage `json:"output,omitzero"`
}

// Write is a call that a run would make, unless its once has been used.
type Write struct {
	Step    string           `json:"step"`
	Index   int              `json:"index"`
	Tool    string           `json:"tool"`
	Account string           `json:"account,omitempty"`
	Once    string           `json:"once,omitempty"`
	Args    json.RawMessage  `json:"args"`
	Request toolgate.Preview `json:"request,omitzero"`
}

// Unshown is a step that a dry run could not reach.
type Unshown struct {
	Step   string `json:"step"`
	Reason string `json:"reason"`
}

var errNotSent = errors.New("a dry run sends no write")

// DryRun checks a plan, makes its reads through tools, and prepares its writes without
// sending them. It needs no store.
func DryRun(ctx context.Context, tools *toolgate.Set, p *plan.Plan, input json.RawMessage) (*Rehearsal, error) {
	if err := p.Check(tools).Err(); err != nil {
		return nil, err
	}
	scope, err := p.NewScope(input)
	if err != nil {
		return nil, err
	}
	r := &Rehearsal{Writes: []Write{}, NotShown: []Unshown{}, Failures: []runs.Item{}}
	lacking, masked, invented := map[string]string{}, map[string]bool{}, false
	for _, step := range p.Steps {
		tool := tools.Lookup(step.Action)
		// A write that only comes after another can be shown. A read would miss that one's effect.
		blocks := func(id string) bool { return lacking[id] != "" && (step.Uses(id) || tool.Effect() == toolgate.Read) }
		if i := slices.IndexFunc(step.Needs, blocks); i >= 0 {
			lacking[step.ID] = lacking[step.Needs[i]]
			r.NotShown = append(r.NotShown, Unshown{step.ID, lacking[step.ID]})
			continue
		}
		for _, id := range step.Needs {
			if lacking[id] != "" {
				invented, _ = true, scope.Set(id, nil) // null is valid
			}
		}
		c := stepCaller{step: step, tool: tool, accounts: accountsOf(tool, scope, step), send: sendIfRead}
		c.wary = slices.ContainsFunc(step.Needs, func(id string) bool { return masked[id] })
		lacking[step.ID], masked[step.ID] = r.rehearse(ctx, scope, &c)
	}
	if output, err := scope.Output(); err == nil && !invented {
		r.Output = output
	} else if err != nil && len(r.Writes)+len(r.Failures) == 0 {
		r.Failures, r.Stopped = append(r.Failures, runs.Item{Step: "output", Status: runs.Failed, Message: err.Error()}), true
	}
	return r, context.Cause(ctx)
}

func sendIfRead(ctx context.Context, tool *toolgate.Tool, call *toolgate.Call, step guard.Step) (*toolgate.Result, error) {
	if call.Effect != toolgate.Read {
		return nil, errNotSent
	}
	reply, err := tool.Send(ctx, call)
	if err != nil {
		return nil, err
	}
	return &toolgate.Result{Body: step.Keep(call, reply)}, nil
}

// rehearse sets the step's result, or says why those that need it cannot be shown.
func (r *Rehearsal) rehearse(ctx context.Context, scope *plan.Scope, c *stepCaller) (lacking string, masked bool) {
	id := c.step.ID
	fail := func(index int, err error, stops bool) {
		r.Failures = append(r.Failures, runs.Item{Step: id, Index: index, Status: runs.Failed, Message: err.Error()})
		if stops {
			r.Stopped, lacking = true, fmt.Sprintf("it depends on %s, which would fail", id)
		}
	}
	items, err := scope.Items(c.step)
	if err != nil {
		fail(0, err, true)
	}
	outcomes, calls, problems := make([]outcome, len(items)), make([]*toolgate.Call, len(items)), make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(c.step.Parallel)
	for i, item := range items {
		group.Go(func() error {
			outcomes[i], calls[i], problems[i] = c.call(ctx, item)
			return nil
		})
	}
	_ = group.Wait() // each item has its own error
	for i, err := range problems {
		if errors.Is(err, errNotSent) {
			asked, _ := items[i].Call() // it has been evaluated once
			r.Writes = append(r.Writes, Write{id, i, calls[i].Tool, calls[i].Account, asked.Once, calls[i].Args, calls[i].Preview})
			lacking = fmt.Sprintf("it depends on the reply of %s, which is a write", id)
		} else if err != nil {
			outcomes[i].Result = ""
			fail(i, err, c.step.OnError != plan.Continue)
		}
	}
	result, masked := c.result(outcomes)
	if lacking == "" {
		if err := scope.Set(id, result); err != nil {
			fail(0, err, true)
		}
	}
	return lacking, masked
}
