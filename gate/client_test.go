package gate_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
)

type script = map[string][]string

func TestItFailsClosed(t *testing.T) {
	broken := []string{
		"500 ", `500 {"status": "allow", "valid": true}`, "307 ", "silence", "hang up", "", "null", "{}", `[{"status": "allow"}]`,
		`{"status": "allow", "valid": true`, `{"status": "ALLOW", "valid": "true"}`, `{"Status": "allow", "Valid": true}`,
		`{"status": "maybe", "valid": 1}`, `{"status": "reject", "status": "allow", "valid": false, "valid": true}`,
		`{"status": "approved", "approval_token": 7}`,
		`{"status": "allow", "valid": true, "tool_name": "payout"}`,
		`{"status": "allow", "valid": true, "request_payload": {"amount": 250, "charge": 9007199254740992}}`,
	}
	for _, step := range []string{"requests", "decisions", "validate"} {
		for _, answer := range broken {
			synctest.Test(t, func(t *testing.T) {
				answers := script{"requests": {pending}, "decisions": {withToken}, "validate": {`{"valid": true}`}}
				answers[step] = []string{answer}
				_, client := newHosted(t, answers)
				gated, _ := run(t, client, refund, gate.RunOptions{})
				assert.False(t, gated.Executed, "%s answered %s", step, answer)
			})
		}
	}
}

func TestTheDocumentedConversation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		respelt := `{"status": "approved", "approval_token": "signed", "created_at": "yesterday", "reason": {}, "novel": 1,
			"request_payload": {"_toolgate": {"base_url": "https://api.example.com", "account": "eu"}, "charge": 9007199254740993, "amount": 2.5e2}}`
		h, client := newHosted(t, script{"requests": {pending}, "decisions": {respelt}, "validate": {`{"valid": true}`}})
		request := refund
		request.Subject, request.Target = "Refund", &gate.Target{Account: "eu", BaseURL: "https://api.example.com", Effect: toolgate.Write}
		gated, err := run(t, client, request, gate.RunOptions{})
		require.NoError(t, err)
		assert.True(t, gated.Executed)
		require.Len(t, h.seen, 3)
		assert.Equal(t, []string{
			`requests {"tool_name":"refund","payload":{"amount":250,"charge":9007199254740993,"_toolgate":{"account":"eu","base_url":"https://api.example.com"}},"subject":"Refund"}`,
			`decisions thread_id=THR-1`,
		}, h.seen[:2])
		assert.JSONEq(t, `{"task_id": "order-1", "signature": "signed"}`, strings.TrimPrefix(h.seen[2], "validate "))
		assert.NotContains(t, fmt.Sprintf("%v %+v", gated.Decision, client), "signed")
		assert.NotContains(t, fmt.Sprintf("%+v", client), "sg_secret")

		request.Target.Account = "us"
		_, err = run(t, client, request, gate.RunOptions{})
		require.ErrorIs(t, err, gate.ErrMismatch)
	})
}

func TestAnApprovalWithoutATokenRunsOnlyWhereItWasAwaited(t *testing.T) {
	for options, want := range map[gate.RunOptions]bool{{}: true, {RequireToken: true}: false, {ThreadID: "THR-1"}: false} {
		_, client := newHosted(t, script{"requests": {pending}, "decisions": {`{"status": "approved"}`}})
		gated, err := run(t, client, refund, options)
		require.NoError(t, err)
		assert.Equal(t, want, gated.Executed, "%+v", options)
	}
}

func TestPolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, client := newHosted(t, script{"requests": {pending}, "decisions": {`{"status": "in_review"}`}})
		_, err := client.RequestDecisionAndPoll(t.Context(), "order-1", refund)
		var waited *gate.WaitError
		require.ErrorAs(t, err, &waited)
		assert.Equal(t, "THR-1", waited.ThreadID)
		assert.Equal(t, 5*time.Minute, time.Since(h.began))
		assert.Equal(t, "[0s 0s 1s 2.5s 4.75s]", fmt.Sprint(h.times[:5]))
		assert.Equal(t, 10*time.Second, h.times[20]-h.times[19])

		outage := []string{pending, "hang up", "502 ", "502 ", "502 ", "502 ", "silence", `{"status": "rejected"}`}
		h, client = newHosted(t, script{"decisions": outage})
		decision, err := client.PollDecision(t.Context(), gate.Query{TaskID: "order-1"})
		require.NoError(t, err)
		assert.Equal(t, gate.Rejected, decision.Status)
		assert.Contains(t, h.seen[1], "thread_id=THR-1", "it keeps to the thread that it first saw")
	})
}

func TestOnlyWhatIsSafeIsRetried(t *testing.T) {
	for answer, want := range map[string][3]int{"429 ": {4, 4, 1}, "503 ": {4, 1, 1}, "hang up": {4, 1, 1}, "403 sg_secret is paused": {1, 1, 1}} {
		synctest.Test(t, func(t *testing.T) {
			h, client := newHosted(t, script{"requests": {answer}, "decisions": {answer}, "validate": {answer}})
			var got [3]int
			for i, call := range []func() (any, error){
				func() (any, error) { return client.GetDecision(t.Context(), gate.Query{ThreadID: "THR-1"}) },
				func() (any, error) { return client.RequestDecision(t.Context(), "order-1", refund) },
				func() (any, error) { return client.ValidateApprovalToken(t.Context(), "order-1", "signed") },
			} {
				h.seen = nil
				_, err := call()
				require.Error(t, err)
				assert.NotContains(t, err.Error(), "sg_secret")
				got[i] = len(h.seen)
			}
			assert.Equal(t, want, got, answer)
			if answer == "429 " {
				assert.Equal(t, 2*time.Second, h.times[1], "as Retry-After asks")
			}
		})
	}
}

