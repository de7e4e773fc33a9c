package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/caller"
	"github.com/toolgate/toolgate/internal/ledger"
)

// longestTurn is how long a caller waits for a call that is in flight elsewhere.
const longestTurn = 45 * time.Second

// see takes a call as far as it can go, waiting for a person as long as it may, and
// returns what its caller should be told.
func (g *Guard) see(ctx context.Context, r *ledger.Record, send toolgate.Handler, patience time.Duration) (*toolgate.Result, error) {
	start, call := time.Now(), r.Call
	waiting, cancel := context.WithCancel(caller.Context(ctx))
	defer cancel()
	defer context.AfterFunc(g.life, cancel)()
	for {
		if r.Holder == "" && r.Answer == nil {
			turn, cancel := context.WithTimeout(waiting, longestTurn)
			next, err := g.acquire(turn, r.ID)
			if cancel(); next == nil {
				return nil, inFlight(call, err)
			}
			r = next
		}
		result, err := g.advance(ctx, r, send)
		held, isHeld := errors.AsType[*toolgate.Held](err)
		if isHeld && held.Status == toolgate.PendingReview && g.awaitPerson(waiting, r, patience-time.Since(start)) {
			continue
		}
		switch {
		case r.Answer == nil || caller.Context(ctx).Err() != nil: // the answer is still owed
		case time.Since(start) < g.clientPatience || !caller.Relayed(ctx):
			g.reported(ctx, r, 0)
		default:
			g.reported(ctx, r, caller.RetryWindow)
		}
		return result, err
	}
}

func inFlight(call *toolgate.Call, cause error) error {
	if cause == nil {
		cause = errors.New("it is still in flight; make the same call again to get its answer")
	}
	return &toolgate.Error{Tool: call.Tool, Outcome: toolgate.Unknown, Err: cause}
}

// awaitPerson holds no lease, so whoever first learns of an approval can act on it.
func (g *Guard) awaitPerson(ctx context.Context, r *ledger.Record, patience time.Duration) (answered bool) {
	if patience <= 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := g.options.Gate.PollDecision(ctx, gate.Query{ThreadID: r.Thread})
	return err == nil
}

// advance moves a call on without waiting for anyone. It must have ended, or r must
// have its lease, which is let go of.
func (g *Guard) advance(ctx context.Context, r *ledger.Record, send toolgate.Handler) (*toolgate.Result, error) {
	if r.Answer != nil {
		return r.Answer.Give(r.Call.Tool)
	}
	defer g.hold(ctx, r)()
	if r.Call.Effect != toolgate.Read || r.Thread != "" {
		ctx = caller.Detach(ctx) // permission that has been taken is used, and a write that has left finishes
	}
	result, final, err := g.pass(ctx, r, send)
	if final {
		r.Fingerprint = g.fingerprint(r)
		r.End(ledger.AnswerOf(result, err))
	}
	if saveErr := g.save(ctx, r); saveErr != nil && !final {
		return nil, notSent(r.Call, fmt.Errorf("it could not be stored: %w", saveErr))
	} else if saveErr != nil {
		g.options.Logger.Error("a call's answer could not be stored", "tool", r.Call.Tool, "reason", saveErr.Error())
	}
	return result, err
}

// pass asks the gate and, if that lets it, sends the call. final reports that there is no more to do.
func (g *Guard) pass(ctx context.Context, r *ledger.Record, send toolgate.Handler) (result *toolgate.Result, final bool, err error) {
	unknown := &toolgate.Error{Tool: r.Call.Tool, Outcome: toolgate.Unknown, Err: ledger.ErrInterrupted}
	if r.Leaving {
		r.Leaving = false // this is not the sender's own answer
		return nil, true, unknown
	}
	leave := func(ctx context.Context, _ json.RawMessage) (*toolgate.Result, error) {
		r.Leaving = true
		if err := g.save(ctx, r); err != nil {
			r.Leaving = false
			return nil, notSent(r.Call, fmt.Errorf("it could not be stored: %w", err))
		}
		return send(g.permit(ctx, r.Call, r.Thread), r.Call)
	}
	if r.Unasked && r.Thread == "" && !g.options.Ask(r.Call) { // what is stored cannot grant permission
		result, err = leave(ctx, nil)
		return result, true, err
	}
	gated, err := g.ask(ctx, r, leave, false)
	switch {
	case gated.Executed:
		return gated.Result, true, err
	case errors.Is(err, gate.ErrMismatch) && r.Revised != nil:
		r.Revision, r.Revised = *r.Revised, nil
		return g.pass(ctx, r, send)
	case errors.Is(err, gate.ErrAlreadyUsed):
		return nil, true, unknown
	}
	final, err = g.explain(r, gated, err)
	return nil, final, err
}

