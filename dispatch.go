package toolgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/rawjson"
)

// Route is the real call that a dispatching tool's arguments stand for.
type Route struct {
	Tool    string
	Request json.RawMessage // nested, as Tool.Flatten takes it
	Account string          // the model's choice, if it made one
	Select  string
}

// Dispatcher returns one tool through which a model can call any in the set. A
// call to it is resolved before anything else, so validation, middleware and the
// prepared Call see only the real tool. route is given arguments that fit schema.
func (s *Set) Dispatcher(name, description string, schema json.RawMessage, route func(json.RawMessage) (Route, error)) (*Tool, error) {
	input, err := InputFromSchema(schema)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	worst := 0
	for _, tool := range s.tools {
		worst = max(worst, slices.Index(effects, tool.effect))
	}
	d := &dispatcher{funcAction: funcAction{doc: Doc{Description: description}, input: input}, tools: s, route: route}
	return standalone(Definition{ID: name, Effect: effects[worst], Action: d}), nil
}

type dispatcher struct {
	funcAction
	tools *Set
	route func(json.RawMessage) (Route, error)
}

func (*dispatcher) ReplySchema() json.RawMessage { return nil }

func (*dispatcher) Send(context.Context, *Request) (*Result, error) {
	return nil, &Error{Outcome: NotSent, Err: errors.New("a dispatcher sends nothing itself")}
}

// target returns the named tool under whatever binds or wraps the dispatching one.
func (d *dispatcher) target(outer *Tool, name string) (*Tool, error) {
	tool, err := d.tools.Tool(name)
	if err != nil {
		return nil, outer.notSent(err)
	}
	tool = tool.With(outer.middleware...)
	tool.scopes = slices.Concat(tool.scopes, outer.scopes)
	if outer.bound && (tool.usesAccounts() || !outer.usesAccounts()) {
		tool = tool.WithAccount(outer.account)
	}
	return tool, nil
}

func (d *dispatcher) prepare(ctx context.Context, outer *Tool, c *checker, args rawjson.Value) (*Call, error) {
	if err := c.checkShown.check(args); err != nil {
		return nil, outer.notSent(err)
	}
	route, err := d.route(json.RawMessage(args.Raw()))
	if err != nil {
		return nil, outer.notSent(err)
	}
	tool, err := d.target(outer, route.Tool)
	if err != nil {
		return nil, err
	}
	flat, err := tool.Flatten(route.Request)
	if err != nil {
		return nil, err
	}
	return tool.prepare(ctx, flat, choices{account: route.Account, filter: route.Select, selectArgument: "select"})
}
