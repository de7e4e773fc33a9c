package toolgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/internal/rawjson"
)

// Transformer derives several of a tool's arguments from one that the model gives
// in their place. Make one with [Transform].
type Transformer struct {
	source  string
	schema  json.RawMessage
	derived []string
	tools   Globs
	derive  func(context.Context, rawjson.Value) (json.RawMessage, error)
	err     error
}

// Transform returns a transformer that offers the argument source, with the
// schema of In, in place of the arguments that the JSON fields of the struct Out
// name. It applies to each tool that has them all. derive runs concurrently, when
// a call is prepared; if it fails, nothing is sent.
func Transform[In, Out any](source, description string, derive func(context.Context, In) (Out, error)) Transformer {
	t := Transformer{source: source}
	in, inErr := schemaOf[In]()
	out, outErr := schemaOf[Out]()
	if t.err = errors.Join(inErr, outErr); t.err != nil {
		return t
	}
	in.Description, t.derived = description, slices.Sorted(maps.Keys(out.Properties))
	t.schema, t.err = json.Marshal(in)
	t.derive = func(ctx context.Context, value rawjson.Value) (json.RawMessage, error) {
		return callTyped(ctx, []byte(value.Raw()), derive)
	}
	return t
}

// For returns the transformer limited to the tools that the globs select.
func (t Transformer) For(globs ...string) Transformer {
	t.tools = slices.Clone(globs)
	return t
}

func (t Transformer) check() error {
	err := errors.Join(t.err, t.tools.Check())
	if err == nil && (t.source == "" || len(t.derived) == 0) {
		err = errors.New("it needs a source argument, and a struct whose fields are the derived ones")
	}
	if err != nil {
		return fmt.Errorf("transformer %s: %w", t.source, err)
	}
	return nil
}

// reshape returns shown with the source in place of the derived arguments.
func (t Transformer) reshape(tool string, shown, mapped []Param) (reshaped []Param, applies bool) {
	lacks := func(name string) bool { return indexOfParam(shown, name) < 0 || indexOfParam(mapped, name) < 0 }
	offered := indexOfParam(shown, t.source) >= 0 && indexOfParam(mapped, t.source) < 0
	if !t.tools.Match(tool) || offered || slices.ContainsFunc(t.derived, lacks) {
		return nil, false
	}
	first := shown[indexOfParam(shown, t.derived[0])]
	source := Param{Name: t.source, In: first.In, Key: t.source}
	if i := indexOfParam(shown, t.source); i >= 0 {
		source = shown[i]
	} else if first.Key == "" {
		source.Key = ""
	}
	for _, p := range shown {
		if slices.Contains(t.derived, p.Name) {
			source.Required = source.Required || p.Required
		} else if p.Name != t.source {
			reshaped = append(reshaped, p)
		}
	}
	return append(reshaped, source), true
}

// transform turns the caller's arguments into the action's. A source that is also
// an argument of the action stays, unless it is derived anew.
func (l *layout) transform(ctx context.Context, given json.RawMessage) (json.RawMessage, error) {
	if len(l.transformers) == 0 { // only files were filled in, and they are large
		return given, nil
	}
	args, mapped := rawjson.Trusted(given), []byte{'{'}
	for name, value := range args.Members() {
		rederived := func(t Transformer) bool { return slices.Contains(t.derived, name) }
		if indexOfParam(l.mapped, name) >= 0 && !slices.ContainsFunc(l.transformers, rederived) {
			mapped = rawjson.AppendMember(mapped, name, value)
		}
	}
	for _, t := range l.transformers {
		value := args.Get(t.source)
		if !value.Exists() {
			continue
		}
		derived, err := t.derive(ctx, value)
		if err != nil {
			return nil, fmt.Errorf("transforming %s: %w", t.source, err)
		}
		for name, value := range rawjson.Trusted(derived).Members() {
			mapped = rawjson.AppendMember(mapped, name, value)
		}
	}
	return append(mapped, '}'), nil
}
