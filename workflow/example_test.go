package workflow_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/gate/server"
	"github.com/toolgate/toolgate/workflow"
	"github.com/toolgate/toolgate/workflow/plan"
)

// A run waits for a person, and refunds once however often it is asked for.
func Example() {
	ctx := context.Background()
	folder := check(os.MkdirTemp("", "workflow"))
	defer os.RemoveAll(folder)
	file := filepath.Join(folder, "toolgate.db")
	local := check(server.Open(ctx, server.Options{Store: file})) // with no policy, it holds every call
	defer local.Close()
	g := check(guard.Open(ctx, guard.Options{Store: file, Gate: check(local.Client("support")), Agent: "support"}))
	defer g.Close()

	type Refund struct {
		Amount int `json:"amount"`
	}
	tools := check(toolgate.NewSet(toolgate.Func("refund", "Refund a charge.", toolgate.Write,
		func(_ context.Context, refund Refund) (string, error) {
			fmt.Println("refunding", refund.Amount)
			return "done", nil
		})))
	p := check(plan.Parse("refund.yaml", []byte("steps: [{id: back, action: refund, args: {amount: 250}}]\noutput: ${steps.back}")))

	runner := check(workflow.Open(ctx, workflow.Options{Store: file}))
	defer runner.Close()
	agent, request := workflow.Agent{Guard: g, Tools: tools}, workflow.Request{ID: "ticket-7", Plan: p}
	run := check(runner.Run(ctx, agent, request))
	fmt.Println(run.Status)

	thread := check(runner.Items(ctx, run.ID, 1))[0].Thread
	check(check(local.Reviewer("finance")).Decide(ctx, thread, gate.Review{Status: gate.Approved, Revision: 1}))
	for range 2 {
		run = check(runner.Run(ctx, agent, request))
		fmt.Println(run.Status, string(run.Output))
	}
	// Output:
	// waiting
	// refunding 250
	// succeeded "done"
	// succeeded "done"
}
