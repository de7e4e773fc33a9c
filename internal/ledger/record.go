// Package ledger is the stored form of guarded calls, and what packages guard and
// workflow share about the calls of runs.
package ledger

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/upload"
)

// Version is that of a Record's format.
const Version = 1

// Record is a call on its way through the gate, as it is stored.
type Record struct {
	Version int    `json:"version"` // of this format
	ID      string `json:"id"`
	Task    string `json:"task"`
	Unasked bool   `json:"unasked,omitempty"` // the gate has no say in it

	Revision

	// Revised is a revision that the gate may or may not have taken.
	Revised *Revision `json:"revised,omitempty"`

	Thread string `json:"thread,omitempty"`

	// Leaving is stored before the call is sent. If no answer follows, nobody knows what happened.
	Leaving bool    `json:"leaving,omitempty"`
	Answer  *Answer `json:"answer,omitempty"`

	// For a step of a run: when it first left, how often it has, and the owner of the
	// run while that one is at work on it, or has begun to send it and stored no answer.
	Since int64  `json:"since,omitempty"`
	Sends int    `json:"sends,omitempty"`
	Busy  string `json:"busy,omitempty"`

	// Silent are the earlier senders that stored no answer, any of which may yet send it.
	Silent []string `json:"silent,omitempty"`

	// Fingerprint stands for the arguments once the call has ended.
	Fingerprint []byte `json:"fingerprint,omitempty"`

	Stored bool   `json:"-"`
	Holder string `json:"-"` // set while this copy has the lease
}

// End drops the arguments, which may hold files and secrets, and are needed no more.
func (r *Record) End(a *Answer) {
	r.Answer, r.Revised, r.Call = a, nil, &toolgate.Call{
		Tool: r.Call.Tool, Account: r.Call.Account, BaseURL: r.Call.BaseURL, Effect: r.Call.Effect,
		Select: r.Call.Select, SelectArgument: r.Call.SelectArgument,
	}
}

// Answer is how a call ended. Its reply is masked, since it outlives the caller's need of any secret.
type Answer struct {
	Outcome toolgate.Outcome `json:"outcome"`
	Cause   string           `json:"cause,omitempty"`
	Refused bool             `json:"refused,omitempty"`
	Reply   *Reply           `json:"reply,omitempty"`
}

// Reply is what is kept of a result.
type Reply struct {
	Status      int                   `json:"status"`
	ContentType string                `json:"content_type"`
	Body        json.RawMessage       `json:"body,omitempty"`
	Bytes       []byte                `json:"bytes,omitempty"`
	Attachments []toolgate.Attachment `json:"attachments,omitempty"`
	Structured  bool                  `json:"structured,omitempty"`
	IsError     bool                  `json:"is_error,omitempty"`
}

// AnswerOf masks the reply.
func AnswerOf(result *toolgate.Result, err error) *Answer {
	a := &Answer{Outcome: toolgate.OutcomeOf(err), Refused: errors.Is(err, toolgate.ErrRefused)}
	if failure, ok := errors.AsType[*toolgate.Error](err); ok {
		a.Cause, result = fmt.Sprint(failure.Err), failure.Reply
	} else if err != nil {
		a.Cause = err.Error()
	}
	if result != nil {
		m := result.Masked()
		a.Reply = &Reply{m.Status, m.ContentType, m.Body, m.Bytes, m.Attachments, m.Structured, m.IsError}
	}
	return a
}

// Give returns the answer as a call would.
func (a *Answer) Give(tool string) (result *toolgate.Result, err error) {
	if r := a.Reply; r != nil {
		result = &toolgate.Result{Status: r.Status, ContentType: r.ContentType, Body: r.Body, Bytes: r.Bytes, Attachments: r.Attachments, Structured: r.Structured, IsError: r.IsError}
	}
	if a.Outcome == toolgate.Succeeded {
		return result, nil
	}
	cause := errors.New(a.Cause)
	if a.Refused {
		cause = Refusal(a.Cause)
	}
	return nil, &toolgate.Error{Tool: tool, Outcome: a.Outcome, Reply: result, Err: cause}
}

// Refusal is the gate's reason, in words for a model.
type Refusal string

func (r Refusal) Error() string { return string(r) }
func (Refusal) Unwrap() error   { return toolgate.ErrRefused }

// Decode reads a stored record.
func (r *Record) Decode(state []byte) error {
	if err := json.Unmarshal(state, r); err != nil {
		return fmt.Errorf("a stored call cannot be read: %w", err)
	}
	if r.Version != Version || r.Call == nil {
		return fmt.Errorf("a stored call has format version %d, and this toolgate reads version %d", r.Version, Version)
	}
	r.Stored = true
	return nil
}

// Revision is one state of a call, with the words that describe it to a reviewer.
type Revision struct {
	Call     *toolgate.Call `json:"call"`
	Identity string         `json:"identity,omitempty"`
	Labels   gate.Labels    `json:"labels"`

	// WholeBody names the argument, if any, that is all of the request's body.
	WholeBody string `json:"whole_body,omitempty"`

	// Encoded is where the tool's schema has a file that goes out inside JSON.
	Encoded []upload.Place `json:"encoded,omitempty"`
}
