package toolgate

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/shape"
	"github.com/toolgate/toolgate/internal/words"
)

// Answer is what a model is shown of a call.
type Answer struct {
	// Text is JSON if the call succeeded. Otherwise it says so in words, since
	// some clients drop IsError.
	Text    string
	IsError bool

	// Media are the images and sounds that go with Text.
	Media []Media
}

// Media is content that a model perceives rather than reads.
type Media struct {
	Type string // such as "image/png"
	Data []byte
}

// maxMedia is what the strictest model API takes for one image.
const maxMedia = 3 << 20

// Present turns the return values of a call into what a model should see: secrets
// masked, then the model's filter applied, then trimmed to Limits.ModelResult.
func Present(ctx context.Context, result *Result, err error) Answer {
	if err != nil {
		return Answer{Text: presentFailure(err), IsError: true}
	}
	budget := cmp.Or(result.view.budget, Settings{}.WithDefaults().Limits.ModelResult)
	shown := result.Masked()
	if shown.Body == nil {
		if !shown.bytesAreText() {
			return presentBytes(shown, budget)
		}
		shown.Body = rawjson.AppendString(nil, string(shown.Bytes))
	}
	if result.view.filter != "" {
		selected, err := shown.Select(ctx, result.view.filter)
		if err != nil {
			// The call has been made, so this must not read as its failure.
			out := rawjson.AppendString([]byte(`{"note":`), "The call succeeded, but "+words.Clip(err.Error(), 300))
			out = append(out, `,"body":`...)
			return Answer{Text: string(out) + string(shown.trimmed(budget-len(out)-1)) + "}"}
		}
		return Answer{Text: string(selected.trimmed(budget))}
	}
	if result.Status != 0 && string(shown.Body) == "null" {
		return Answer{Text: fmt.Sprintf(`{"status":%d}`, result.Status)}
	}
	return Answer{Text: string(shown.trimmed(budget))}
}

func (r *Result) trimmed(budget int) []byte {
	if len(r.Body) <= budget {
		return r.Body
	}
	advice := "The call has been made: do not repeat it to see the rest, but read the data with another tool."
	if r.view.effect == Read {
		advice = fmt.Sprintf("To see other parts, ask for less, or call again with a jq filter on the reply in the argument %q, such as a path from left_out.",
			r.view.selectArgument)
	}
	return shape.Trim(r.Body, budget, advice)
}

func presentFailure(err error) string {
	const longest = 8 << 10
	failure, _ := errors.AsType[*Error](err)
	refused, answered := errors.AsType[refusal](err)
	if failure == nil || !answered {
		return words.Clip("Error: "+err.Error(), longest)
	}
	brief := *failure
	brief.Err = errors.New(refused.headline())
	text, reply := "Error: "+brief.Error(), refused.reply.Masked()
	if reply.Body == nil || string(reply.Body) == "null" {
		return text
	}
	return text + "\n" + string(shape.Trim(reply.Body, max(reply.view.budget-len(text)-1, 512), ""))
}

func presentBytes(result *Result, budget int) Answer {
	mediaType, _, _ := strings.Cut(result.ContentType, ";")
	out := fmt.Appendf(rawjson.AppendString([]byte(`{"content_type":`), words.Clip(mediaType, 200)), `,"bytes":%d`, len(result.Bytes))
	perceivable := strings.HasPrefix(mediaType, "image/") || strings.HasPrefix(mediaType, "audio/")
	switch {
	case perceivable && len(result.Bytes) <= maxMedia:
		return Answer{Text: string(out) + "}", Media: []Media{{Type: mediaType, Data: result.Bytes}}}
	case len(out)+base64.StdEncoding.EncodedLen(len(result.Bytes))+len(`,"base64":""}`) <= budget:
		return Answer{Text: string(base64.StdEncoding.AppendEncode(append(out, `,"base64":"`...), result.Bytes)) + `"}`}
	}
	return Answer{Text: string(out) + `,"truncated":"The call succeeded, but its content is too large to show."}`}
}
