package expr

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/words"
)

// Doubt is a part of an expression that will fail if the shapes are right.
type Doubt struct {
	Text      string
	Variable  string // set if the doubt is of a member of a variable itself
	Described bool   // it rests on a schema
}

// Infer follows the shapes of the variables through an expression of a data
// environment. An optional has the shape of its value.
func (p *Program) Infer(variables map[string]*schema.Shape) (*schema.Shape, []Doubt) {
	in := inference{tree: p.tree, doubts: new([]Doubt), variables: variables}
	return in.shape(p.tree.Expr()), *in.doubts
}

type inference struct {
	tree        *ast.AST
	variables   map[string]*schema.Shape
	accumulator string
	doubts      *[]Doubt
}

func (in inference) with(name string, shape *schema.Shape) inference {
	in.variables = maps.Clone(in.variables)
	in.variables[name] = shape
	return in
}

func (in inference) shape(e ast.Expr) *schema.Shape {
	if from, name, ok := selection(e); ok {
		if member := in.member(from, name); !e.AsSelect().IsTestOnly() {
			return member
		}
	}
	switch e.Kind() {
	case ast.IdentKind:
		return in.variables[e.AsIdent()]
	case ast.ListKind:
		items := in.shapes(e.AsList().Elements())
		if len(items) == 1 {
			return schema.ListOf(items[0])
		}
	case ast.MapKind:
		return in.object(e.AsMap())
	case ast.ComprehensionKind:
		return in.loop(e.AsComprehension())
	case ast.CallKind:
		if shape := in.call(e.AsCall()); shape != nil {
			return shape
		}
	default:
	}
	return staticShape(in.tree.GetType(e.ID()))
}

func (in inference) shapes(all []ast.Expr) (shapes []*schema.Shape) {
	for _, e := range all {
		shapes = append(shapes, in.shape(e))
	}
	return shapes
}

func (in inference) member(from ast.Expr, name string) *schema.Shape {
	object, subject := in.shape(from), "the value"
	if path := pathOf(from); path != nil {
		subject = strings.Join(path, ".")
	}
	member, possible := object.Member(name)
	switch {
	case !object.May("object"):
		subject = fmt.Sprintf("%s is %s, so it has no field %q", subject, object, name)
		if object.May("array") {
			subject += "; pick an item with [index], or use map"
		}
	case !possible:
		subject = fmt.Sprintf("%s has no field %q%s", subject, name, words.Choices(name, "fields", object.Names()))
	default:
		return member
	}
	*in.doubts = append(*in.doubts, Doubt{Text: subject, Variable: from.AsIdent(), Described: object.Described})
	return nil
}

func (in inference) object(literal ast.MapExpr) *schema.Shape {
	members, named := map[string]*schema.Shape{}, true
	for _, entry := range literal.Entries() {
		key := entry.AsMapEntry().Key()
		in.shape(key)
		name, ok := key.AsLiteral().(types.String)
		members[string(name)], named = in.shape(entry.AsMapEntry().Value()), named && ok
	}
	if !named {
		return schema.Typed("object")
	}
	return schema.ObjectOf(members)
}

// loop takes the shape of what one step leaves in the accumulator.
func (in inference) loop(loop ast.ComprehensionExpr) *schema.Shape {
	over, start := in.shape(loop.IterRange()), in.shape(loop.AccuInit())
	inside := in.with(loop.IterVar(), over.Item()).with(loop.AccuVar(), start)
	inside.accumulator = loop.AccuVar()
	return in.with(loop.AccuVar(), inside.shape(loop.LoopStep())).shape(loop.Result())
}

// call returns nil where the checked type says as much.
func (in inference) call(call ast.CallExpr) *schema.Shape {
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = slices.Concat([]ast.Expr{call.Target()}, operands)
	}
	shapes := in.shapes(operands)
	accumulates := func(i int) bool { return in.accumulator != "" && operands[i].AsIdent() == in.accumulator }
	switch call.FunctionName() {
	case operators.Index, operators.OptIndex, "first", "last":
		return shapes[0].Item()
	case "value", "orValue", "slice", "reverse", "distinct", "sort", sortByFunction, "optional.of", "optional.ofNonZeroValue":
		if len(shapes) == 2 && call.FunctionName() == "orValue" && !shapes[0].Overlaps(shapes[1]) {
			return nil
		}
		return shapes[0]
	case "flatten":
		if len(shapes) == 1 && shapes[0].Item().Item() != nil {
			return schema.ListOf(shapes[0].Item().Item())
		}
	case operators.Conditional:
		if accumulates(2) || operands[2].AsLiteral() == types.NullValue {
			return shapes[1]
		}
	case operators.Add:
		if accumulates(0) {
			return shapes[1]
		}
	case operators.Multiply, operators.Divide, "round", "sum":
		return schema.Typed("number")
	case operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		if a, b := shapes[0], shapes[1]; !a.Overlaps(b) {
			*in.doubts = append(*in.doubts, Doubt{Text: fmt.Sprintf("%s is compared with %s", a, b), Described: a.Described || b.Described})
		}
	}
	return nil
}

func staticShape(t *types.Type) *schema.Shape {
	switch t.Kind() {
	case types.StringKind:
		return schema.Typed("string")
	case types.IntKind, types.UintKind, types.DoubleKind:
		return schema.Typed("number")
	case types.BoolKind:
		return schema.Typed("boolean")
	case types.ListKind:
		return schema.ListOf(staticShape(t.Parameters()[0]))
	case types.MapKind:
		return schema.Typed("object")
	case types.TimestampKind, types.DurationKind, types.BytesKind:
		return schema.Typed("no JSON value until wrapped in string()")
	default:
		return nil
	}
}
