package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/gate/server"
	"github.com/toolgate/toolgate/openapi"
	"github.com/toolgate/toolgate/sandbox"
	"github.com/toolgate/toolgate/search"
)

// office is what every agent here works with: a shop, and a gate that holds each write.
type office struct {
	shop    *toolgate.Set // in search-and-execute mode
	guard   *guard.Guard
	guarded *toolgate.Set // shop behind the guard, with resume_call

	reviewer *gate.Reviewer
	in       *bufio.Scanner
	out      io.Writer
	closers  []func() error
}

// openOffice returns an office that must be closed, even with an error.
func openOffice(ctx context.Context, in io.Reader, out io.Writer) (*office, error) {
	o := &office{in: bufio.NewScanner(in), out: out}
	folder, err := os.MkdirTemp("", "agents")
	if err != nil {
		return o, err
	}
	api, store := httptest.NewServer(sandbox.New()), filepath.Join(folder, "toolgate.db")
	o.closers = append(o.closers, func() error { api.Close(); return os.RemoveAll(folder) })
	local, err := server.Open(ctx, server.Options{Store: store})
	if err != nil {
		return o, err
	}
	o.closers = append(o.closers, local.Close)
	client, err := local.Client("support")
	if err != nil {
		return o, err
	}
	if o.reviewer, err = local.Reviewer("you"); err != nil {
		return o, err
	}
	howToReview := func(string) string { return "Call resume_call for the outcome." }
	if o.guard, err = guard.Open(ctx, guard.Options{Store: store, Gate: client, Agent: "support", HowToReview: howToReview}); err != nil {
		return o, err
	}
	o.closers = append(o.closers, o.guard.Close)
	actions, err := openapi.Parse(sandbox.Shop, toolgate.Settings{BaseURL: api.URL})
	if err != nil {
		return o, err
	}
	o.shop = search.Tools(actions)
	guarded := o.guard.Protect(o.shop)
	o.guarded, err = guarded.With(o.reviewHeld).Add(o.guard.ResumeTool(guarded))
	return o, err
}

func (o *office) close() {
	for _, closer := range slices.Backward(o.closers) {
		_ = closer() // the program is ending
	}
}

// reviewHeld stands in for a reviewer at the inbox: it asks about each call as it is held.
func (o *office) reviewHeld(next toolgate.Handler) toolgate.Handler {
	return func(ctx context.Context, call *toolgate.Call) (*toolgate.Result, error) {
		result, err := next(ctx, call)
		if held, ok := errors.AsType[*toolgate.Held](err); ok {
			return result, errors.Join(err, o.review(ctx, held.ThreadID))
		}
		return result, err
	}
}

func (o *office) review(ctx context.Context, thread string) error {
	history, err := o.reviewer.History(ctx, thread)
	if err != nil {
		return err
	}
	fmt.Fprintf(o.out, "Approve %s %+q? [y/N] ", history.ToolName, history.RequestPayload)
	review := gate.Review{Status: gate.Rejected, Revision: history.Revision}
	if o.in.Scan() && strings.EqualFold(strings.TrimSpace(o.in.Text()), "y") {
		review.Status = gate.Approved
	}
	_, err = o.reviewer.Decide(ctx, thread, review)
	return err
}
