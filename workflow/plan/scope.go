package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	"github.com/toolgate/toolgate/internal/expr"
	"github.com/toolgate/toolgate/internal/rawjson"
)

// Scope holds one run's input and the results of its steps, each parsed once. It and
// its items are safe for concurrent use.
type Scope struct {
	plan   *Plan
	inputs *expr.Value

	mu      sync.Mutex
	results map[string]any // each an *expr.Value
}

// NewScope begins a run. It treats the input as [Plan.Input] does.
func (p *Plan) NewScope(input json.RawMessage) (*Scope, error) {
	input, err := p.Input(input)
	if err != nil {
		return nil, err
	}
	return &Scope{plan: p, inputs: expr.Verbatim(rawjson.Trusted(input)), results: map[string]any{}}, nil
}

// Set records what steps.ID gives; see [Step.Result].
func (s *Scope) Set(id string, result json.RawMessage) error {
	value, err := parseReply(result)
	if err != nil {
		return fmt.Errorf("the result of step %s: %w", id, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.results[id] = expr.Verbatim(value)
	return nil
}

func parseReply(body json.RawMessage) (rawjson.Value, error) {
	if len(body) == 0 {
		body = []byte("null")
	}
	return rawjson.ParseLoose(string(body), rawjson.DefaultDepth+2) // items and pages each add a list
}

// vars shows expressions only these steps, so that none can depend on timing.
func (s *Scope) vars(needs []string) (expr.Vars, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	steps := make(map[string]any, len(needs))
	for _, id := range needs {
		if steps[id] = s.results[id]; steps[id] == nil {
			return nil, fmt.Errorf("step %s has no result yet", id)
		}
	}
	return expr.Vars{"inputs": s.inputs, "steps": expr.Members(steps)}, nil
}

// Output evaluates the plan's output, which is null if it has none. The steps that it
// mentions must be set.
func (s *Scope) Output() (json.RawMessage, error) {
	var needs []string
	for e := range s.plan.output.expressions() {
		needs = append(needs, e.program.Mentions("steps")...)
	}
	vars, err := s.vars(needs)
	if err != nil {
		return nil, err
	}
	output, err := s.plan.output.eval(vars)
	if err != nil {
		return nil, err
	}
	if !output.Exists() {
		return []byte("null"), nil
	}
	return []byte(output.Raw()), nil
}

// Account returns a step's account if the input alone decides it, and otherwise nothing.
func (s *Scope) Account(step *Step) string {
	account, _ := step.account.evalName(expr.Vars{"inputs": s.inputs}) // it needs an item or a step
	return account
}

// Item is one of a step's calls, not yet evaluated.
type Item struct {
	Index int

	step   *Step
	shared expr.Vars
	value  rawjson.Value
}

// Items evaluates for_each, which over null gives no items. A step without for_each
// has one. All that the step needs must be set.
func (s *Scope) Items(step *Step) ([]Item, error) {
	vars, err := s.vars(step.Needs)
	if err != nil {
		return nil, err
	}
	if !step.ForEach {
		return []Item{{step: step, shared: vars}}, nil
	}
	values, err := step.list.evalAs(vars, "a list", rawjson.Array, rawjson.Null, rawjson.Absent)
	if err != nil {
		return nil, err
	}
	items := make([]Item, 0, values.Len())
	for value := range values.Items() {
		items = append(items, Item{Index: len(items), step: step, shared: vars, value: value})
	}
	return items, nil
}

func (i Item) vars() expr.Vars {
	vars := maps.Clone(i.shared)
	vars["item"], vars["index"] = expr.Verbatim(i.value), i.Index
	return vars
}

// Call is what an item asks for.
type Call struct {
	Skip    bool            // if was false, so nothing else was evaluated; the item gives null
	Args    json.RawMessage // an object
	Account string          // empty only if the step names none
	Once    string          // empty only if the step has no once
}

// Call evaluates if, and then args, account and once.
func (i Item) Call() (call Call, err error) {
	step, vars := i.step, i.vars()
	holds, err := step.condition.evalAs(vars, "true or false", rawjson.Bool)
	if err != nil || holds.Exists() && !holds.True() {
		return Call{Skip: err == nil}, err
	}
	args, err := step.args.evalAs(vars, "a mapping of arguments", rawjson.Object, rawjson.Null, rawjson.Absent)
	if err != nil {
		return Call{}, err
	}
	if call.Args = []byte("{}"); args.Kind() == rawjson.Object {
		call.Args = []byte(args.Raw())
	}
	if call.Account, err = step.account.evalName(vars); err != nil {
		return Call{}, err
	}
	if call.Once, err = step.once.evalKey(vars); err != nil {
		return Call{}, err
	}
	return call, nil
}

// evalName gives the same for 7 and "7", which an API may use for one id.
func (t *template) evalName(vars expr.Vars) (string, error) {
	name, err := t.evalAs(vars, "text or a number", rawjson.String, rawjson.Number)
	if err == nil && t != nil && name.Text() == "" {
		err = t.errorf("it is empty")
	}
	return name.Text(), err
}

// evalKey is evalName with each number taken by its value, since 10.5 and 10.50 are one refund.
func (t *template) evalKey(vars expr.Vars) (key string, err error) {
	switch {
	case t == nil:
		return "", nil
	case t.form == interpolated:
		key, err = t.join(vars, rawjson.Value.CanonicalText)
	default:
		var value rawjson.Value
		value, err = t.evalAs(vars, "text or a number", rawjson.String, rawjson.Number)
		key = value.CanonicalText()
	}
	if err == nil && key == "" {
		err = t.errorf("it is empty")
	}
	return key, err
}

// Result makes what steps.ID gives out of what each item gave, in order: a reply's
// body, the [List] of its pages' items, or nil for one that was skipped or continued past.
func (s *Step) Result(items []json.RawMessage) json.RawMessage {
	if s.ForEach {
		return List(items)
	}
	if len(items) == 0 || len(items[0]) == 0 {
		return []byte("null")
	}
	return items[0]
}

// List joins JSON values into an array, with null for each that is empty.
func List(values []json.RawMessage) json.RawMessage {
	out := []byte{'['}
	for _, value := range values {
		if len(value) == 0 {
			value = []byte("null")
		}
		out = append(rawjson.AppendComma(out), value...)
	}
	return append(out, ']')
}
