package workflow_test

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
	"github.com/toolgate/toolgate/internal/store/storetest"
	"github.com/toolgate/toolgate/workflow/runs"
)

const enter = `
inputs: {type: object, properties: {name: {type: string}}, required: [name]}
steps: [{id: s, action: plain, args: {name: "${inputs.name}"}}]
output: ${steps.s.name}`

func (p *process) offer(text string) *toolgate.Set {
	g := p.agent.Guard
	return check(toolgate.NewSet(check(p.Tool(p.agent, "enter", parse(text))), g.ResumeTool(p.agent.Tools, p.Resumer(g))))
}

func heldOf(t testing.TB, err error) *toolgate.Held {
	t.Helper()
	held, ok := errors.AsType[*toolgate.Held](err)
	require.True(t, ok, "it is not held: %v", err)
	return held
}

func TestAWorkflowIsATool(t *testing.T) {
	onEachStore(t, func(w *world) {
		p, ctx := w.start(), w.Context()
		tools := p.offer(enter)
		_, err := tools.Call(ctx, "enter", `{}`)
		require.ErrorIs(w, err, toolgate.ErrInvalidArguments)
		_, err = tools.Call(ctx, "enter", `{"name":"banned"}`)
		assert.Equal(w, toolgate.Failed, toolgate.OutcomeOf(err))
		require.ErrorContains(w, err, "Not that one.")

		_, err = tools.Call(ctx, "enter", `{"name":"held"}`)
		held := heldOf(w, err)
		assert.Equal(w, toolgate.PendingReview, held.Status)
		assert.False(w, toolgate.Present(ctx, nil, err).IsError)
		_, err = w.start().offer(enter).Call(ctx, "enter", `{"name":"held"}`)
		assert.Equal(w, held.ThreadID, heldOf(w, err).ThreadID, "a retried call joins the run")

		resume := map[string]string{"thread_id": held.ThreadID}
		_, err = w.start(func(o *guard.Options) { o.Agent = "other" }).offer(enter).Call(ctx, "resume_call", resume)
		require.ErrorIs(w, err, guard.ErrNoSuchThread)
		w.answer(1, gate.Approved)
		assert.JSONEq(w, `"held"`, string(check(tools.Call(ctx, "resume_call", resume)).Body))
		assert.Equal(w, counts{"held": 1}, w.Writes())

		_, err = tools.Call(ctx, "enter", `{"name":"held"}`)
		assert.NotEqual(w, held.ThreadID, heldOf(w, err).ThreadID, "once it has been answered, the same call is a new run")
	})
}

func TestAnInputSpeltAnotherWayJoinsItsRun(t *testing.T) {
	tools := newWorld(t, storetest.SQLite(t)).start().offer("inputs: {type: object, properties: {amount: {}}}\n" + each("plain", "", "held"))
	_, first := tools.Call(t.Context(), "enter", `{"amount":200}`)
	_, second := tools.Call(t.Context(), "enter", `{"amount":200.0}`)
	assert.Equal(t, heldOf(t, first).ThreadID, heldOf(t, second).ThreadID)
}

func TestARunThatHasWrittenNeverReadsAsHavingDoneNothing(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	p, ctx := w.start(), t.Context()
	tools := p.offer(each("plain", "", "a", "held"))
	_, err := tools.Call(ctx, "enter", nil)
	id := heldOf(t, err).ThreadID
	assert.Equal(t, toolgate.Unknown, toolgate.OutcomeOf(err))

	w.answer(1, gate.ChangesRequested)
	for _, resume := range []map[string]any{{"thread_id": id, "arguments": map[string]any{}}, {"thread_id": id}} {
		_, err = tools.Call(ctx, "resume_call", resume)
		assert.Equal(t, toolgate.Unknown, toolgate.OutcomeOf(err))
		require.ErrorContains(t, err, "may have taken effect")
	}
}

func TestARunOutlivesItsCallerWhoseRetryGetsItsAnswer(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	p := w.start()
	tools, gone := p.offer(enter), make(chan struct{})
	ctx, leave := context.WithCancel(t.Context())
	w.Set(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		leave()
		<-gone
		next.ServeHTTP(out, r)
	})
	_, err := tools.Call(ctx, "enter", `{"name":"a"}`)
	close(gone)
	p.await(heldOf(t, err).ThreadID, runs.Succeeded)
	assert.True(t, check(tools.Call(t.Context(), "enter", `{"name":"a"}`)).Repeat)
	assert.Equal(t, counts{"a": 1}, w.Writes())
}

func TestAToolsBindingHoldsForItsSteps(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	p, ctx := w.start(), t.Context()
	p.agent.Tools = w.tools(toolgate.Settings{Accounts: []toolgate.Account{{ID: "eu"}, {ID: "us"}}})
	eu := p.offer(enter).WithAccount("eu")
	_, err := eu.Call(ctx, "enter", `{"name":"held"}`)
	id := heldOf(t, err).ThreadID
	assert.Equal(t, "eu", p.items(id)[0].Account)
	_, err = p.offer(enter).OnlyAccounts("us").Call(ctx, "resume_call", map[string]string{"thread_id": id})
	require.ErrorIs(t, err, guard.ErrNoSuchThread)

	for _, account := range []string{"us", `"${'u' + 's'}"`} {
		_, err = p.offer(`steps: [{id: s, action: plain, account: `+account+`, args: {name: a}}]`).WithAccount("eu").Call(ctx, "enter", nil)
		require.ErrorContains(t, err, `"us"`)
	}
	assert.Empty(t, w.Writes())
}

func TestAProtectedWorkflowAsksOnlyAboutItsSteps(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	p := w.start()
	tools := p.agent.Guard.Protect(p.offer(enter))
	_, err := tools.Call(t.Context(), "enter", `{"name":"held"}`)
	w.answer(1, gate.Approved)
	result := check(tools.Call(t.Context(), "resume_call", map[string]string{"thread_id": heldOf(t, err).ThreadID}))
	assert.JSONEq(t, `"held"`, string(result.Body))
	assert.Len(t, w.threads(""), 1)
	assert.Equal(t, counts{"held": 1}, w.Writes())
}

func TestAWorkflowMustListItsInputsToBeATool(t *testing.T) {
	p := newWorld(t, storetest.SQLite(t)).start()
	_, err := p.Tool(p.agent, "enter", parse(`
inputs: {type: object}
steps: [{id: s, action: plain, args: {name: "${inputs.name}"}}]`))
	require.ErrorContains(t, err, "list them under inputs.properties")
}
