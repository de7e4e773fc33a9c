package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/workflow"
	"github.com/toolgate/toolgate/workflow/plan"
)

func (l *loaded) workflowNamed(name string) *plan.Plan {
	for _, w := range l.config.Plans() {
		if w.Name == name {
			return w.Plan
		}
	}
	return nil
}

func (l *loaded) checkWorkflows() error {
	return l.excuse(l.config.CheckWorkflows(l.catalog.Tools()))
}

// withWorkflows adds the workflows that can run within scope, unless a !GLOB of the
// agent or the command names them. Without g, they can be listed but not called.
func (l *loaded) withWorkflows(offered, scope *toolgate.Set, g *guarding, agent string) *toolgate.Set {
	excludes := func(name string) bool {
		globs := l.config.Agents[agent].Tools
		for _, scope := range l.scopes {
			globs = slices.Concat(globs, scope.Tools)
		}
		return slices.ContainsFunc(globs, func(glob string) bool {
			return strings.HasPrefix(glob, "!") && !(toolgate.Globs{"*", glob}).Match(name)
		})
	}
	toolOf := func(w config.Workflow) (*toolgate.Tool, error) {
		if g == nil {
			return workflow.Describe(scope, w.Name, w.Plan)
		}
		return g.runner.Tool(workflow.Agent{Guard: g.guardOf(agent), Tools: scope}, w.Name, w.Plan)
	}
	var tools []*toolgate.Tool
	for _, w := range l.config.Plans() {
		if excludes(w.Name) || offered.Lookup(w.Name) != nil {
			continue
		}
		if err := w.Plan.Check(scope).Err(); err != nil {
			l.logger.Debug("a workflow cannot run within this scope", "workflow", w.Name, "reason", err.Error())
			continue
		}
		tool, err := toolOf(w)
		if err != nil {
			l.logger.Warn("a workflow is left out", "reason", err.Error())
			continue
		}
		tools = append(tools, tool)
	}
	if len(tools) > 0 {
		offered, _ = offered.Add(tools...) // the names are free
	}
	return offered
}

// callWorkflow is call for a workflow, which is guarded whether or not there is a policy.
func (f *callFlags) callWorkflow(cmd *cobra.Command, l *loaded, tools *toolgate.Set, name string) error {
	if cmd.Flags().Changed("account") {
		tools = tools.OnlyAccounts(f.account)
	}
	switch err := l.workflowNamed(name).Check(tools).Err(); {
	case err != nil:
		return err
	case f.dryRun:
		return fmt.Errorf("%s is a workflow; try it with 'toolgate run %[1]s --dry-run'", name)
	}
	agent := cmp.Or(f.agent, localAgent)
	g, err := f.guard.open(cmd.Context(), l, []string{agent}, "")
	if err != nil {
		return err
	}
	defer g.close(l.logger)
	if err := g.openRunner(cmd.Context(), workflow.Options{Patience: math.MaxInt64}); err != nil {
		return err
	}
	tool, err := l.withWorkflows(tools, tools, g, agent).Tool(name)
	if err != nil {
		return err
	}
	input, err := f.arguments(cmd.InOrStdin(), tool)
	if err = cmp.Or(err, l.checkSecrets(workflow.Request{Plan: l.workflowNamed(name), Input: input}, tools, false)); err != nil {
		return err
	}
	result, err := tool.Call(cmd.Context(), input)
	held, isHeld := errors.AsType[*toolgate.Held](err)
	if !isHeld {
		return f.report(cmd, tool.Effect(), result, err)
	}
	run, err := g.runner.Get(context.WithoutCancel(cmd.Context()), held.ThreadID)
	if err = errors.Join(err, printJSON(cmd.OutOrStdout(), held)); err != nil {
		return failure{err}
	}
	return f.guard.conclude(cmd, l.logger, g.runner, run, cmd.Context().Err())
}
