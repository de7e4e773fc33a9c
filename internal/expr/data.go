package expr

import (
	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
)

// dataCostLimit lets an expression pass over a few hundred thousand items.
const dataCostLimit = 5_000_000

// NewDataEnv is [NewEnv] for expressions that build JSON out of [Verbatim] values.
// It adds the list functions, and its arithmetic is exact.
func NewDataEnv(variables map[string]Type) *Env {
	env := newEnv(variables, func() []cel.EnvOption { return []cel.EnvOption{ext.Lists(ext.ListsVersion(3))} })
	env.forData = true
	return env
}

// Data evaluates the expression to JSON in which all that was only selected stands
// as it was written. It returns nil for an optional with no value.
func (p *Program) Data(vars Vars) ([]byte, error) {
	result, err := p.eval(vars)
	if optional, ok := result.(*types.Optional); err != nil || ok && !optional.HasValue() {
		return nil, err
	}
	return appendJSON(nil, result)
}
