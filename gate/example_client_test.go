package gate_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/policy"
	"github.com/toolgate/toolgate/gate/server"
)

// refundDesk starts a gate that knows issue_refund, and holds every call to it.
func refundDesk(ctx context.Context) (_ *gate.Client, _ *gate.Reviewer, stop func()) {
	folder := check(os.MkdirTemp("", "gate"))
	rules := check(policy.New([]policy.Entry{{
		Tools:       []string{"issue_refund"},
		InputSchema: []byte(`{"type":"object","properties":{"charge":{"type":"string"},"amount":{"type":"integer","minimum":1}}}`),
		Default:     policy.Review,
	}}, nil))
	local := check(server.Open(ctx, server.Options{Store: filepath.Join(folder, "gate.db"), Policy: rules}))
	return check(local.Client("support")), check(local.Reviewer("finance")), func() {
		_ = local.Close()
		_ = os.RemoveAll(folder)
	}
}

// These are the steps that Run takes, one at a time.
func ExampleClient() {
	ctx := context.Background()
	client, reviewer, stop := refundDesk(ctx)
	defer stop()

	check(0, client.LogEvent(ctx, "order-1042", gate.Event{Type: "order.loaded"}))
	held := check(client.RequestDecision(ctx, "order-1042", gate.Request{ToolName: "issue_refund", Payload: Refund{"ch_1", 250}}))
	query := gate.Query{ThreadID: held.ThreadID}
	fmt.Println(check(client.GetDecision(ctx, query)).Status)

	check(reviewer.Decide(ctx, held.ThreadID, gate.Review{Status: gate.Approved, Revision: 1}))
	approved := check(client.PollDecision(ctx, query))
	for range 2 {
		fmt.Println("valid:", check(client.ValidateApprovalToken(ctx, "order-1042", approved.ApprovalToken)).Valid)
	}
	for decision, err := range client.ListDecisions(ctx, gate.Filter{}) {
		fmt.Println(check(decision, err).Status)
	}
	// Output:
	// pending_review
	// valid: true
	// valid: false
	// approved
}

func ExampleClient_RequestDecisionAndPoll() {
	ctx := context.Background()
	client, _, stop := refundDesk(ctx)
	defer stop()

	// It waits for a person, unless the gate can answer by itself.
	decision := check(client.RequestDecisionAndPoll(ctx, "order-1042", gate.Request{ToolName: "issue_refund", Payload: Refund{"ch_1", 0}}))
	fmt.Println(decision.Status, decision.Reason)
	// Output: reject invalid_payload
}

func ExampleClient_ResolveTools() {
	ctx := context.Background()
	client, _, stop := refundDesk(ctx)
	defer stop()

	contracts := check(client.ResolveTools(ctx, "issue_refund", "send_email"))
	fmt.Println(contracts.Unregistered)
	fmt.Println(contracts.Tools[0].Check(Refund{"ch_1", 0}))
	// Output:
	// [send_email]
	// invalid arguments: amount: must be at least 1
}

func ExampleClient_SubmitRevision() {
	ctx := context.Background()
	client, reviewer, stop := refundDesk(ctx)
	defer stop()
	request := gate.Request{ToolName: "issue_refund", Payload: Refund{"ch_1", 250}}
	thread := check(client.RequestDecision(ctx, "order-1042", request)).ThreadID
	check(reviewer.Decide(ctx, thread, gate.Review{Status: gate.ChangesRequested, Revision: 1, Message: "At most 100."}))

	request.Payload = Refund{"ch_1", 100}
	revised := check(client.SubmitRevision(ctx, "order-1042", thread, request))
	check(reviewer.Decide(ctx, thread, gate.Review{Status: gate.Approved, Revision: revised.Revision}))
	fmt.Println(check(gate.Run(ctx, client, "order-1042", request, issueRefund, gate.RunOptions{ThreadID: thread, RequireToken: true})).Result)
	// Output: refunded 100 of ch_1
}
