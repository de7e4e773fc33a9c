package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/ledger"
)

// keyLifetime is how long an API can be trusted to remember an idempotency key. Most promise a day.
const keyLifetime = 23 * time.Hour

// passing adds ErrTryLater to an error, and nothing to its text.
type passing struct{ error }

func (p passing) Unwrap() []error { return []error{p.error, ledger.ErrTryLater} }

type door = ledger.Door

// steps implements [ledger.Steps].
type steps struct{ *Guard }

func (g steps) Approvals(ctx context.Context) iter.Seq[string] { return g.approvals(ctx) }

func (g steps) Send(ctx context.Context, tool *toolgate.Tool, call *toolgate.Call, step ledger.Step) (*toolgate.Result, error) {
	s := &stepping{Guard: g.Guard, Step: step, tool: tool, call: call}
	if call.Effect == toolgate.Read && step.Once == "" && !s.asks(call) {
		reply, err := tool.Send(g.permit(ctx, call, ""), call)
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
	if w := r.Waiting(); w != nil {
		return nil, w
	}
	if r.Key != step.Key {
		return markRepeat(r.Answer.Give(call.Tool))
	}
	return r.Answer.Give(call.Tool)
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

// stepping is one call to steps.Send.
type stepping struct {
	*Guard
	ledger.Step
	tool *toolgate.Tool
	call *toolgate.Call
}

func (s *stepping) asks(call *toolgate.Call) bool { return !s.Unasked || s.options.Insist(call) }

func (s *stepping) fresh() *ledger.Entry {
	r := &ledger.Entry{Key: s.Key, Run: s.Run, Record: s.recordOf(s.tool, s.call, s.asks(s.call))}
	r.Task, r.Busy = s.Run, s.Owner
	r.Labels.WorkflowName, r.Labels.TaskLabel = s.Workflow, s.Label
	return r
}

// advance leaves r with an answer or a thread, or else returns an error.
func (s *stepping) advance(ctx context.Context, r *ledger.Entry) error {
	if r.Leaving && (r.Call.IdempotencyKey == "" || time.Since(time.UnixMilli(r.Since)) > keyLifetime) {
		return s.giveUp(ctx, r)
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
		return r.Answer.Give(r.Call.Tool)
	}
	gated, err := s.ask(ctx, &r.Record, leave, true)
	if gated.Executed {
		return stopped
	}
	return s.stay(ctx, r, gated, err)
}

// stay deals with a call that the gate did not let through.
func (s *stepping) stay(ctx context.Context, r *ledger.Entry, gated gate.Gated[*toolgate.Result], err error) error {
	decision := gated.Decision
	used := errors.Is(err, gate.ErrAlreadyUsed)
	switch {
	case used && decision.Outcome == "" && decision.Target != nil: // a process that has lost the run spent its token just now
		return s.pause(ctx, r, notSent(r.Call, err))
	case used && decision.Outcome == toolgate.Succeeded && r.Call.Effect != toolgate.Read: // the store is older than the gate's
		return s.giveUp(ctx, r)
	case used, err == nil && decision.Status == gate.Approved && decision.TokenGone == gate.Expired:
		return s.startOver(ctx, r)
	case err == nil && decision.Status == gate.ChangesRequested:
		gated.Refusal = fmt.Sprintf("a reviewer asked for changes: %q. A run cannot revise a call; change the plan or its input, and start another run", decision.Message)
		return s.finish(ctx, r, ledger.AnswerOf(nil, notSent(r.Call, ledger.Refusal(gated.Refusal))))
	}
	final, why := s.explain(&r.Record, gated, err)
	switch {
	case !final && err != nil:
		return s.pause(ctx, r, notSent(r.Call, fmt.Errorf("%w: %w", ErrGateUnavailable, err)))
	case r.Leaving:
		return s.giveUp(ctx, r)
	case final:
		return s.finish(ctx, r, ledger.AnswerOf(nil, why))
	}
	return s.release(ctx, r)
}

// startOver asks anew for a call whose permission has lapsed, or whose request would now be built differently.
func (s *stepping) startOver(ctx context.Context, r *ledger.Entry) error {
	if r.Leaving {
		return s.giveUp(ctx, r)
	}
	*r = *s.fresh()
	if err := s.put(ctx, r); err != nil {
		return err
	}
	return s.advance(ctx, r)
}

// send stores that the call is leaving, sends it, and stores its answer.
func (s *stepping) send(ctx context.Context, r *ledger.Entry) error {
	again := r.Leaving
	if again && r.Busy != "" {
		r.Silent = append(r.Silent, r.Busy)
	}
	if r.Call.Effect != toolgate.Read {
		if !again {
			r.Since = time.Now().UnixMilli()
		}
		r.Leaving, r.Sends, r.Busy = true, r.Sends+1, s.Owner
		if err := s.put(ctx, r); errors.Is(err, ledger.ErrTryLater) && !again { // it may have been committed all the same
			return s.retract(ctx, r, err)
		} else if err != nil {
			return err
		}
	}
	reply, err := s.tool.Send(s.permit(ctx, r.Call, r.Thread), r.Call)
	r.Busy = ""
	failure, _ := errors.AsType[*toolgate.Error](err)
	stillRunning := again && failure != nil && failure.Reply != nil && failure.Reply.Status == http.StatusConflict
	switch {
	case err == nil:
		r.End(&ledger.Answer{Outcome: toolgate.Succeeded, Reply: &ledger.Reply{Body: s.Keep(r.Call, reply)}})
	case passes(r.Call, err) && r.Leaving && !again:
		return s.retract(ctx, r, err)
	case passes(r.Call, err) || stillRunning:
		return s.pause(ctx, r, err)
	case again: // a later refusal does not prove that the earlier attempt did nothing
		r.End(&ledger.Answer{Outcome: toolgate.Unknown, Cause: fmt.Sprintf("%v, and then %v", ledger.ErrInterrupted, err)})
	default:
		r.End(ledger.AnswerOf(nil, err))
		r.Answer.Reply = nil
	}
	return s.putAnswer(ctx, r)
}

func (s *stepping) giveUp(ctx context.Context, r *ledger.Entry) error {
	return s.finish(ctx, r, &ledger.Answer{Outcome: toolgate.Unknown, Cause: ledger.ErrInterrupted.Error()})
}

func (s *stepping) finish(ctx context.Context, r *ledger.Entry, a *ledger.Answer) error {
	r.End(a)
	return s.release(ctx, r)
}

// release stores that this owner is no longer at work on the call. A sender that
// has not answered stays on record, since it may yet send it.
func (s *stepping) release(ctx context.Context, r *ledger.Entry) error {
	if !r.Leaving {
		r.Busy = ""
	}
	return s.put(ctx, r)
}

func (s *stepping) pause(ctx context.Context, r *ledger.Entry, cause error) error {
	if err := s.release(ctx, r); err != nil {
		return err
	}
	return passing{cause}
}
