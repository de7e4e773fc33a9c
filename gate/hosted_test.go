package gate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/gate"
)

// The hosted service's documented paths, by their last step.
var documented = map[string]string{
	"POST /api/agent/tasks/order-1/requests": "requests", "POST /api/agent/tasks/order-1/events": "events",
	"GET /api/agent/decisions": "decisions", "POST /api/agent/approvals/validate": "validate",
}

// hosted stands for a gate that has only the documented paths and fields. Each
// path gives its answers in turn, and then the last for ever. An answer is a body,
// with "STATUS " before it if that is not 200, or "silence" or "hang up".
type hosted struct {
	answers map[string][]string
	seen    []string // each request's path and body
	times   []time.Duration
	began   time.Time
}

func newHosted(t *testing.T, answers map[string][]string) (*hosted, *gate.Client) {
	t.Helper()
	h := &hosted{answers: answers, began: time.Now()}
	client, err := gate.NewClient(gate.Options{URL: "https://gate.example.com/", Key: "sg_secret", HTTPClient: &http.Client{Transport: h}})
	require.NoError(t, err)
	return h, client
}

func (h *hosted) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	name := documented[r.Method+" "+r.URL.Path]
	if _, scripted := h.answers[r.URL.Path]; scripted {
		name = r.URL.Path
	}
	var fields map[string]json.RawMessage
	answer := "404 <html>Not found</html>"
	switch {
	case r.Header.Get("Authorization") != "Bearer sg_secret":
		answer = "401 "
	case name == "":
	case r.Method == http.MethodPost && (json.Unmarshal(body, &fields) != nil || fields["target"] != nil || r.Header.Get("Content-Type") != "application/json"):
		answer = "400 "
	default:
		h.seen, h.times = append(h.seen, strings.TrimSpace(name+" "+r.URL.RawQuery+string(body))), append(h.times, time.Since(h.began))
		if answer = h.answers[name][0]; len(h.answers[name]) > 1 {
			h.answers[name] = h.answers[name][1:]
		}
	}
	switch answer {
	case "silence":
		<-r.Context().Done()
		return nil, r.Context().Err()
	case "hang up":
		return nil, io.ErrUnexpectedEOF
	}
	reply := httptest.NewRecorder()
	var status int
	if _, err := fmt.Sscanf(answer, "%d ", &status); err == nil {
		reply.Header().Set("Retry-After", "2")
		reply.Header().Set("Location", "/api/agent/decisions")
		reply.WriteHeader(status)
		answer = answer[4:]
	}
	_, _ = reply.WriteString(answer)
	return reply.Result(), nil
}

const (
	pending   = `{"status": "pending_review", "thread_id": "THR-1", "task_id": "order-1"}`
	withToken = `{"status": "approved", "approval_token": "signed"}`
)

var refund = gate.Request{ToolName: "refund", Payload: json.RawMessage(`{"amount": 250, "charge": 9007199254740993}`)}

func run(t *testing.T, client *gate.Client, request gate.Request, options gate.RunOptions) (gate.Gated[bool], error) {
	t.Helper()
	gated, err := gate.Run(t.Context(), client, "order-1", request, func(context.Context, any) (bool, error) { return true, nil }, options)
	assert.Equal(t, gated.Result, gated.Executed)
	assert.Equal(t, gated.Executed, err == nil && gated.Refusal == "", "a call that does not run says why")
	return gated, err
}
