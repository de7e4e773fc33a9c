package expr

import (
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// equality gives true, false or an error.
type equality func(a, b ref.Val) ref.Val

// compareStrictly replaces ==, != and in, which in plain CEL find values of two
// types to be merely unequal.
func (equal equality) compareStrictly(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok {
		return step, nil
	}
	overload := call.OverloadID()
	var compare func(a, b ref.Val) ref.Val
	switch call.Function() {
	case operators.Equals:
		compare = equal
	case operators.NotEquals:
		compare = equal.negated
	case operators.In:
		compare, overload = equal.member, overloads.InList // metered by the container's size
		if _, literal := call.Args()[1].(interpreter.InterpretableConst); literal {
			overload = "" // or the optimiser would put its own test in the place of ours
		}
	default:
		return step, nil
	}
	return interpreter.NewCall(call.ID(), call.Function(), overload, call.Args(),
		func(args ...ref.Val) ref.Val { return compare(args[0], args[1]) }), nil
}

func equal(a, b ref.Val) ref.Val {
	switch kindA, kindB := kindOf(a), kindOf(b); {
	case types.IsError(b):
		return b
	case kindA != kindB && kindA != "" && kindB != "":
		return types.NewErr("%s is compared with %s", kindA, kindB)
	}
	return types.Equal(a, b)
}

func (equal equality) negated(a, b ref.Val) ref.Val {
	result := equal(a, b)
	if same, ok := result.(types.Bool); ok {
		return !same
	}
	return result
}

// member is true if any item equals the value, and otherwise in doubt if any comparison was.
func (equal equality) member(value, container ref.Val) ref.Val {
	list, ok := container.(traits.Lister)
	if !ok {
		if object, ok := container.(traits.Container); ok {
			return object.Contains(value)
		}
		return types.NoSuchOverloadErr()
	}
	var result ref.Val = types.False
	for items := list.Iterator(); items.HasNext() == types.True; {
		if same := equal(value, items.Next()); same == types.True {
			return same
		} else if same != types.False {
			result = same
		}
	}
	return result
}

// kindOf is empty for null, which anything may be compared with.
func kindOf(value ref.Val) string {
	switch value.(type) {
	case types.Int, types.Uint, types.Double, decimal:
		return "a number"
	case types.String:
		return "text"
	case types.Bool:
		return "a boolean"
	case traits.Mapper:
		return "an object"
	case traits.Lister:
		return "a list"
	}
	return ""
}
