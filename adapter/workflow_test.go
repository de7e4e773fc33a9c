package adapter_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/adapter/adktools"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/modeltest"
	"github.com/toolgate/toolgate/search"
	"github.com/toolgate/toolgate/workflow"
	"github.com/toolgate/toolgate/workflow/plan"
)

const refundPlan = `
inputs: {type: object, properties: {order-id: {type: string}}, required: [order-id]}
steps: [{id: back, action: createRefund, args: {id: "${inputs['order-id']}", amount: 500}}]
output: ${steps.back.refunded}`

func TestAWorkflowIsHeldAndResumed(t *testing.T) {
	eachDriver(t, func(t *testing.T, name string, drive driver) {
		o := newOffice(t)
		runner := check(workflow.Open(t.Context(), workflow.Options{Store: o.store}))
		defer runner.Close()
		refund := check(runner.Tool(workflow.Agent{Guard: o.guard, Tools: o.tools}, "refund", check(plan.Parse("refund.yaml", []byte(refundPlan)))))
		model := modeltest.New(t,
			modeltest.Do("refund", `{"order_id":"o-1001"}`, "refund", `{"order_id":"o-1001"}`),
			func(r modeltest.Request) modeltest.Turn {
				run := regexp.MustCompile(`The run (\S+) has begun`).FindStringSubmatch(r.Results[0].Text)[1]
				assert.Zero(t, o.refunded())
				o.decide(check(runner.Items(t.Context(), run, 1))[0].Thread, gate.Approved)
				return modeltest.Do("resume_call", `{"thread_id":"`+run+`"}`)(r)
			},
			modeltest.Say("Refunded."))
		if guarded := o.guard.Protect(search.Tools(o.tools)); name == "adk" {
			options := adktools.Options{Guard: o.guard, Workflows: []*toolgate.Tool{refund}, Resumer: runner.Resumer(o.guard)}
			assert.Empty(t, newAgent(t, model.URL, check(adktools.New(search.Tools(o.tools), options))).say("Go."))
		} else {
			drive(t, model.URL, check(guarded.Add(refund, o.guard.ResumeTool(guarded, runner.Resumer(o.guard)))))
		}
		assert.Equal(t, "500", model.Last().Results[0].Text)
		assert.Equal(t, 500, o.refunded())
	})
}
