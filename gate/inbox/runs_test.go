package inbox_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/gate/inbox"
	"github.com/toolgate/toolgate/internal/store/storetest"
	"github.com/toolgate/toolgate/workflow"
	"github.com/toolgate/toolgate/workflow/plan"
)

const (
	refundAndTell = `
key: refund-late-orders
steps:
  - {id: orders, action: list_orders}
  - {id: refunds, action: create_refund, for_each: "${steps.orders}", args: "${item}"}
  - {id: apology, action: send_email, args: {to: "<b>ops</b>@example.com"}}
  - {id: receipt, action: send_email, after: [refunds], args: {to: finance@example.com}}
`
	onlyRead = "key: count-orders\nsteps: [{id: orders, action: list_orders}]\noutput: ${steps.orders}"
)

// startRuns leaves the run late waiting, with one refund of each kind, and the run count finished.
func (s *site) startRuns() {
	type order struct {
		Charge string `json:"charge"`
		Amount int    `json:"amount"`
	}
	type mail struct {
		To string `json:"to"`
	}
	tools := must(toolgate.NewSet(
		toolgate.Func("list_orders", "", toolgate.Read, func(context.Context, struct{}) ([]order, error) {
			return []order{{"ch_1", 40}, {"ch_2", 75}, {"ch_3", 120}, {"ch_4", 900}}, nil
		}),
		toolgate.Func("create_refund", "Refund a charge.", toolgate.Write, func(_ context.Context, o order) (order, error) {
			if o.Charge == "ch_2" {
				return o, &toolgate.Error{Outcome: toolgate.Unknown, Err: errors.New("the reply was lost")}
			}
			return o, nil
		}),
		toolgate.Func("send_email", "", toolgate.Write, func(_ context.Context, m mail) (mail, error) { return m, nil }),
	))
	g := must(guard.Open(s.Context(), guard.Options{Store: s.options.Store, Gate: s.agent(), Agent: "support-agent"}))
	defer g.Close()
	run := func(id, text string) {
		must(s.runner.Run(s.Context(), workflow.Agent{Guard: g, Tools: tools}, workflow.Request{ID: id, Plan: must(plan.Parse(id, []byte(text)))}))
	}
	run("count", onlyRead)
	run("late", refundAndTell)
	for _, item := range must(s.runner.Items(s.Context(), "late", 10)) {
		switch item.Name() {
		case "refunds[0]", "refunds[1]":
			s.answer("finance", item.Thread, gate.Approved, "")
		case "refunds[3]":
			s.answer("finance", item.Thread, gate.Rejected, "Too much.")
		}
	}
	run("late", refundAndTell)
}

func TestARunAndItsThreadsLinkToEachOther(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		s := newSiteOn(t, location, inbox.Options{})
		s.startRuns()
		finance := s.signIn("finance")
		assert.Equal(t, []string{"late", "count"}, finance.get("/inbox/runs").find(`href="/inbox/runs/(\w+)"`))
		assert.Equal(t, []string{"count"}, finance.get("/inbox/runs?after=late").find(`href="/inbox/runs/(\w+)"`))
		assert.Contains(t, finance.get("/inbox/runs/count").body, "ch_4")

		page := finance.get("/inbox/runs/late")
		assert.Contains(t, page.body, "1 succeeded, 1 failed, 1 held, 1 unknown")
		assert.Contains(t, page.body, "runs resolve late refunds.1")
		assert.NotContains(t, page.body, "<b>")
		held := page.find(`href="([^"]+)">Review`)
		require.Len(t, held, 2)
		assert.Contains(t, finance.get(held[0]).body, `href="/inbox/runs/late"`)
		assert.Equal(t, http.StatusSeeOther, s.stranger().get("/inbox/runs/late").status)
		assert.Equal(t, http.StatusNotFound, finance.get("/inbox/runs/%00").status)
	})
}

func TestAReviewerSeesOnlyTheirOwnStepsOfARun(t *testing.T) {
	s := newSite(t)
	s.startRuns()
	mail := s.signIn("mail")
	assert.Equal(t, []string{"late"}, mail.get("/inbox/runs").find(`href="/inbox/runs/(\w+)"`))
	assert.Equal(t, http.StatusNotFound, mail.get("/inbox/runs/count").status)
	page := mail.get("/inbox/runs/late")
	assert.Len(t, page.find(`href="([^"]+)">Review`), 1)
	assert.NotContains(t, page.body, "ch_")
	assert.NotContains(t, page.body, "Too much")
}
