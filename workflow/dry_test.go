package workflow_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/runtest"
	"github.com/toolgate/toolgate/workflow"
)

func TestADryRunShowsAllThatItCanAndWritesNothing(t *testing.T) {
	const text = `
steps:
  - {id: read, action: read, args: {name: a}}
  - {id: none, action: plain, if: "${false}", args: {name: b}}
  - {id: first, action: plain, once: k, args: {name: "${steps.read.name}", note: "${[steps.none]}"}}
  - {id: later, action: plain, after: [first], args: {name: c}}
  - {id: uses, action: plain, args: {name: "${steps.first.name}"}}
  - {id: verify, action: read, after: [first], args: {name: d}}
  - {id: leaks, action: plain, args: {name: "${steps.read.client_secret}"}}
output: ${steps.first}`
	w := &world{TB: t, Ledger: runtest.NewLedger(t)}
	found := check(workflow.DryRun(t.Context(), w.tools(toolgate.Settings{}), parse(text), nil))
	require.Len(t, found.Writes, 2)
	assert.JSONEq(t, `{"name":"a","note":[null]}`, found.Writes[0].Request.Body)
	assert.Equal(t, "later", found.Writes[1].Step)
	const reason = "it depends on the reply of first, which is a write"
	assert.Equal(t, []workflow.Unshown{{Step: "uses", Reason: reason}, {Step: "verify", Reason: reason}}, found.NotShown)
	require.Len(t, found.Failures, 1)
	assert.True(t, found.Stopped)
	assert.Nil(t, found.Output)
	assert.Equal(t, counts{"a": 1}, w.Reads())
	assert.Empty(t, w.Writes())
}
