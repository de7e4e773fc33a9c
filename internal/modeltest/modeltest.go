// Package modeltest is a scripted model on loopback. It speaks the wire formats of OpenAI
// (Chat Completions and Responses), Anthropic and Gemini, and refuses what they refuse.
package modeltest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/dialect"
	"github.com/toolgate/toolgate/internal/rawjson"
)

// Call is a call for the model to make. Its arguments are sent as they are.
type Call struct{ Name, Arguments string }

// Turn is what the model says.
type Turn struct {
	Text     string
	Calls    []Call
	CutShort bool // it ran out of tokens
}

// Result is what the model was told of a call.
type Result struct {
	Text    string
	IsError bool // in the formats that have such a flag
	Images  int
}

// Thread returns the thread of a held call, as a model would read it from the text.
func (r Result) Thread() string {
	_, rest, _ := strings.Cut(r.Text, "on thread ")
	thread, _, _ := strings.Cut(rest, ".")
	return thread
}

// Request is what the model has to go on.
type Request struct {
	Tools   map[string]rawjson.Value // each one's schema
	Strict  map[string]bool
	Texts   []string // the system prompt, and all that either side has said
	Results []Result // of the last turn that had calls
}

// Step makes the model's next turn.
type Step func(Request) Turn

// Say is a step that answers with text.
func Say(text string) Step { return func(Request) Turn { return Turn{Text: text} } }

// Do is a step that makes calls, given as pairs of a name and arguments.
func Do(pairs ...string) Step {
	return func(Request) (turn Turn) {
		for pair := range slices.Chunk(pairs, 2) {
			turn.Calls = append(turn.Calls, Call{pair[0], pair[1]})
		}
		return turn
	}
}

// Server is the model. Give an SDK its URL as the base URL, and any key.
type Server struct {
	URL string

	mu       sync.Mutex
	steps    []Step
	requests []Request
	made     map[string]Call // by id
}

// New starts a model that takes one step for each request.
func New(t testing.TB, steps ...Step) *Server {
	s := &Server{steps: steps, made: map[string]Call{}}
	routes := http.NewServeMux()
	routes.Handle("POST /chat/completions", s.handler(wire{dialect.OpenAI, readChat, writeChat}))
	routes.Handle("POST /responses", s.handler(wire{dialect.OpenAIResponses, readResponses, writeResponses}))
	routes.Handle("POST /v1/messages", s.handler(wire{dialect.Anthropic, readAnthropic, writeAnthropic}))
	routes.Handle("POST /{version}/models/", s.handler(wire{dialect.Gemini, readGemini, writeGemini}))
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Then adds steps.
func (s *Server) Then(steps ...Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps = append(s.steps, steps...)
}

// Requests returns those that were accepted.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Last returns the latest request that was accepted.
func (s *Server) Last() Request {
	requests := s.Requests()
	return requests[len(requests)-1]
}

// wire is one format.
type wire struct {
	format dialect.Format
	read   func(body rawjson.Value, h *history) (tools []rawjson.Value)
	write  func(turn Turn, ids []string) object
}

type object = map[string]any

func (s *Server) handler(w wire) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		reply, err := s.answer(w, r)
		if err != nil {
			out.WriteHeader(http.StatusBadRequest)
			reply = object{"error": object{"code": http.StatusBadRequest, "type": "invalid_request_error", "message": err.Error()}}
		}
		_ = json.NewEncoder(out).Encode(reply) // the client has gone
	}
}

func (s *Server) answer(w wire, r *http.Request) (object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Header.Get("Authorization")+r.Header.Get("X-Api-Key")+r.Header.Get("X-Goog-Api-Key") == "" {
		return nil, errors.New("there is no API key")
	}
	data, _ := io.ReadAll(r.Body) // a short body is no JSON
	body, err := rawjson.Parse(data)
	if err != nil {
		return nil, err
	}
	h := &history{made: s.made, Request: Request{Tools: map[string]rawjson.Value{}, Strict: map[string]bool{}}}
	tools := w.read(body, h)
	h.settle()
	h.demand(len(tools) <= map[bool]int{false: 128, true: 512}[w.format == dialect.Gemini], "too many tools: %d", len(tools))
	h.demand(body.Get("tools").Raw() != "[]", "tools: the array is empty")
	for _, tool := range tools {
		d, err := CheckDefinition(w.format, tool)
		h.demand(err == nil, "%v", err)
		h.demand(!h.Tools[d.Name].Exists(), "two tools are named %s", d.Name)
		h.Tools[d.Name], h.Strict[d.Name] = d.Schema, d.Strict
	}
	if h.demand(len(s.steps) > 0, "the script has ended"); h.err != nil {
		return nil, h.err
	}
	turn := s.steps[0](h.Request)
	s.steps, s.requests = s.steps[1:], append(s.requests, h.Request)
	var ids []string
	for _, call := range turn.Calls {
		if h.Strict[call.Name] && !turn.CutShort {
			if err := Fits(h.Tools[call.Name], call.Arguments); err != nil {
				return nil, fmt.Errorf("a strict model could not have called %s so: %w", call.Name, err)
			}
		}
		id := fmt.Sprintf("call_%d", len(s.made)+1)
		ids, s.made[id] = append(ids, id), call
	}
	return w.write(turn, ids), nil
}

// verdict keeps the first rule that was broken.
type verdict struct{ err error }

func (v *verdict) demand(met bool, format string, args ...any) {
	if !met && v.err == nil {
		v.err = fmt.Errorf(format, args...)
	}
}

// history follows a conversation.
type history struct {
	Request
	verdict
	made map[string]Call
	owed []string // the calls that have no result yet
}

// settle marks a point by which every call must have its result.
func (h *history) settle() {
	h.demand(len(h.owed) == 0, "the calls %v have no results right after them", h.owed)
}

func (h *history) said(content rawjson.Value) {
	if text := resultOf(content).Text; text != "" {
		h.Texts = append(h.Texts, text)
	}
}

func (h *history) called(id, name string) {
	if len(h.owed) == 0 {
		h.Results = nil
	}
	h.demand(h.made[id].Name == name, "the model never made a call %q to %s", id, name)
	h.owed = append(h.owed, id)
}

func (h *history) answered(id string, result Result) {
	h.demand(slices.Contains(h.owed, id), "the result for %q answers no open call", id)
	h.owed, h.Results = slices.DeleteFunc(h.owed, func(owed string) bool { return owed == id }), append(h.Results, result)
}

// resultOf reads content that is a string or a list of parts.
func resultOf(content rawjson.Value) Result {
	result := Result{Text: content.Text()}
	for part := range content.Items() {
		if result.Text += part.Get("text").Text(); part.Get("image_url").Or(part.Get("source")).Exists() {
			result.Images++
		}
	}
	return result
}

// signature stands for the model's reasoning before the calls that begin with id.
func signature(id string) string { return "reasoning before " + id }
