package gate_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/policy"
	"github.com/toolgate/toolgate/gate/server"
)

type Refund struct {
	Charge string `json:"charge"`
	Amount int    `json:"amount"`
}

func issueRefund(_ context.Context, refund Refund) (string, error) {
	return fmt.Sprintf("refunded %d of %s", refund.Amount, refund.Charge), nil
}

// A gate in the same process holds a refund, and it runs once a person has approved it.
func ExampleRun() {
	ctx := context.Background()
	folder := check(os.MkdirTemp("", "gate"))
	defer os.RemoveAll(folder)
	rules := check(policy.New([]policy.Entry{{
		Tools:   []string{"issue_refund"},
		Rules:   []policy.Rule{{When: "args.amount >= 100", Then: policy.Review}},
		Default: policy.Allow,
	}}, nil))
	local := check(server.Open(ctx, server.Options{Store: filepath.Join(folder, "gate.db"), Policy: rules}))
	defer local.Close()
	client := check(local.Client("support")) // or gate.NewClient, for a gate elsewhere

	request := gate.Request{ToolName: "issue_refund", Payload: Refund{"ch_1", 250}, IdempotencyKey: "ch_1"}
	held := check(gate.Run(ctx, client, "order-1042", request, issueRefund, gate.RunOptions{NoWait: true}))
	fmt.Println(held.Decision.Status, held.Executed)

	reviewer := check(local.Reviewer("finance"))
	check(reviewer.Decide(ctx, held.Decision.ThreadID, gate.Review{Status: gate.Approved, Revision: 1}))

	done := check(gate.Run(ctx, client, "order-1042", request, issueRefund, gate.RunOptions{}))
	fmt.Println(done.Result)

	_, err := gate.Run(ctx, client, "order-1042", request, issueRefund, gate.RunOptions{})
	fmt.Println(err)
	// Output:
	// pending_review false
	// refunded 250 of ch_1
	// permission for this call was already given out, so it was not run again; its outcome: succeeded
}

func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
