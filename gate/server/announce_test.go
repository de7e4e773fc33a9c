package server_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/server"
)

func TestAnnouncementHasALinkAndNoArguments(t *testing.T) {
	eachStore(t, func(w *world) {
		posted := make(chan map[string]any, 10)
		chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			var message map[string]any
			assert.NoError(w, json.NewDecoder(r.Body).Decode(&message))
			posted <- message
		}))
		w.Cleanup(chat.Close)
		r := w.start(refunds(), func(options *server.Options) {
			options.Announce = &server.Announce{URL: chat.URL + "/hook", InboxURL: "https://gate.example.com/inbox/"}
		})
		expect := func(what, thread string) {
			text := "`agent` " + what + " `refund`. <https://gate.example.com/inbox/threads/" + thread + "|Review it>"
			assert.Equal(w, map[string]any{"text": text, "unfurl_links": false}, <-posted)
		}

		r.ask(refund(1)) // allowed, so nobody is told
		thread := r.ask(refund(250)).ThreadID
		expect("wants to run", thread)
		must(r.answer(r.first, thread, gate.ChangesRequested, 1))
		must(r.agent.SubmitRevision(w.Context(), task, thread, refund(200)))
		expect("has revised its call to", thread)
	})
}
