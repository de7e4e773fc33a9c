package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/gate/server"
	"github.com/toolgate/toolgate/workflow"
	"github.com/toolgate/toolgate/workflow/plan"
)

// fillStore stores n runs and 5n held calls in full.db, and lists the calls in the file threads.
func fillStore(ctx context.Context, n int) error {
	const file = "full.db"
	local, err := server.Open(ctx, server.Options{Store: file})
	if err != nil {
		return err
	}
	defer local.Close()
	client, err := local.Client("support")
	if err != nil {
		return err
	}
	g, err := guard.Open(ctx, guard.Options{Store: file, Gate: client, Agent: "support"})
	if err != nil {
		return err
	}
	defer g.Close()
	runner, err := workflow.Open(ctx, workflow.Options{Store: file})
	if err != nil {
		return err
	}
	defer runner.Close()
	tools, err := toolgate.NewSet(toolgate.Func("refund", "Refund a charge.", toolgate.Write, func(context.Context, struct{}) (bool, error) { return true, nil }))
	if err != nil {
		return err
	}
	p, err := plan.Parse("refund.yaml", []byte("steps: [{id: back, action: refund}]"))
	if err != nil {
		return err
	}
	var filling errgroup.Group
	filling.SetLimit(64)
	threads := make([]string, 5*n)
	for i := range threads {
		filling.Go(func() error {
			held, err := client.RequestDecision(ctx, fmt.Sprint("task-", i), gate.Request{ToolName: "refund", Payload: map[string]int{"amount": i}})
			if err != nil {
				return err
			}
			if threads[i] = held.ThreadID; i < n {
				_, err = runner.Start(ctx, workflow.Agent{Guard: g, Tools: tools}, workflow.Request{ID: fmt.Sprint("run-", i), Plan: p})
			}
			return err
		})
	}
	if err := filling.Wait(); err != nil {
		return err
	}
	return os.WriteFile("threads", []byte(strings.Join(threads, "\n")), 0o600)
}
