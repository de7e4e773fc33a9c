package expr

import (
	"regexp"
	"slices"
	"strings"
	"unique"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// shortcut is a condition of the commonest form: fields tested against literals,
// joined by &&. Among thousands of rules the interpreter's time goes on fetching
// its scattered nodes from memory, and this lies in one piece. It answers only
// where nothing is in doubt, and leaves the rest to the interpreter.
type shortcut []test

type test struct {
	path     []string // a variable, then fields
	operator string
	literal  ref.Val
	pattern  *regexp.Regexp
}

// shortcutOf returns nil for any other form.
func shortcutOf(e ast.Expr) shortcut {
	call := e.AsCall()
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = slices.Concat([]ast.Expr{call.Target()}, operands)
	}
	if len(operands) != 2 {
		return nil
	}
	t := test{path: pathOf(operands[0]), operator: shared(call.FunctionName()), literal: operands[1].AsLiteral()}
	if t.operator == operators.LogicalAnd {
		if left, right := shortcutOf(operands[0]), shortcutOf(operands[1]); left != nil && right != nil {
			return slices.Concat(left, right)
		}
	}
	if t.path == nil || t.literal == nil {
		return nil
	}
	if pattern, ok := t.literal.(types.String); ok && t.operator == overloads.Matches {
		t.pattern, _ = regexp.Compile(string(pattern)) // it was checked with the expression
	}
	return shortcut{t}
}

func (s shortcut) packed() shortcut {
	s = slices.Clone(s)
	for i := range s {
		s[i].path = slices.Clone(s[i].path)
	}
	return s
}

func pathOf(e ast.Expr) []string {
	if e.Kind() == ast.IdentKind {
		return []string{shared(e.AsIdent())}
	}
	if e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly() {
		if path := pathOf(e.AsSelect().Operand()); path != nil {
			return append(path, shared(e.AsSelect().FieldName()))
		}
	}
	return nil
}

// shared makes rules that use one name use one copy of it.
func shared(name string) string { return unique.Make(name).Value() }

func (s shortcut) eval(vars Vars) (holds, certain bool) {
	for i := range s {
		if holds, certain = s[i].eval(vars); !holds || !certain {
			break
		}
	}
	return holds, certain
}

func (t *test) eval(vars Vars) (holds, certain bool) {
	native, ok := vars[t.path[0]]
	for _, field := range t.path[1:] {
		object, isJSON := native.(*Value)
		if !isJSON {
			return false, false
		}
		object.convert()
		native, ok = object.members[field]
	}
	if !ok {
		return false, false
	}
	value := adapter{}.NativeToValue(native)
	text, isText := value.(types.String)
	switch t.operator {
	case operators.Equals, operators.NotEquals:
		same, certain := equal(value, t.literal).(types.Bool)
		return bool(same) == (t.operator == operators.Equals), certain && !types.IsError(value)
	case overloads.Contains:
		part, certain := t.literal.(types.String)
		return strings.Contains(string(text), string(part)), certain && isText
	case overloads.Matches:
		return t.pattern != nil && t.pattern.MatchString(string(text)), t.pattern != nil && isText
	}
	order, certain := compareUnambiguously(value, t.literal).(types.Int)
	switch t.operator {
	case operators.Less:
		return order < 0, certain
	case operators.LessEquals:
		return order <= 0, certain
	case operators.Greater:
		return order > 0, certain
	case operators.GreaterEquals:
		return order >= 0, certain
	}
	return false, false
}