type sender func(context.Context, json.RawMessage) (*toolgate.Result, error)

// ask calls leave if the gate lets it, and notes the call's thread.
func (g *Guard) ask(ctx context.Context, r *ledger.Record, leave sender, reclaim bool) (gate.Gated[*toolgate.Result], error) {
	gated, err := gate.Run(ctx, g.options.Gate, r.Task, requestOf(&r.Revision, r.ID), leave, gate.RunOptions{ThreadID: r.Thread, NoWait: true, Reclaim: reclaim})
	if gated.ReportErr != nil {
		g.options.Logger.Warn("the gate was not told a call's outcome", "tool", r.Call.Tool, "reason", gated.ReportErr.Error())
	}
	if gated.Decision != nil && r.Thread == "" {
		r.Thread = gated.Decision.ThreadID
	}
	return gated, err
}

// explain says why the gate did not let a call through, and whether that is for good.
func (g *Guard) explain(r *ledger.Record, gated gate.Gated[*toolgate.Result], err error) (final bool, _ error) {
	switch refused, _ := errors.AsType[*gate.Error](err); {
	case errors.Is(err, gate.ErrMismatch), refused != nil && refused.Code == gate.NoSuchThread, r.Thread == "" && neverTaken(err):
		return true, notSent(r.Call, ledger.Refusal(strings.TrimSuffix(err.Error(), ".")+". Do not repeat the call."))
	case err != nil && r.Thread != "":
		return false, notSent(r.Call, fmt.Errorf("%w: %w; the call is still held, so resume thread %s later", ErrGateUnavailable, err, r.Thread))
	case err != nil: // the gate may answer later, and the same request then gets the same answer
		return false, notSent(r.Call, fmt.Errorf("%w: %w", ErrGateUnavailable, err))
	case r.Thread != "" && (gated.Decision.Status == gate.ChangesRequested || !gated.Decision.Status.Answered()):
		return false, notSent(r.Call, g.held(r.Thread, gated.Decision))
	}
	return true, notSent(r.Call, ledger.Refusal(gated.Refusal))
}

// neverTaken reports whether the fault is in the request, so that asking again cannot help.
func neverTaken(err error) bool {
	if refused, ok := errors.AsType[*gate.Error](err); ok {
		return slices.Contains([]int{http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, refused.Status)
	}
	return errors.Is(err, gate.ErrTooLarge) || errors.Is(err, toolgate.ErrInvalidArguments)
}

// ErrGateUnavailable is the cause of a call that did not run because the gate gave no usable answer.
var ErrGateUnavailable = errors.New("the gate could not be asked")

func (g *Guard) held(thread string, decision *gate.Decision) *toolgate.Held {
	said := ""
	if decision.Message != "" {
		said = fmt.Sprintf("The reason given: %q", decision.Message)
	}
	if decision.Status == gate.ChangesRequested {
		return &toolgate.Held{Status: toolgate.ChangesRequested, ThreadID: thread, Message: sentences(
			"a reviewer asked for changes.", said, "Revise it by resuming thread "+thread+" with new arguments, or stop.")}
	}
	how := ""
	if g.options.HowToReview != nil {
		how = g.options.HowToReview(thread)
	}
	return &toolgate.Held{Status: toolgate.PendingReview, ThreadID: thread, Message: sentences(
		"it has not run, and waits for a person on thread "+thread+".", said, how)}
}

func sentences(all ...string) string {
	return strings.Join(strings.Fields(strings.Join(all, " ")), " ")
}
