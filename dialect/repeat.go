package dialect

import (
	"context"
	"errors"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/rawjson"
)

// writes are those that a turn has made. A guard takes a write that it has answered to be over,
// but a model hears no answer until its turn ends, so only the turn can tell a repeat.
type writes map[write]answer

type write struct{ tool, account, baseURL, arguments, files string }

type answer struct {
	result *toolgate.Result
	err    error
}

// sendOnce sends a call, or gives the answer to an identical one.
func (w writes) sendOnce(ctx context.Context, tool *toolgate.Tool, call *toolgate.Call) (*toolgate.Result, error) {
	key := write{call.Tool, call.Account, call.BaseURL, string(rawjson.Canonical(call.OriginalArgs)), strings.Join(call.Files, " ")}
	first, made := w[key]
	if !made {
		first.result, first.err = tool.Send(ctx, call)
		w[key] = first
		return first.result, first.err
	}
	if first.err == nil {
		again := *first.result
		again.Repeat = true
		return &again, nil
	}
	again := toolgate.Error{Outcome: toolgate.Unknown, Err: first.err}
	if failure, ok := errors.AsType[*toolgate.Error](first.err); ok {
		again = *failure
	}
	again.Repeat = true
	return nil, &again
}
