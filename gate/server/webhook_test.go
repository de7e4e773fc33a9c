package server_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/server"
)

const webhookSecret = "whsec_c2VjcmV0LW9mLXRoZS10ZXN0"

type arrival struct {
	id     string
	notice gate.Notice
}

// receive refuses the first deliveries, and passes on every one.
func receive(w *world, failures int32) (<-chan arrival, func(*server.Options)) {
	arrivals := make(chan arrival, 100)
	var count atomic.Int32
	receiver := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		notice, err := gate.ReadNotice(r, webhookSecret)
		if !assert.NoError(w, err) {
			return
		}
		if count.Add(1) <= failures {
			reply.WriteHeader(http.StatusBadGateway)
		}
		arrivals <- arrival{r.Header.Get("Webhook-Id"), *notice}
	}))
	w.Cleanup(receiver.Close)
	return arrivals, func(o *server.Options) {
		o.Agents[0].Webhook = &server.Webhook{URL: receiver.URL, Secret: webhookSecret}
	}
}

func TestWebhooksAreRetriedAcrossARestart(t *testing.T) {
	eachStore(t, func(w *world) {
		arrivals, hook := receive(w, 3)
		r := w.start(refunds(), hook)
		request := refund(640)
		request.WorkflowName = "support"
		thread := r.ask(request).ThreadID
		require.NoError(w, r.Close())

		// The decision is made where no webhook is configured, as from a terminal.
		terminal := w.start(refunds())
		must(terminal.answer(terminal.first, thread, gate.Approved, 1))
		var got []arrival
		for range 4 {
			r = w.start(refunds(), hook)
			got = append(got, <-arrivals)
			require.NoError(w, r.Close())
			w.pass(time.Minute)
		}
		want := arrival{got[0].id, gate.Notice{
			ThreadID: thread, TaskID: task, Decision: gate.Approved, Revision: 1, Message: "Said approved", WorkflowName: "support",
		}}
		assert.Equal(w, []arrival{want, want, want, want}, got)
	})
}

func TestEachAnswerAndExpiryIsToldOnce(t *testing.T) {
	eachStore(t, func(w *world) {
		arrivals, hook := receive(w, 0)
		r, _ := w.start(refunds(), hook), w.start(refunds(), hook)
		thread := r.ask(refund(6000)).ThreadID
		must(r.answer(r.first, thread, gate.Approved, 1)) // one of two is no answer yet
		w.pass(8 * 24 * time.Hour)
		assert.Equal(w, gate.Rejected, (<-arrivals).notice.Decision)
		must(r.answer(r.first, r.ask(refund(640)).ThreadID, gate.ChangesRequested, 1))
		assert.Equal(w, gate.ChangesRequested, (<-arrivals).notice.Decision)
		assert.Empty(w, arrivals)
	})
}
