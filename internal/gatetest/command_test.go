//go:build unix

package gatetest

import (
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/store/storetest"
)

func TestReviewingFromATerminal(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, location string) {
		s := newShell(t, location)
		g := s.serve("")
		thread := must(g.agent.RequestDecision(t.Context(), "order", refund(640))).ThreadID
		s.run(0, "toolgate gate request-changes -m 'Show the receipt.' "+strings.ToLower(thread))
		assert.Equal(t, "Show the receipt.", must(g.agent.PollDecision(t.Context(), gate.Query{ThreadID: thread})).Message)
		assert.NotContains(t, s.run(0, "toolgate gate list"), thread)

		must(g.agent.SubmitRevision(t.Context(), "order", thread, refund(6000)))
		assert.Contains(t, s.run(0, "toolgate gate show "+thread), "Revision 1 was\n  {\"amount\":640}")
		approve, remote := "toolgate gate approve "+thread, " --revision 2 --url "+g.url+" --key-env "
		assert.Contains(t, s.run(1, approve), "at revision 2, not 1")
		assert.Contains(t, s.run(1, approve+" --revision 2"), "their own key")
		assert.Contains(t, s.run(1, approve+remote+"SUPPORT_KEY"), "403")
		assert.Contains(t, s.run(2, approve+remote+"UNSET_KEY"), "UNSET_KEY is not set")
		assert.Contains(t, s.run(0, approve+remote+"FINANCE_KEY"), "1 of 2 approvals")
		assert.Equal(t, thread+": approved\n", s.run(0, approve+remote+"LEGAL_KEY"))
		assert.Contains(t, s.run(1, "toolgate gate reject --revision 2 "+thread), "already approved")

		var listed []gate.Thread
		require.NoError(t, json.Unmarshal([]byte(s.run(0, "toolgate gate list --status all --json")), &listed))
		assert.Equal(t, []string{"finance", "legal"}, listed[0].ApprovedBy)
	})
}

func TestTheReviewerSeesTheRealCall(t *testing.T) {
	t.Parallel()
	const hostile, shown = "<b>\x1b[2J\r\u009b\u200b\u202e\u2028\ufe0f\U000e0041é", `\u009b\u200b\u202e\u2028\ufe0f\udb40\udc41é`
	s := newShell(t, storetest.SQLite(t))
	g, padding := s.serve(""), strings.Repeat(" ", 100_000)
	thread := must(g.agent.RequestDecision(t.Context(), hostile, gate.Request{
		ToolName: hostile, Payload: map[string]string{"a": hostile, "b": padding + "the end"}, Labels: gate.Labels{Subject: "\nStatus: approved"},
		Target: &gate.Target{Account: hostile, Request: &toolgate.Preview{URL: hostile, Headers: map[string]string{hostile: hostile}, Body: hostile + "\nStatus: approved"}},
	})).ThreadID
	for _, command := range []string{"show " + thread, "show --json " + thread, "list --json", "audit export", "list"} {
		output := s.run(0, "toolgate gate "+command)
		assert.False(t, strings.ContainsAny(output, strings.Trim(strings.ReplaceAll(hostile, "[2J", ""), "<b>é")), command)
		assert.Contains(t, output, shown, command)
		assert.NotContains(t, output, "\nStatus: approved", command)
		assert.Equal(t, command != "list", strings.Contains(output, padding+"the end"), command)
	}
}

func TestTheRecordFromATerminal(t *testing.T) {
	t.Parallel()
	s := newShell(t, "")
	assert.Contains(t, s.run(2, "toolgate gate audit verify"), "there is no store at")
	g := s.serve("")
	for amount := range 3 {
		must(g.agent.RequestDecision(t.Context(), "order", refund(amount)))
	}
	export := s.run(0, "toolgate gate audit export")
	verified := s.run(0, "toolgate gate audit verify")
	anchor := " --anchor " + verified[strings.LastIndex(verified, " "):]

	s.write("windows.jsonl", "\ufeff"+strings.ReplaceAll(export, "\n", "\r\n"))
	assert.Equal(t, verified, s.run(0, "toolgate gate audit verify windows.jsonl"+anchor))
	assert.Contains(t, s.run(1, "head -3 windows.jsonl | toolgate gate audit verify -"+anchor), "no record has the hash")
	s.write("altered.jsonl", strings.Replace(export, `"amount":1`, `"amount":9`, 1))
	assert.Contains(t, s.run(1, "toolgate gate audit verify altered.jsonl"), "line 2")

	assert.Equal(t, "Records pruned: 0\n", s.run(0, "toolgate gate audit prune --older-than 1d"))
	assert.Equal(t, "Records pruned: 4\n", s.run(0, "toolgate gate audit prune --older-than 1ns"))
	assert.Contains(t, s.run(0, "toolgate gate audit verify"+anchor), "Records 5 to 5 verify")
}

