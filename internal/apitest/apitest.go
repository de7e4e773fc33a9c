// Package apitest has what the tests of several packages share: an API on
// loopback that records its requests, and a log.
package apitest

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Request is what the API received.
type Request struct {
	Method, Target string
	Header         http.Header
	Body           string
}

// API records requests.
type API struct {
	URL      string
	mu       sync.Mutex
	requests []Request
}

// New starts an API that answers with each handler in turn, and then with the
// last one. Without any, it answers {"done":true}.
func New(t testing.TB, handlers ...http.HandlerFunc) *API {
	t.Helper()
	if len(handlers) == 0 {
		handlers = append(handlers, JSON(http.StatusOK, `{"done":true}`))
	}
	api := &API{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short body shows in the test's own check
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		api.mu.Lock()
		turn := min(len(api.requests), len(handlers)-1)
		api.requests = append(api.requests, Request{r.Method, r.RequestURI, r.Header, string(body)})
		api.mu.Unlock()
		handlers[turn](w, r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	api.URL = server.URL
	return api
}

// Requests returns what has arrived so far.
func (a *API) Requests() []Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.requests)
}

// Only returns the one request that must have arrived.
func (a *API) Only(t testing.TB) Request {
	t.Helper()
	requests := a.Requests()
	if len(requests) != 1 {
		t.Fatalf("the API got %d requests, want 1: %v", len(requests), requests)
	}
	return requests[0]
}

// JSON answers with a JSON body.
func JSON(status int, body string) http.HandlerFunc {
	return Reply(status, body, "Content-Type", "application/json")
}

// Reply answers with a body and pairs of header names and values.
func Reply(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Reset breaks the connection without an answer.
func Reset(w http.ResponseWriter, _ *http.Request) {
	conn, _, _ := http.NewResponseController(w).Hijack()
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
		_ = tcp.Close()
	}
}

// Stall answers only when the client has given up.
func Stall(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// Endless sends a body until the client gives up, or a gigabyte at most.
func Endless(w http.ResponseWriter, _ *http.Request) {
	chunk := []byte(strings.Repeat("[1],", 8<<10))
	for range 32 << 10 {
		if _, err := w.Write(chunk); err != nil {
			return
		}
	}
}

// Log collects what is logged, at every level.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
