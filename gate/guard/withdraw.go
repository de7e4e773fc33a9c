package guard

import (
	"context"
	"fmt"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/caller"
	"github.com/toolgate/toolgate/internal/ledger"
)

// Withdraw ends a held call for good: it is never sent, whatever a reviewer decides later.
// It returns what Resume will from now on: an error that wraps [toolgate.ErrRefused], or the call's
// own answer if it had already left.
func (g *Guard) Withdraw(ctx context.Context, tools *toolgate.Set, thread string) (*toolgate.Result, error) {
	if !g.enter() {
		return nil, &toolgate.Error{Outcome: toolgate.Unknown, Err: errClosed}
	}
	defer g.leave()
	ctx = caller.Detach(ctx) // one that was asked for must not be lost with its caller
	r, tool, err := g.find(ctx, tools, thread)
	if err != nil {
		return nil, err
	}
	call := r.Call
	turn, cancel := context.WithTimeout(ctx, longestTurn)
	defer cancel()
	if r, err = g.acquire(turn, r.ID); r == nil {
		return nil, inFlight(call, err)
	}
	if r.Answer == nil && !r.Leaving {
		if err := g.withdraw(turn, r); err != nil {
			return nil, &toolgate.Error{Tool: call.Tool, Outcome: toolgate.Unknown, Err: fmt.Errorf("it is still held: %w", err)}
		}
	}
	result, err := g.see(ctx, r, tool.Send, 0) // it has ended or left, so nothing is sent
	return tool.Recall(call, result), err
}

func (g *Guard) withdraw(ctx context.Context, r *ledger.Record) error {
	defer g.hold(ctx, r)()
	r.Fingerprint = g.fingerprint(r)
	r.End(ledger.AnswerOf(nil, notSent(r.Call, ledger.Refusal("it was withdrawn, and will not run even if it is approved. Do not repeat the call."))))
	if err := g.save(ctx, r); err != nil {
		return err
	}
	notice := gate.Event{Type: "call.withdrawn", Summary: "The agent withdrew the call on thread " + r.Thread + ". Approving it sends nothing."}
	if err := g.options.Gate.LogEvent(ctx, r.Task, notice); err != nil {
		g.options.Logger.Warn("the gate was not told of a withdrawal", "tool", r.Call.Tool, "reason", err.Error())
	}
	return nil
}