func TestARevisionCountsOnlyOnceItShows(t *testing.T) {
	const shows = `{"status": "pending_review", "request_payload": {"amount": 250, "charge": 9007199254740993}}`
	for _, c := range []struct {
		event, read string
		accepted    bool
	}{
		{shows, "500 ", true}, {"204 ", shows, true}, {`{"ok": true}`, pending, false},
		{`{"ok": true}`, `{"status": "pending_review", "request_payload": {"amount": 900}}`, false},
	} {
		h, client := newHosted(t, script{"events": {c.event}, "decisions": {c.read}})
		_, err := client.SubmitRevision(t.Context(), "order-1", "THR-1", refund)
		if c.accepted {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, gate.ErrMismatch)
		}
		assert.JSONEq(t, `{"event_type": "revision.submitted", "payload": {"thread_id": "THR-1", "tool_name": "refund",
			"request_payload": {"amount": 250, "charge": 9007199254740993}}}`, strings.TrimPrefix(h.seen[0], "events "))
	}
}

func TestAMissingPathIsNoEmptyResult(t *testing.T) {
	_, client := newHosted(t, nil)
	_, err := client.ResolveTools(t.Context(), "refund")
	require.ErrorIs(t, err, gate.ErrNotSupported)
	var errs []error
	for _, err := range client.ListDecisions(t.Context(), gate.Filter{}) {
		errs = append(errs, err)
	}
	require.Len(t, errs, 1)
	require.ErrorIs(t, errs[0], gate.ErrNotSupported)
}

func TestContractsInEachShape(t *testing.T) {
	for _, tools := range []string{`{"refund": {"input_schema": {"required": ["amount"]}}}`, `[{"tool_name": "refund", "input_schema": {"required": ["amount"]}}]`} {
		_, client := newHosted(t, script{"/api/agent/tools/resolve": {`{"tools": ` + tools + `}`}})
		contracts, err := client.ResolveTools(t.Context(), "refund")
		require.NoError(t, err)
		require.ErrorIs(t, contracts.Tools[0].Check(nil), toolgate.ErrInvalidArguments)
		_, err = client.ResolveTools(t.Context(), "refund", "payout")
		require.ErrorContains(t, err, "says nothing of payout")
	}
}

func TestACallThatCannotBeReviewedIsNotSent(t *testing.T) {
	h, client := newHosted(t, script{"requests": {`{"status": "allow"}`}})
	for want, payload := range map[string]any{
		"1 MiB": map[string]string{"file": strings.Repeat("x", gate.MaxBody)}, "JSON object": []int{1},
		"twice": json.RawMessage(`{"a": 1, "a": 2}`), "reserved": map[string]int{gate.TargetKey: 1},
	} {
		_, err := run(t, client, gate.Request{ToolName: "upload", Payload: payload}, gate.RunOptions{})
		require.ErrorContains(t, err, want)
	}
	assert.Empty(t, h.seen)
}

func TestTheEnvironmentIsTheDefault(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer sg_key /api/agent/tasks/a%2Fb/events", r.Header.Get("Authorization")+" "+r.RequestURI)
	}))
	defer web.Close()
	t.Setenv("STACKSONA_GATE_URL", "")
	t.Setenv("STACKSONA_API_KEY", "")
	for _, setting := range [][2]string{{"STACKSONA_API_KEY", "sg_key\r\n"}, {"STACKSONA_GATE_URL", web.URL}} {
		_, err := gate.NewClient(gate.Options{})
		require.ErrorContains(t, err, setting[0])
		t.Setenv(setting[0], setting[1])
	}
	client, err := gate.NewClient(gate.Options{})
	require.NoError(t, err)
	require.NoError(t, client.LogEvent(t.Context(), "a/b", gate.Event{Type: "task.started"}))
}

func TestAForgedOrStaleWebhookIsRefused(t *testing.T) {
	const secret, body = "whsec_c2VjcmV0", `{"thread_id": "THR-1", "decision": "approved"}`
	deliver := func(signedWith, sent string, age time.Duration) error {
		signer, err := webhooks.NewWebhook(signedWith)
		require.NoError(t, err)
		at := time.Now().Add(-age)
		signature, err := signer.Sign("msg_1", at, []byte(body))
		require.NoError(t, err)
		r := httptest.NewRequestWithContext(t.Context(), "POST", "/", strings.NewReader(sent))
		r.Header = http.Header{"Webhook-Id": {"msg_1"}, "Webhook-Timestamp": {strconv.FormatInt(at.Unix(), 10)}, "Webhook-Signature": {signature}}
		_, err = gate.ReadNotice(r, secret)
		return err
	}
	require.NoError(t, deliver(secret, body, 0))
	require.Error(t, deliver("whsec_b3RoZXI=", body, 0))
	require.Error(t, deliver(secret, strings.Replace(body, "1", "2", 1), 0))
	require.Error(t, deliver(secret, body, 6*time.Minute))
}
