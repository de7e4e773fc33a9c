package toolgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/shape"
)

// This file is for tools about other tools, such as package search makes.

// Over turns a [Func] into a tool about the tools of a set, which its function
// gets from [Reach]. Whatever later binds, confines or wraps the tool then applies
// to them. It has their limits and logger, and its replies are not masked: they describe
// fields, and hold no values.
func (t *Tool) Over(tools *Set) *Tool {
	own := *t.source
	own.masker = shape.Masker{}
	for first := range tools.All() {
		own.Limits, own.Logger = first.source.Limits, first.source.Logger
		break
	}
	return &Tool{core: &core{name: t.name, effect: t.effect, action: t.action, source: &own, over: tools}}
}

// Relay is [Tool.Over] for a function that answers with the result or the error
// of another tool's call, which is passed on as it is.
func Relay[In any](name, description string, effect Effect, tools *Set, run func(context.Context, In) (*Result, error)) *Tool {
	t := Func(name, description, effect, func(context.Context, In) (any, error) { panic("a relay is never sent") }).Over(tools)
	t.relay = func(ctx context.Context, args json.RawMessage) (*Result, error) {
		var in In
		if err := decodeExactly(args, &in); err != nil {
			return nil, t.notSent(invalid("%w", err))
		}
		return run(ctx, in)
	}
	return t
}

// RawRelay is [Relay] for arguments whose JSON Schema is known only at run time. run may
// make many calls, each with its own timeout, so it has none.
func RawRelay(name string, doc Doc, effect Effect, schema json.RawMessage, tools *Set, run func(context.Context, json.RawMessage) (*Result, error)) (*Tool, error) {
	input, err := InputFromSchema(schema)
	if err = errors.Join(err, effect.check()); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	action := &funcAction{doc: doc, input: input, reply: func() json.RawMessage { return nil }}
	t := standalone(Definition{ID: name, Effect: effect, Action: action}).Over(tools)
	t.relay, t.source.Timeout = run, math.MaxInt64
	return t, nil
}

// Conduit declares that a tool made with [Tool.Over] acts only through [Reach]. As with a
// [Dispatcher], middleware then sees the calls that it makes, and not the call to it.
func (t *Tool) Conduit() *Tool {
	declared := *t
	declared.conduit = t.over != nil
	return &declared
}

// pass runs a relay. What another tool answered keeps that tool's masking and budget.
func (t *Tool) pass(ctx context.Context, call *Call, args json.RawMessage) (*Result, error) {
	result, err := t.relay(ctx, args)
	if result = t.Recall(call, result); result != nil && call.Select != "" {
		filtered := *result
		filtered.view.filter, result = call.Select, &filtered
	}
	return result, err
}

type reachKey struct{}

// Reach returns, inside a tool made with [Tool.Over], the tools that this call may see.
func Reach(ctx context.Context) *Set {
	if tools, ok := ctx.Value(reachKey{}).(*Set); ok {
		return tools
	}
	return &Set{}
}

func (t *Tool) reach() *Set {
	tools := t.over.With(t.middleware...)
	for _, scope := range t.scopes {
		tools = tools.confine(scope)
	}
	if t.bound {
		tools = tools.WithAccount(t.account)
	}
	return tools
}

// Route is the real call that a dispatcher's arguments stand for.
type Route struct {
	Tool    string
	Request json.RawMessage // nested, as Tool.Flatten takes it
	Account string          // the model's choice, if it made one
	Select  string          // from the dispatcher's argument "select"
	Err     error           // why the arguments stand for no call
}

// Dispatcher returns one tool through which a model can call any in a set. A call
// to it is resolved before anything else, so validation, middleware and the
// prepared Call see only the real tool. Its schema comes from In, as for [Func], and
// route is given arguments that fit it.
func Dispatcher[In any](name, description string, tools *Set, route func(args json.RawMessage) Route) *Tool {
	worst := Read
	for tool := range tools.All() {
		if slices.Index(effects, tool.effect) > slices.Index(effects, worst) {
			worst = tool.effect
		}
	}
	t := Func(name, description, worst, func(context.Context, In) (any, error) { panic("a dispatcher is never sent") }).Over(tools)
	t.route = route
	return t
}

func (t *Tool) dispatch(ctx context.Context, c *checker, args rawjson.Value) (*Call, error) {
	if err := c.checkShown.check(args); err != nil {
		return nil, t.notSent(err)
	}
	route := t.route(json.RawMessage(args.Raw()))
	if route.Err != nil {
		return nil, t.notSent(invalid("%w", route.Err))
	}
	tool, err := t.reach().Tool(route.Tool)
	if err != nil {
		return nil, err
	}
	flat, err := tool.Flatten(route.Request)
	if err != nil {
		return nil, err
	}
	return tool.prepare(ctx, flat, choices{account: route.Account, filter: route.Select, selectArgument: "select"})
}
