// Package runtest is an API for tests of runs, which counts what takes effect.
package runtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

// Document describes a Ledger. keyed takes an idempotency key, and plain does not.
const Document = `
openapi: 3.1.0
info: {title: Ledger, version: "1"}
paths:
  /numbers:
    get:
      operationId: numbers
      parameters:
        - {name: count, in: query, required: true, schema: {type: integer}}
        - {name: from, in: query, schema: {type: integer}}
        - {name: size, in: query, schema: {type: integer}}
  /read/{name}:
    get:
      operationId: read
      parameters: [{name: name, in: path, required: true, schema: {type: string}}]
  /plain:
    post:
      operationId: plain
      requestBody: &entry
        required: true
        content:
          application/json:
            schema: {type: object, required: [name], properties: {name: {type: string}, note: {}}}
  /keyed:
    post:
      operationId: keyed
      parameters: [{name: Idempotency-Key, in: header, schema: {type: string}}]
      requestBody: *entry
`

// Hook stands before a handler, and may call it.
type Hook func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Hooked is a loopback server whose hook can be changed while it runs.
type Hooked struct {
	*httptest.Server
	hook atomic.Pointer[Hook]
}

// Serve starts a server for the length of a test.
func Serve(t testing.TB, handler http.Handler) *Hooked {
	h := &Hooked{}
	h.Set(nil)
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*h.hook.Load())(w, r, handler) }))
	t.Cleanup(h.Close)
	return h
}

// Set replaces the hook. nil removes it.
func (h *Hooked) Set(hook Hook) {
	if hook == nil {
		hook = func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }
	}
	h.hook.Store(&hook)
}

// Ledger counts, by name, each read and each write that took effect.
type Ledger struct {
	*Hooked

	mu            sync.Mutex
	reads, writes map[string]int
	byKey         map[string]string
}

// NewLedger starts one for the length of a test.
func NewLedger(t testing.TB) *Ledger {
	l := &Ledger{reads: map[string]int{}, writes: map[string]int{}, byKey: map[string]string{}}
	routes := http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request) (int, any){
		"GET /numbers": numbers, "GET /read/{name}": l.read, "POST /plain": l.write, "POST /keyed": l.write,
	} {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			status, body := handle(r)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body) // the client has gone
		})
	}
	l.Hooked = Serve(t, routes)
	return l
}

func numbers(r *http.Request) (int, any) {
	number := func(name string, usual int) int {
		if n, err := strconv.Atoi(r.FormValue(name)); err == nil {
			return n
		}
		return usual
	}
	count, from := number("count", 0), number("from", 0)
	page := map[string]any{"next": nil}
	data := []int{}
	for n := from; n < min(count, from+number("size", count)); n++ {
		data = append(data, n)
	}
	if page["data"] = data; from+len(data) < count {
		page["next"] = from + len(data)
	}
	return http.StatusOK, page
}

func (l *Ledger) read(r *http.Request) (int, any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reads[r.PathValue("name")]++
	return http.StatusOK, map[string]any{"name": r.PathValue("name"), "big": json.Number("12345678901234567890123"), "client_secret": "hunter2-of-the-api"}
}

func (l *Ledger) write(r *http.Request) (int, any) {
	var entry struct {
		Name string          `json:"name"`
		Note json.RawMessage `json:"note,omitempty"`
	}
	if json.NewDecoder(r.Body).Decode(&entry) != nil || entry.Name == "bad" {
		return http.StatusUnprocessableEntity, "that is a bad name"
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	key, text := r.Header.Get("Idempotency-Key"), fmt.Sprintf("%q %s", entry.Name, entry.Note)
	switch first, seen := l.byKey[key]; {
	case !seen || r.URL.Path != "/keyed" || key == "":
		l.byKey[key] = text
		l.writes[entry.Name]++
	case first != text:
		return http.StatusBadRequest, "that key was used for another request"
	}
	return http.StatusCreated, entry
}

// Reads returns how often each name was read.
func (l *Ledger) Reads() map[string]int { return l.copyOf(l.reads) }

// Writes returns how often each name was written.
func (l *Ledger) Writes() map[string]int { return l.copyOf(l.writes) }

func (l *Ledger) copyOf(counts map[string]int) map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(counts)
}
