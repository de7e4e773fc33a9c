package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/internal/pause"
)

const (
	defaultPatience = 5 * time.Minute
	longPoll        = 25 * time.Second // under the idle limits of common proxies
	slowestPoll     = 10 * time.Second
)

// Query names a thread, or a task, which stands for its newest thread.
type Query struct{ ThreadID, TaskID string }

// Filter narrows a list. Its zero value lists everything.
type Filter struct {
	TaskID string
	Status Status
	Agent  string // for a Reviewer

	// Unspent keeps the approvals that can still be spent. Another gate may ignore it.
	Unspent bool

	// PageSize is how many to fetch at a time: 50 by default, and at most 200.
	PageSize int
}

// GetDecision reads a thread as it stands.
func (c *Client) GetDecision(ctx context.Context, query Query) (*Decision, error) {
	return c.read(ctx, query, 0)
}

func (c *Client) read(ctx context.Context, query Query, wait time.Duration) (*Decision, error) {
	if query == (Query{}) {
		return nil, errors.New("the query names neither a thread nor a task")
	}
	decision := &Decision{}
	path := withQuery("/api/agent/decisions", map[string]string{"thread_id": query.ThreadID, "task_id": query.TaskID})
	if err := c.transport.do(ctx, exchange{path: path, wait: wait, retries: always}, decision); err != nil {
		return nil, err
	}
	if query.ThreadID != "" && cmp.Or(decision.ThreadID, query.ThreadID) != query.ThreadID {
		return nil, fmt.Errorf("%w: it answered for thread %s", ErrMismatch, decision.ThreadID)
	}
	decision.ThreadID = cmp.Or(decision.ThreadID, query.ThreadID)
	return decision, nil
}

// PollDecision waits until a reviewer has answered, through any outage of the gate,
// for as long as ctx lasts, or 5 minutes if it has no deadline. Any error is a
// [*WaitError]. toolgate's gate answers the moment that it knows; another is asked
// every 1 to 10 seconds.
func (c *Client) PollDecision(ctx context.Context, query Query) (*Decision, error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultPatience)
		defer cancel()
	}
	for interval := time.Second; ; interval = min(interval*3/2, slowestPoll) {
		asked := time.Now()
		decision, err := c.read(ctx, query, longPoll)
		switch {
		case err == nil && decision.Status.Answered():
			return decision, nil
		case err == nil: // the task may get a newer thread, which is about another call
			query.ThreadID = decision.ThreadID
		case !transient(err):
			return nil, &WaitError{query.ThreadID, err}
		}
		if !pause.For(ctx, interval-time.Since(asked)) {
			if err != nil && !errors.Is(err, ctx.Err()) {
				return nil, &WaitError{query.ThreadID, fmt.Errorf("%w; the last try met: %w", ctx.Err(), err)}
			}
			return nil, &WaitError{query.ThreadID, ctx.Err()}
		}
	}
}

// RequestDecisionAndPoll asks, and then waits as [Client.PollDecision] does.
func (c *Client) RequestDecisionAndPoll(ctx context.Context, task string, request Request) (*Decision, error) {
	decision, err := c.RequestDecision(ctx, task, request)
	if err != nil {
		return nil, err
	}
	return c.await(ctx, decision)
}

func (c *Client) await(ctx context.Context, decision *Decision) (*Decision, error) {
	switch {
	case decision.Status.Answered():
		return decision, nil
	case decision.ThreadID == "":
		return nil, fmt.Errorf("the gate answered %q, with no thread to wait on", decision.Status)
	}
	return c.PollDecision(ctx, Query{ThreadID: decision.ThreadID})
}

// ListDecisions yields the agent's threads, newest first and without their tokens.
// An error ends the list.
func (c *Client) ListDecisions(ctx context.Context, filter Filter) iter.Seq2[*Decision, error] {
	return list[Decision](ctx, c.transport, "/api/agent/decisions/list", filter)
}

func list[T any](ctx context.Context, t transport, path string, filter Filter) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		query := map[string]string{"task_id": filter.TaskID, "status": string(filter.Status), "agent": filter.Agent}
		if filter.Unspent {
			query["unspent"] = "true"
		}
		if filter.PageSize != 0 {
			query["limit"] = strconv.Itoa(filter.PageSize)
		}
		for {
			var page struct {
				Decisions  []T    `json:"decisions"`
				NextCursor string `json:"next_cursor"`
			}
			err := t.do(ctx, exchange{path: withQuery(path, query), retries: always}, &page)
			if err == nil && (page.Decisions == nil || page.NextCursor != "" && page.NextCursor == query["cursor"]) {
				err = fmt.Errorf("%w: it has no list of decisions, or repeats its cursor", errUnreadable)
			}
			if err != nil {
				yield(nil, optional("listing", err))
				return
			}
			for i := range page.Decisions {
				if !yield(&page.Decisions[i], nil) {
					return
				}
			}
			if query["cursor"] = page.NextCursor; page.NextCursor == "" {
				return
			}
		}
	}
}

func withQuery(path string, parameters map[string]string) string {
	query := url.Values{}
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	return path + "?" + query.Encode()
}
