// Package expr compiles and evaluates CEL expressions over raw JSON.
//
// It departs from plain CEL where that would guess. A number that cannot be held
// exactly is an error, and so is asking whether text equals a number or a
// boolean: the API behind a call may well read "5" as 5.
package expr

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"

	"github.com/toolgate/toolgate/internal/words"
)

// costLimit is roughly the number of steps in one evaluation.
const costLimit = 1_000_000

// Type is the type of a variable or of an expression's result.
type Type int

// The types. What each accepts in [Vars] follows it.
const (
	Any     Type = iota // the result of [JSON]
	Object              // the result of [JSON] for an object
	Text                // string
	Number              // int
	Bool                // bool
	TextMap             // map[string]string
)

func (t Type) cel() *cel.Type {
	switch t {
	case Object:
		return cel.MapType(cel.StringType, cel.DynType)
	case Text:
		return cel.StringType
	case Number:
		return cel.IntType
	case Bool:
		return cel.BoolType
	case TextMap:
		return cel.MapType(cel.StringType, cel.StringType)
	default:
		return cel.DynType
	}
}

func (t Type) admits(result *cel.Type) bool {
	kind := result.Kind()
	return t == Any || kind == types.DynKind || kind == t.cel().Kind() ||
		t == Number && (kind == types.UintKind || kind == types.DoubleKind)
}

func (t Type) String() string {
	return [...]string{"any value", "an object", "text", "a number", "true or false", "an object"}[t]
}

// Env is a set of variables that expressions may use. It is safe for concurrent use.
type Env struct {
	variables map[string]Type
	forData   bool
	cel       func() (*cel.Env, error)
}

// NewEnv declares variables. It does no work until the first Compile.
func NewEnv(variables map[string]Type) *Env {
	return newEnv(variables, func() []cel.EnvOption { return nil })
}

func newEnv(variables map[string]Type, library func() []cel.EnvOption) *Env {
	return &Env{variables: variables, cel: sync.OnceValues(func() (*cel.Env, error) {
		options := []cel.EnvOption{
			cel.CustomTypeAdapter(adapter{}), cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), ext.Strings(),
			cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		}
		for name, kind := range variables {
			options = append(options, cel.Variable(name, kind.cel()))
		}
		return cel.NewEnv(append(options, library()...)...)
	})}
}

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	shortcut shortcut
	program  cel.Program
	fields   map[string][]string
	tree     *ast.AST // kept only by a data environment
}

// Compile checks an expression, which must be able to give a result of this type.
// An error is one line that says where in the expression the fault lies.
func (e *Env) Compile(source string, result Type) (*Program, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("the expression is empty")
	}
	env, err := e.cel()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, e.explain(source, issues.Errors()[0])
	}
	if !result.admits(checked.OutputType()) {
		return nil, fmt.Errorf("%q gives %v, where %v is needed", words.Clip(source, 80), checked.OutputType(), result)
	}
	p := &Program{shortcut: shortcutOf(checked.NativeRep().Expr()), fields: map[string][]string{}}
	options, limit, same := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}, uint64(costLimit), equality(equal)
	if e.forData {
		p.shortcut, p.tree, limit, same = nil, checked.NativeRep(), dataCostLimit, equalData
		options = append(options, cel.CustomDecoratorV2(operateExactly))
		if err := checkLiterals(source, p.tree); err != nil {
			return nil, err
		}
	}
	options = append(options, cel.CustomDecoratorV2(same.compareStrictly))
	if p.survey(checked.NativeRep().Expr()) {
		if options = append(options, cel.CostLimit(limit)); e.forData {
			options = append(options, cel.CostTracking(meter{}))
		}
	}
	if p.program, err = env.Program(checked, options...); err != nil {
		return nil, fmt.Errorf("%q: %w", words.Clip(source, 80), err)
	}
	return p, nil
}

func (e *Env) explain(source string, fault *cel.Error) error {
	message := strings.TrimPrefix(fault.Message, "Syntax error: ")
	message, _, _ = strings.Cut(message, " expecting {") // and then every token of the grammar
	if name := regexp.MustCompile(`^undeclared reference to '([^']+)'`).FindStringSubmatch(message); name != nil {
		known := slices.Sorted(maps.Keys(e.variables))
		message = fmt.Sprintf("%q is no function or variable%s; the variables are %s",
			name[1], words.Suggest(name[1], slices.Values(known)), strings.Join(known, ", "))
	}
	return fmt.Errorf("%q, column %d: %s", words.Clip(source, 80), fault.Location.Column()+1, message)
}

// survey notes the fields that root reads, and reports whether its cost can grow
// faster than its input. Metering takes longer than a plain comparison does, so
// the rest go without.
func (p *Program) survey(root ast.Expr) (costly bool) {
	note := func(variable ast.Expr, field string) {
		if name := variable.AsIdent(); name != "" && field != "" && !slices.Contains(p.fields[name], field) {
			p.fields[name] = append(p.fields[name], field)
		}
	}
	ast.PreOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.ComprehensionKind:
			costly = true
		case ast.SelectKind:
			note(e.AsSelect().Operand(), e.AsSelect().FieldName())
		case ast.CallKind:
			name, args := e.AsCall().FunctionName(), e.AsCall().Args()
			if name == operators.Index || name == operators.OptIndex || name == operators.OptSelect {
				field, _ := args[1].AsLiteral().(types.String)
				note(args[0], string(field))
			}
			_, isOperator := operators.FindReverse(name)
			costly = costly || !isOperator && slices.ContainsFunc(args, func(arg ast.Expr) bool { return arg.Kind() != ast.LiteralKind })
		default:
		}
	}))
	return costly
}

// Fields lists the members of a variable that the expression names outright.
func (p *Program) Fields(variable string) []string { return p.fields[variable] }

// Vars gives each variable its value; see [Type].
type Vars map[string]any

func (p *Program) eval(vars Vars) (ref.Val, error) {
	result, _, err := p.program.Eval(map[string]any(vars))
	if err != nil {
		// The text may quote a value of any size.
		return nil, errors.New(words.Clip(strings.Replace(err.Error(), "no such overload", "a value has the wrong type", 1), 200))
	}
	return result, nil
}

// Bool evaluates a condition.
func (p *Program) Bool(vars Vars) (bool, error) {
	if holds, certain := p.shortcut.eval(vars); certain {
		return holds, nil
	}
	result, err := p.eval(vars)
	if err != nil {
		return false, err
	}
	holds, ok := result.(types.Bool)
	if !ok {
		return false, fmt.Errorf("the result is of type %s, not true or false", result.Type().TypeName())
	}
	return bool(holds), nil
}

// JSON evaluates the expression to JSON in one spelling, so that equal values
// give equal bytes.
func (p *Program) JSON(vars Vars) ([]byte, error) {
	result, err := p.eval(vars)
	if err != nil {
		return nil, err
	}
	return encoder{}.append(nil, result)
}