func TestTheListener(t *testing.T) {
	t.Parallel()
	s := newShell(t, "")
	g := s.serve("")
	get := func(path, host string) int {
		request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, g.url+path, nil))
		request.Host = host
		response := must(http.DefaultClient.Do(request)) //nolint:bodyclose // on the next line
		defer response.Body.Close()
		return response.StatusCode
	}
	assert.Equal(t, http.StatusOK, get("/healthz", "localhost"))
	assert.Equal(t, http.StatusUnauthorized, get("/api/agent/decisions/list", "localhost"))
	assert.Equal(t, http.StatusForbidden, get("/api/agent/decisions/list", "rebound.example.com"))
	require.NoError(t, g.Process.Signal(syscall.SIGTERM))
	require.NoError(t, g.Wait())
}

func TestFaultsInAConfiguration(t *testing.T) {
	t.Parallel()
	s := newShell(t, "")
	for want, edit := range map[string][2]string{
		`toolgate.yaml:10: when: "args.amount >=", column 15`:               {">= 100,", `>= ,`},
		`toolgate.yaml:10: policy.1.rules.1.when: put an expression that`:   {"args.amount >= 100", "! has(args.amount)"},
		`toolgate.yaml:11: policy.1.rules.2.approval: unknown key (did you`: {"approvals", "approval"},
		`toolgate.yaml:11: needs 3 approvals`:                               {"approvals: 2", "approvals: 3"},
		`toolgate.yaml:13: policy.1.limits.1.max: expected a plain number`:  {"1e12", `"1,000"`},
		`toolgate.yaml:13: policy.1.limits.1.per: expected a time`:          {"1d", "24"},
		`toolgate.yaml:8: default: "deny" is not an action`:                 {"default: allow", "default: Deny"},
		`agent "support" and reviewer "legal" have the same key`:            {"LEGAL_KEY", "SUPPORT_KEY"},
		`reviewers.legal.key_env: the environment variable NO_KEY is not`:   {"LEGAL_KEY", "NO_KEY"},
		`nobody could ask this gate`:                                        {"key_env: SUPPORT_KEY", ""},
		`agents.support.webhook: it needs a url and a secret_env`:           {"SUPPORT_KEY", "SUPPORT_KEY, webhook: {url: 'http://127.0.0.1/'}"},
		`this one would be ignored`:                                         {"policy:", "gate: {url: 'http://127.0.0.1', key_env: K}\npolicy:"},
	} {
		s.write("toolgate.yaml", strings.Replace(configuration, edit[0], edit[1], 1))
		assert.Contains(t, s.run(2, "toolgate gate serve --config toolgate.yaml --listen :0"), want)
	}
}

func TestAGateWithSources(t *testing.T) {
	t.Parallel()
	s := newShell(t, "")
	s.write("pay.yaml", `
openapi: 3.1.0
servers: [{url: "http://127.0.0.1:9"}]
paths:
  /refunds:
    post:
      operationId: refund
      parameters: [{name: amount, in: query, required: true, schema: {type: integer}}]
`)
	s.write("toolgate.yaml", `
sources:
  pay: {openapi: pay.yaml, accounts: {eu: {bearer_env: NOT_SET}, us: {bearer_env: NOT_SET}}}
  bank: {openapi: pay.yaml}
agents:
  support: {key_env: SUPPORT_KEY, providers: [pay], accounts: [eu]}
policy:
  - {tool: "*_refund", default: allow}
`)
	g := s.serve("")
	contracts := must(g.agent.ResolveTools(t.Context(), "pay_refund", "bank_refund"))
	assert.Equal(t, []string{"bank_refund"}, contracts.Unregistered)
	require.ErrorContains(t, contracts.Tools[0].Check(nil), "amount")
	for call, want := range map[[3]string]gate.Reason{
		{"pay_refund", "eu", `{"amount": 1}`}: gate.ByDefault, {"pay_refund", "eu", `{"amount": "1"}`}: gate.InvalidPayload,
		{"pay_refund", "us", `{"amount": 1}`}: gate.OutOfScope, {"bank_refund", "", `{"amount": 1}`}: gate.OutOfScope,
	} {
		request := gate.Request{ToolName: call[0], Target: &gate.Target{Account: call[1]}, Payload: json.RawMessage(call[2])}
		assert.Equal(t, want, must(g.agent.RequestDecision(t.Context(), "order", request)).Reason, call)
	}
	assert.Contains(t, s.run(1, "toolgate gate check --config toolgate.yaml --agent support bank_refund"), "outside the scope")
}
