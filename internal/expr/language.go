package expr

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
)

// untyped is a variable that no expression can name; see check.
const untyped = "@untyped"

func library() []cel.EnvOption {
	anything := []*cel.Type{cel.DynType}
	library := []cel.EnvOption{
		cel.CustomTypeAdapter(adapter{}), cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), ext.Strings(), ext.Lists(ext.ListsVersion(3)),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		cel.Variable(untyped, cel.DynType),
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

// check parses and checks. JSON has one kind of number and allows null anywhere, so
// null and fractions are hidden from CEL's checker, which would refuse c ? 1 : null and n == 2.0.
func check(env *cel.Env, source string) (*cel.Ast, *cel.Issues) {
	tree, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil, issues
	}
	build, hidden := ast.NewExprFactory(), map[int64]ref.Val{}
	ast.PostOrderVisit(tree.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch literal := e.AsLiteral(); literal.(type) {
		case types.Null, types.Double:
			hidden[e.ID()] = literal
			e.SetKindCase(build.NewIdent(e.ID(), untyped))
		}
	}))
	if tree, issues = env.Check(tree); issues.Err() != nil {
		return nil, issues
	}
	ast.PostOrderVisit(tree.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if literal := hidden[e.ID()]; literal != nil {
			e.SetKindCase(build.NewLiteral(e.ID(), literal))
		}
	}))
	return tree, nil
}

// lowerKeys respells the keys that an expression looks up in a TextMap.
func (e *Env) lowerKeys(tree *ast.AST) {
	build := ast.NewExprFactory()
	for name, kind := range e.variables {
		if kind != TextMap {
			continue
		}
		for _, use := range uses(tree, name) {
			switch parent, ok := use.Parent(); {
			case !ok:
			case parent.Kind() == ast.SelectKind && parent.AsSelect().IsTestOnly():
				parent.SetKindCase(build.NewPresenceTest(parent.ID(), build.CopyExpr(use), strings.ToLower(parent.AsSelect().FieldName())))
			case parent.Kind() == ast.SelectKind:
				parent.SetKindCase(build.NewSelect(parent.ID(), build.CopyExpr(use), strings.ToLower(parent.AsSelect().FieldName())))
			default:
				for _, key := range parent.AsCall().Args() {
					if text, ok := key.AsLiteral().(types.String); ok {
						key.SetKindCase(build.NewLiteral(key.ID(), types.String(strings.ToLower(string(text)))))
					}
				}
			}
		}
	}
}

var numeral = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\d.]+(?:[eE][-+]?\d+)?`) })

// checkLiterals refuses a number that CEL's parser has rounded.
func checkLiterals(source string, tree *ast.AST) (err error) {
	runes := []rune(source)
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		parsed, isDouble := e.AsLiteral().(types.Double)
		place, found := tree.SourceInfo().GetOffsetRange(e.ID())
		if !isDouble || !found || int(place.Start) > len(runes) {
			return
		}
		digits := numeral().FindString(string(runes[place.Start:]))
		same := onNumbers(decimal{literal: digits}, parsed, func(a, b *big.Rat) ref.Val { return types.Bool(a.Cmp(b.Abs(b)) == 0) })
		if same != types.True {
			err = fmt.Errorf("the number %s would lose digits; write double('%[1]s')", digits)
		}
	}))
	return err
}
