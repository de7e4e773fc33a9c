package adktools

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate/guard"
)

// protect puts the guard around tools, and then adds those that it must not hold.
func (o Options) protect(tools *toolgate.Set) (*toolgate.Set, error) {
	var resumers []guard.Resumer
	if o.Resumer != nil {
		resumers = append(resumers, o.resumeRun)
	}
	tools = o.Guard.Protect(tools)
	offered, err := tools.Add(o.Workflows...)
	if err != nil {
		return nil, err
	}
	return offered.Add(o.Guard.ResumeTool(tools, resumers...))
}

// resumeRun marks a workflow that waits as unfinished, so that it does not pause the agent as a
// held call does: it may hold many calls, and a "no" could not take back its finished steps.
func (o Options) resumeRun(ctx context.Context, tools *toolgate.Set, id string, revised bool) (*toolgate.Result, error) {
	result, err := o.Resumer(ctx, tools, id, revised)
	if held, ok := errors.AsType[*toolgate.Held](err); ok {
		held.Status = toolgate.Unfinished
	}
	return result, err
}
