// Package stackonetest is an imitation of StackOne on loopback, for tests and examples.
// It follows what StackOne has published, and refuses what that says is refused.
package stackonetest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
)

// Key is the API key that the service takes.
const Key = "v1.eu1.test-key"

// Config says what the project holds, and picks among the behaviours that StackOne leaves open.
type Config struct {
	Accounts []Account // the default is [Accounts]

	Feedback     bool // every listing has stackone_submit_feedback
	PairsOnly    bool // search mode takes one account at a time
	PairLacksID  bool // a pair's names do not have the account's id
	JSONReplies  bool // MCP answers in JSON, not as an event stream
	WrapAccounts bool // accounts come as {"data": [...]}
	PageFromZero bool // the first page of accounts is 0
	ToolsPerPage int  // the default is all

	// Rank, if set, gives the action ids that a search finds.
	Rank func(query string) []string

	// Intercept sees each request first, concurrently, and reports whether it has answered.
	Intercept func(http.ResponseWriter, Request) bool
}

// Account is a linked account.
type Account struct {
	ID, Name, Provider string
	Status             string // the default is active
	Categories         []string
	EndUser            string   // makes it private
	Actions            []Action // the default is [Actions] of its provider
}

// Accounts returns two accounts of one provider, and one each of two others.
func Accounts() []Account {
	return []Account{
		{ID: "bamboo-eu", Name: "Acme Europe", Provider: "bamboohr", Categories: []string{"hris"}},
		{ID: "bamboo-us", Name: "Acme America", Provider: "bamboohr", Categories: []string{"hris"}},
		{ID: "teamtailor-1", Name: "Acme Recruiting", Provider: "teamtailor", Categories: []string{"ats"}},
		{ID: "workday-1", Name: "Acme Group", Provider: "workday", Categories: []string{"hris", "documents"}},
	}
}

// Request is what the service received.
type Request struct {
	Method, Target string
	Header         http.Header
	Body           string
	RPC            string // the JSON-RPC method, if any
}

// Call is an action that has run, through MCP or a unified API.
type Call struct {
	Account string
	Action  string // for a unified API, the method and the path
	Args    string // nested, and without what the schema lacks; for a unified API, the body
}

// Service is a running imitation.
type Service struct {
	URL string

	config Config
	server *httptest.Server

	mu       sync.Mutex
	requests []Request
	calls    []Call
}

// New starts a service that ends with the test.
func New(t testing.TB, config Config) *Service {
	s := Start(config)
	t.Cleanup(s.Close)
	return s
}

// Start starts a service, which must be closed.
func Start(config Config) *Service {
	if config.Accounts == nil {
		config.Accounts = Accounts()
	}
	s := &Service{config: config}
	private := http.NewServeMux()
	private.HandleFunc("GET /accounts", s.listAccounts)
	private.HandleFunc("/mcp", s.serveMCP)
	s.routeUnified(private)
	routes := http.NewServeMux()
	routes.Handle("GET /oas/", http.FileServerFS(documents))
	routes.Handle("/", authenticated(private))
	s.server = httptest.NewServer(s.recording(routes))
	s.URL = s.server.URL
	return s
}

// Close stops the service.
func (s *Service) Close() { s.server.Close() }

// Requests returns what has arrived so far.
func (s *Service) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Calls returns the actions that have run so far.
func (s *Service) Calls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

func (s *Service) ran(call Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, call)
}

func (s *Service) recording(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // what is cut short is refused as malformed
		r.Body = io.NopCloser(bytes.NewReader(body))
		var rpc struct{ Method string }
		_ = json.Unmarshal(body, &rpc) // most requests are no JSON-RPC
		request := Request{r.Method, r.RequestURI, r.Header, string(body), rpc.Method}
		s.mu.Lock()
		s.requests = append(s.requests, request)
		s.mu.Unlock()
		if s.config.Intercept == nil || !s.config.Intercept(w, request) {
			next.ServeHTTP(w, r)
		}
	})
}

func authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != Key || password != "" {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

type object = map[string]any

func encode(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // a test has scripted something that is no JSON
	}
	return string(encoded)
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, encode(body)) // the client may have gone
}

// Refuse answers with StackOne's error body.
func Refuse(w http.ResponseWriter, status int, message string) {
	reply(w, status, object{"statusCode": status, "message": message, "timestamp": "2026-01-01T00:00:00.000Z"})
}

func (s *Service) listAccounts(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	all := []object{}
	for _, a := range s.config.Accounts {
		if query.Has("account_ids") && !slices.Contains(query["account_ids"], a.ID) {
			continue
		}
		all = append(all, object{
			"id": a.ID, "provider": a.Provider, "status": cmp.Or(a.Status, "active"), "label": a.Name, "categories": a.Categories,
			"origin_owner_id": "acme", "origin_owner_name": "Acme", "origin_username": cmp.Or(a.EndUser, "admin"), "shared": a.EndUser == "",
			"credentials": object{"subdomain": "never-shown"}, "created_at": "2026-01-01T00:00:00.000Z", "updated_at": "2026-01-01T00:00:00.000Z",
		})
	}
	page := number(query.Get("page"))
	if !s.config.PageFromZero {
		page = max(page-1, 0)
	}
	size := cmp.Or(number(query.Get("page_size")), 25)
	if all = window(all, page*size, size); s.config.WrapAccounts {
		reply(w, http.StatusOK, object{"data": all})
	} else {
		reply(w, http.StatusOK, all)
	}
}

func number(text string) int {
	n, _ := strconv.Atoi(text) // zero stands for the default
	return max(n, 0)
}

func window[T any](all []T, from, size int) []T {
	return all[min(from, len(all)):min(from+size, len(all))]
}

// account refuses the request unless id names an account that works.
func (s *Service) account(w http.ResponseWriter, id string) (Account, bool) {
	i := slices.IndexFunc(s.config.Accounts, func(a Account) bool { return a.ID == id })
	switch {
	case id == "":
		Refuse(w, http.StatusBadRequest, "x-account-id is required")
	case i < 0:
		Refuse(w, http.StatusNotFound, "no account "+id)
	case cmp.Or(s.config.Accounts[i].Status, "active") != "active":
		Refuse(w, http.StatusPreconditionFailed, "the account "+id+" must be linked again")
	default:
		return s.config.Accounts[i], true
	}
	return Account{}, false
}
