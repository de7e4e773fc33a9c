package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
)

// This file and ledger.go are for package workflow.

// keyLifetime is how long an API can be trusted to remember an idempotency key. Most promise a day.
const keyLifetime = 23 * time.Hour

// Step places a call in a run. Such a call is known by its key and not by its arguments,
// its record lasts as long as the run, and nobody but the run's owner can send it.
type Step struct {
	Run, Owner string
	Key        string // unique in the store
	Once       string // see the plan's once
	Unasked    bool   // see Options.Insist

	Workflow, Label string // for a reviewer

	// Keep turns a successful reply into the body that is stored and returned.
	Keep func(sent *toolgate.Call, reply *toolgate.Result) json.RawMessage
}

var (
	// ErrNotOwner is the cause of a step that stopped because its run has ended or changed hands.
	ErrNotOwner = errors.New("the run has ended, or another process has taken it over")

	// ErrTryLater is the cause of a step that met a passing fault, and is safe to send again.
	ErrTryLater = errors.New("it can be tried again")
)

// Waiting is a step that cannot go on until a person, or another run, has done something.
type Waiting struct {
	Key, Run string // of the call that it waits on, which is another's if they share a once
	Thread   string // if that call is held
	Unknown  bool   // nobody knows whether that call took effect
	Cause    string
}

func (w *Waiting) Error() string { return w.Cause }

// passing adds ErrTryLater to an error, and nothing to its text.
type passing struct{ error }

func (p passing) Unwrap() []error { return []error{p.error, ErrTryLater} }

// SendStep takes a step as far as it can go without waiting for a person, and may be
// repeated after any crash: the first call given for the step is the one that is sent.
// An error that is no [*Waiting], [ErrNotOwner] or [ErrTryLater] is a definite failure.
func (g *Guard) SendStep(ctx context.Context, tool *toolgate.Tool, call *toolgate.Call, step Step) (*toolgate.Result, error) {
	s := &stepping{Guard: g, Step: step, tool: tool, call: call}
	if call.Effect == toolgate.Read && step.Once == "" && !s.asks(call) {
		reply, err := tool.Send(g.permit(ctx, call), call)
		switch {
		case err == nil:
			return &toolgate.Result{Body: step.Keep(call, reply)}, nil
		case passes(call, err):
			return nil, passing{err}
		}
		return nil, err
	}
	if !g.enter() {
		return nil, passing{notSent(call, errClosed)}
	}
	defer g.leave()
	r, err := s.begin(ctx)
	if err == nil && r.Answer == nil {
		err = s.advance(context.WithoutCancel(ctx), r)
	}
	if err != nil {
		return nil, err
	}
	if w := r.waiting(); w != nil {
		return nil, w
	}
	if r.key != step.Key {
		return markRepeat(r.Answer.give(call.Tool))
	}
	return r.Answer.give(call.Tool)
}

// passes reports whether a call's failure says nothing about its next attempt.
func passes(call *toolgate.Call, err error) bool {
	failure, ok := errors.AsType[*toolgate.Error](err)
	switch {
	case !ok:
		return false
	case failure.Outcome == toolgate.NotSent:
		return errors.Is(err, toolgate.ErrUnreachable) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	case failure.Reply == nil:
		return call.Effect == toolgate.Read && call.Method != "" // a function's error is its answer
	}
	status := failure.Reply.Status
	return failure.Outcome == toolgate.Failed && (status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status > http.StatusNotImplemented)
}

// stepping is one call to SendStep.
type stepping struct {
	*Guard
	Step
	tool *toolgate.Tool
	call *toolgate.Call
}

func (s *stepping) asks(call *toolgate.Call) bool { return !s.Unasked || s.options.Insist(call) }

func (s *stepping) fresh() *entry {
	r := &entry{key: s.Key, run: s.Run, record: s.recordOf(s.tool, s.call, s.asks(s.call))}
	r.Task, r.Busy = s.Run, s.Owner
	r.Labels.WorkflowName, r.Labels.TaskLabel = s.Workflow, s.Label
	return r
}

