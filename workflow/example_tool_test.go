package workflow_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/gate/server"
	"github.com/toolgate/toolgate/workflow"
	"github.com/toolgate/toolgate/workflow/plan"
)

// A plan becomes a tool, in a set that suits any adapter.
func ExampleRunner_Tool() {
	ctx := context.Background()
	folder := check(os.MkdirTemp("", "workflow"))
	defer os.RemoveAll(folder)
	file := filepath.Join(folder, "toolgate.db")
	local := check(server.Open(ctx, server.Options{Store: file}))
	defer local.Close()
	g := check(guard.Open(ctx, guard.Options{Store: file, Gate: check(local.Client("support")), Agent: "support"}))
	defer g.Close()
	runner := check(workflow.Open(ctx, workflow.Options{Store: file}))
	defer runner.Close()
	tools := check(toolgate.NewSet(toolgate.Func("hires", "List new hires.", toolgate.Read,
		func(context.Context, struct{}) ([]string, error) { return []string{"Ada", "Grace"}, nil })))
	p := check(plan.Parse("latest.yaml", []byte("steps: [{id: all, action: hires}]\noutput: ${steps.all[1]}")))

	latest := check(runner.Tool(workflow.Agent{Guard: g, Tools: tools}, "latest_hire", p))
	guarded := g.Protect(tools)
	forModel := check(guarded.Add(latest, g.ResumeTool(guarded, runner.Resumer(g))))

	fmt.Println(string(check(forModel.Call(ctx, "latest_hire", nil)).Body))
	// Output: "Grace"
}
