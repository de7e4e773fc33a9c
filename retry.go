package toolgate

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/toolgate/toolgate/internal/httpsend"
	"github.com/toolgate/toolgate/internal/pause"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/words"
)

const (
	maxAttempts = 3
	firstPause  = 250 * time.Millisecond
	longestWait = 30 * time.Second // past this, the caller is better off knowing
)

// deliver is the one place where a request is sent again.
func (t *Tool) deliver(ctx context.Context, request *Request, view view) (*Result, error) {
	repeatable := t.effect == Read || request.Idempotent
	pauses := backoff.ExponentialBackOff{InitialInterval: firstPause, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: longestWait}
	var doubt error // of the first attempt whose outcome is unknown
	if ctx.Err() != nil {
		return nil, t.notSent(context.Cause(ctx))
	}
	for attempt := 1; ; attempt++ {
		attempting, stage := t.begin(ctx, "request")
		reply, err := t.action.Send(attempting, request)
		if err == nil {
			reply.view = view
		}
		v := t.judge(ctx, reply, err)
		if stage.endAttempt(ctx, v); v.outcome == Succeeded {
			return reply, nil
		}
		if v.outcome == Unknown {
			doubt = cmp.Or(doubt, v.cause)
		} else if doubt != nil { // a later refusal does not prove that an earlier attempt did nothing
			if v.outcome = Unknown; t.effect != Read {
				v.cause = fmt.Errorf("%s, and then %w", doubt.Error(), v.cause)
			}
		}
		again := v.throttled || v.transient && repeatable
		if !again || attempt == maxAttempts || !backOff(ctx, max(pauses.NextBackOff(), retryAfter(reply))) {
			if text := v.cause.Error(); view.masker.Scrub(text) != text {
				v.cause = scrubbed{view.masker.Scrub(text), v.cause}
			}
			return nil, t.failure(v.outcome, reply, v.cause)
		}
	}
}

// verdict is what one attempt came to.
type verdict struct {
	outcome   Outcome
	cause     error
	transient bool // another attempt might do better
	throttled bool // the API turned it away unread
}

func (t *Tool) judge(ctx context.Context, reply *Result, err error) verdict {
	if final, ok := err.(*Error); ok { //nolint:errorlint // only the action's own statement is final
		return verdict{outcome: final.Outcome, cause: final.Err}
	}
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return verdict{outcome: Unknown, cause: err, transient: true}
	}
	switch status := reply.Status; {
	case status == http.StatusTooManyRequests:
		return verdict{outcome: Failed, cause: refusal{reply}, throttled: true}
	case status == http.StatusRequestTimeout, status >= 500:
		transient := status == http.StatusRequestTimeout || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
		return verdict{outcome: Unknown, cause: refusal{reply}, transient: transient}
	case status == http.StatusFound, status == http.StatusSeeOther: // often the answer to a write that worked
		return verdict{outcome: Unknown, cause: refusal{reply}}
	case status >= 300, reply.IsError:
		return verdict{outcome: Failed, cause: refusal{reply}}
	}
	switch failed, err := t.reportsFailure(reply); {
	case err != nil:
		return verdict{outcome: Unknown, cause: fmt.Errorf("the reply could not be tested for failure: %w", err)}
	case failed:
		return verdict{outcome: Failed, cause: refusal{reply}}
	}
	return verdict{outcome: Succeeded}
}

func (t *Tool) reportsFailure(reply *Result) (bool, error) {
	if t.source.ErrorWhen != nil {
		return t.source.ErrorWhen(reply)
	}
	if t.effect == Read {
		return false, nil
	}
	body := rawjson.Trusted(reply.Body)
	return body.Get("ok").Raw() == "false" || body.Get("success").Raw() == "false", nil
}

// refusal is a reply as the cause of an error.
type refusal struct{ reply *Result }

func (r refusal) Error() string {
	if body := string(r.reply.Masked().Body); body != "" && body != "null" {
		return r.headline() + ": " + words.Clip(body, 500)
	}
	return r.headline()
}

func (r refusal) headline() string {
	status := r.reply.Status
	headline := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
	switch {
	case status == 0:
		return "the reply reports an error"
	case status < 300:
		return headline + ", but the reply reports an error"
	case status < 400 && status != http.StatusNotModified:
		return headline + " (the redirect was not safe to follow)"
	}
	if wait := retryAfter(r.reply); wait > 0 {
		return fmt.Sprintf("%s (try again in %v)", headline, wait.Round(time.Second))
	}
	return headline
}

func retryAfter(reply *Result) time.Duration {
	if reply == nil {
		return 0
	}
	return httpsend.RetryAfter(reply.Header)
}

// backOff waits, and reports false at once if there would be no time left after it.
func backOff(ctx context.Context, wait time.Duration) bool {
	if deadline, _ := ctx.Deadline(); wait > longestWait || wait >= time.Until(deadline) {
		return false
	}
	return pause.For(ctx, wait)
}