// advance leaves r with an answer or a thread, or else returns an error.
func (s *stepping) advance(ctx context.Context, r *entry) error {
	if r.Leaving && (r.Call.IdempotencyKey == "" || time.Since(time.UnixMilli(r.Since)) > keyLifetime) {
		return s.giveUp(ctx, r, errInterrupted)
	}
	if r.Call != s.call && s.tool.Verify(ctx, r.Call) != nil {
		return s.startOver(ctx, r)
	}
	if r.Unasked && r.Thread == "" && !s.asks(r.Call) {
		return s.send(ctx, r)
	}
	var stopped error
	leave := func(ctx context.Context, _ json.RawMessage) (*toolgate.Result, error) {
		stopped = s.send(ctx, r)
		if r.Answer == nil || stopped != nil { // the permission stays open, for the next attempt to reclaim
			return nil, &toolgate.Error{Outcome: toolgate.Unknown}
		}
		return r.Answer.give(r.Call.Tool)
	}
	gated, err := s.ask(ctx, &r.record, leave, true)
	if gated.Executed {
		return stopped
	}
	return s.stay(ctx, r, gated, err)
}

// stay deals with a call that the gate did not let through.
func (s *stepping) stay(ctx context.Context, r *entry, gated gate.Gated[*toolgate.Result], err error) error {
	decision := gated.Decision
	used := errors.Is(err, gate.ErrAlreadyUsed)
	switch {
	case used && decision.Outcome == "" && decision.Target != nil: // a process that has lost the run spent its token just now
		return s.pause(ctx, r, notSent(r.Call, err))
	case used && decision.Outcome == toolgate.Succeeded && r.Call.Effect != toolgate.Read: // the store is older than the gate's
		return s.giveUp(ctx, r, errInterrupted)
	case used, err == nil && decision.Status == gate.Approved && decision.TokenGone == gate.Expired:
		return s.startOver(ctx, r)
	case err == nil && decision.Status == gate.ChangesRequested:
		gated.Refusal = fmt.Sprintf("a reviewer asked for changes: %q. A run cannot revise a call; change the plan or its input, and start another run", decision.Message)
		return s.finish(ctx, r, answerOf(nil, notSent(r.Call, refusal(gated.Refusal))))
	}
	final, why := s.explain(&r.record, gated, err)
	switch {
	case !final && err != nil:
		return s.pause(ctx, r, notSent(r.Call, fmt.Errorf("%w: %w", ErrGateUnavailable, err)))
	case r.Leaving:
		return s.giveUp(ctx, r, errInterrupted)
	case final:
		return s.finish(ctx, r, answerOf(nil, why))
	}
	r.Busy = ""
	return s.put(ctx, r)
}

// startOver asks anew for a call whose permission has lapsed, or whose request would now be built differently.
func (s *stepping) startOver(ctx context.Context, r *entry) error {
	if r.Leaving {
		return s.giveUp(ctx, r, errInterrupted)
	}
	*r = *s.fresh()
	if err := s.put(ctx, r); err != nil {
		return err
	}
	return s.advance(ctx, r)
}

// send stores that the call is leaving, sends it, and stores its answer.
func (s *stepping) send(ctx context.Context, r *entry) error {
	again, earlier := r.Leaving, ""
	if again {
		earlier = r.Busy
	}
	if r.Call.Effect != toolgate.Read {
		if !again {
			r.Since = time.Now().UnixMilli()
		}
		r.Leaving, r.Sends, r.Busy = true, r.Sends+1, s.Owner
		if err := s.put(ctx, r); err != nil {
			return err
		}
	}
	reply, err := s.tool.Send(s.permit(ctx, r.Call), r.Call)
	failure, _ := errors.AsType[*toolgate.Error](err)
	stillRunning := again && failure != nil && failure.Reply != nil && failure.Reply.Status == http.StatusConflict
	switch {
	case err == nil:
		r.end(&answer{Outcome: toolgate.Succeeded, Reply: keptReply(s.Keep(r.Call, reply))})
	case passes(r.Call, err) || stillRunning:
		r.Leaving = again
		return s.pause(ctx, r, err)
	case again: // a later refusal does not prove that the earlier attempt did nothing
		r.end(&answer{Outcome: toolgate.Unknown, Cause: fmt.Sprintf("%v, and then %v", errInterrupted, err)})
	default:
		r.end(answerOf(nil, err))
		r.Answer.Reply = nil
	}
	r.Busy = earlier
	return s.putAnswer(ctx, r)
}

func keptReply(body json.RawMessage) *reply { return &reply{Body: body} }

func (s *stepping) giveUp(ctx context.Context, r *entry, cause error) error {
	return s.finish(ctx, r, &answer{Outcome: toolgate.Unknown, Cause: cause.Error()})
}

func (s *stepping) finish(ctx context.Context, r *entry, a *answer) error {
	r.end(a)
	return s.put(ctx, r)
}

func (s *stepping) pause(ctx context.Context, r *entry, cause error) error {
	r.Busy = ""
	if err := s.put(ctx, r); err != nil {
		return err
	}
	return passing{cause}
}
