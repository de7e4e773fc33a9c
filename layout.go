package toolgate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/upload"
	"github.com/toolgate/toolgate/internal/words"
)

// layout relates the arguments that a caller gives to those that the action takes.
type layout struct {
	shown        []Param // given by the caller
	mapped       []Param // after transformers: what a Call holds
	fixed        []Param // supplied by the account
	transformers []Transformer
	uploads      *upload.Offer // set if the caller can name files
}

func (c *core) layout() (*layout, Input, error) {
	input, err := c.action.Input()
	if err != nil {
		return nil, input, err
	}
	l := &layout{mapped: make([]Param, 0, len(input.Params))}
	for _, p := range input.Params {
		if c.source.fixes(p) {
			l.fixed = append(l.fixed, p)
		} else {
			l.mapped = append(l.mapped, p)
		}
	}
	l.shown = l.mapped
	for _, transformer := range c.source.Transformers {
		if shown, applies := transformer.reshape(c.name, l.shown, l.mapped); applies {
			l.shown, l.transformers = shown, append(l.transformers, transformer)
		}
	}
	if len(c.source.folders) > 0 {
		l.offerUploads(c.source.folders.Offer(l.shownSchema(input.Schema)))
	}
	return l, input, nil
}

// reshaped reports whether the caller's arguments differ from the action's.
func (l *layout) reshaped() bool { return len(l.transformers) > 0 || l.uploads != nil }

func (s *source) fixes(p Param) bool {
	for pin := range s.pinned {
		if p.answersTo(pin) {
			return true
		}
	}
	return p.In == "header" && s.fixedHeaders[strings.ToLower(p.Key)]
}

func (p Param) answersTo(name string) bool { return name == p.Name || p.Key != "" && p.hasKey(name) }

func (p Param) hasKey(key string) bool {
	return key == p.Key || p.In == "header" && strings.EqualFold(key, p.Key)
}

func indexOfParam(params []Param, name string) int {
	return slices.IndexFunc(params, func(p Param) bool { return p.Name == name })
}

func paramNames(params []Param) (names []string) {
	for _, p := range params {
		names = append(names, p.Name)
	}
	return names
}

func (l *layout) shownSchema(whole json.RawMessage, add ...schema.Property) json.RawMessage {
	if l.uploads != nil { // it was made from what the rest of this function returns
		return schema.Edit(l.uploads.Schema, nil, add)
	}
	drop := paramNames(l.fixed)
	for _, transformer := range l.transformers {
		drop = append(append(drop, transformer.source), transformer.derived...)
		required := l.shown[indexOfParam(l.shown, transformer.source)].Required
		add = append(add, schema.Property{Name: transformer.source, Schema: transformer.schema, Required: required})
	}
	return schema.Edit(whole, drop, add)
}

// spare returns name, or a longer one if the tool has an argument of its own so named.
func (l *layout) spare(name string) string {
	for indexOfParam(l.shown, name) >= 0 {
		name = "toolgate_" + strings.TrimPrefix(name, "_")
	}
	return name
}

func (l *layout) accountArgument() string { return l.spare("account_id") }
func (l *layout) selectArgument() string  { return l.spare("_select") }

// accountProperty is the argument by which a model picks among several accounts.
func (t *Tool) accountProperty(l *layout) []schema.Property {
	const mostListed = 50
	if !t.mustNameAccount() {
		return nil
	}
	accounts := t.firstAccounts(mostListed + 1)
	if len(accounts) == 0 {
		return nil
	}
	description := "The account to act on."
	property := []byte(`{"type":"string"`)
	if len(accounts) <= mostListed {
		property = rawjson.AppendStrings(rawjson.AppendName(property, "enum"), t.accountIDs())
		for _, account := range accounts {
			if account.Name != "" {
				description += fmt.Sprintf(" %s is %s.", account.ID, account.Name)
			}
		}
	}
	property = append(rawjson.AppendString(rawjson.AppendName(property, "description"), description), '}')
	return []schema.Property{{Name: l.accountArgument(), Schema: property, Required: true}}
}

// checker is a layout with its validators, made on a tool's first call.
type checker struct {
	*layout
	pinning
	checkShown, checkMapped argumentCheck
}

type argumentCheck struct {
	params    []Param
	known     map[string]bool // their names
	validator *schema.Validator
}

func newArgumentCheck(params []Param, validator *schema.Validator) argumentCheck {
	return argumentCheck{params, setOf(paramNames(params)), validator}
}

func (c *core) compile() (*checker, error) {
	if done := c.checker.Load(); done != nil {
		return done, nil
	}
	l, input, err := c.layout()
	if err != nil {
		return nil, err
	}
	mapped, err := schema.Compile(schema.Edit(input.Schema, paramNames(l.fixed), nil))
	shown := mapped
	if err == nil && l.reshaped() {
		shown, err = schema.Compile(l.shownSchema(input.Schema))
	}
	if err != nil {
		return nil, fmt.Errorf("its schema cannot be used: %w", err)
	}
	for _, reason := range mapped.Loosened {
		c.source.Logger.Debug("part of a schema is not enforced", "tool", c.name, "reason", reason)
	}
	done := &checker{l, c.source.pinning(l, input), newArgumentCheck(l.shown, shown), newArgumentCheck(l.mapped, mapped)}
	c.checker.Store(done)
	return done, nil
}

func (c argumentCheck) check(args rawjson.Value) error {
	const mostProblems = 10
	var problems []string
	for name := range args.Members() {
		if !c.known[name] {
			if problems = append(problems, unknownArgument(name, paramNames(c.params))); len(problems) == mostProblems {
				break
			}
		}
	}
	if err := c.validator.Validate(args); err != nil {
		problems = append(problems, err.Error())
	}
	if problems != nil {
		return invalid("%s", strings.Join(problems, "; "))
	}
	return nil
}

func unknownArgument(name string, known []string) string {
	hint := words.Suggest(name, slices.Values(known))
	if len(known) == 0 {
		hint = " (there are none)"
	} else if hint == "" {
		hint = " (they are: " + words.List(known, 30) + ")"
	}
	return fmt.Sprintf("%q is not one of the arguments%s", words.Clip(name, 80), hint)
}
