package expr

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
)

const (
	dataCostLimit = 10_000_000 // enough to pass over a few hundred thousand items
	maxResult     = 256 << 20
)

var errTooLarge = errors.New("the result is larger than the limit of 256 MiB")

// NewDataEnv is [NewEnv] for expressions that build JSON out of [Verbatim] values.
// It adds functions for lists and rounding, and its arithmetic is exact.
func NewDataEnv(variables map[string]Type) *Env {
	env := newEnv(variables, dataLibrary)
	env.forData = true
	return env
}

func dataLibrary() []cel.EnvOption {
	anything := []*cel.Type{cel.DynType}
	library := []cel.EnvOption{
		ext.Lists(ext.ListsVersion(3)),
		cel.Function("sum", cel.MemberOverload("list_sum", anything, cel.DynType, cel.UnaryBinding(sum))),
		cel.Function("floor", cel.Overload("floor", anything, cel.IntType, cel.UnaryBinding(floor))),
		cel.Function("round", cel.Overload("round", []*cel.Type{cel.DynType, cel.IntType}, cel.DynType,
			cel.BinaryBinding(func(n, places ref.Val) ref.Val { return onNumbers(n, places, round) }))),
	}
	for _, operator := range []string{operators.Add, operators.Subtract, operators.Multiply, operators.Divide} {
		library = append(library, cel.Function(operator, // JSON has one kind of number
			cel.Overload(operator+"int_double", []*cel.Type{cel.IntType, cel.DoubleType}, cel.DynType),
			cel.Overload(operator+"double_int", []*cel.Type{cel.DoubleType, cel.IntType}, cel.DynType)))
	}
	return library
}

var numeral = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\d.]+(?:[eE][-+]?\d+)?`) })

// checkLiterals refuses a number that CEL's parser has rounded.
func checkLiterals(source string, tree *ast.AST) error {
	runes := []rune(source)
	for _, e := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.LiteralKind)) {
		parsed, isDouble := e.AsLiteral().(types.Double)
		place, found := tree.SourceInfo().GetOffsetRange(e.ID())
		if !isDouble || !found || int(place.Start) > len(runes) {
			continue
		}
		digits := numeral().FindString(string(runes[place.Start:]))
		same := onNumbers(decimal{literal: digits}, parsed, func(a, b *big.Rat) ref.Val { return types.Bool(a.Cmp(b.Abs(b)) == 0) })
		if same != types.True {
			return fmt.Errorf("the number %s would lose digits; write double('%[1]s')", digits)
		}
	}
	return nil
}

// Data evaluates the expression to JSON in which all that was only selected stands
// as it was written. It returns nil for an optional with no value.
func (p *Program) Data(vars Vars) ([]byte, error) {
	result, err := p.eval(vars)
	if optional, ok := result.(*types.Optional); err != nil || ok && !optional.HasValue() {
		return nil, err
	}
	return encoder{}.append(nil, result)
}
