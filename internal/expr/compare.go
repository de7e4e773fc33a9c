package expr

import (
	"math/big"
	"strings"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// compareStrictly replaces ==, != and in, which in plain CEL find values of two
// types to be merely unequal.
func compareStrictly(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok {
		return step, nil
	}
	overload := call.OverloadID()
	var test func(a, b ref.Val) ref.Val
	switch call.Function() {
	case operators.Equals:
		test = equal
	case operators.NotEquals:
		test = unequal
	case operators.In:
		test, overload = member, overloads.InList // metered by the container's size
		if _, literal := call.Args()[1].(interpreter.InterpretableConst); literal {
			overload = "" // or the optimiser would put its own test in the place of ours
		}
	default:
		return step, nil
	}
	return interpreter.NewCall(call.ID(), call.Function(), overload, call.Args(),
		func(args ...ref.Val) ref.Val { return test(args[0], args[1]) }), nil
}

// compare gives -1, 0, 1 or an error.
func compare(a, b ref.Val) ref.Val {
	comparer, ok := a.(traits.Comparer)
	switch {
	case types.IsError(a):
		return a
	case types.IsError(b):
		return b
	case ok && (a.Type() == b.Type() || fitsDouble(a) && fitsDouble(b)):
		return comparer.Compare(b)
	case isNumber(a) && isNumber(b):
		return onNumbers(a, b, func(x, y *big.Rat) ref.Val { return types.Int(x.Cmp(y)) })
	}
	return types.NewErr("%s and %s have no order", describe(a), describe(b))
}

// compareUnambiguously is compare, but fails for two texts that are in another order as
// numbers: by its letters, an amount of "1000" is less than "500".
func compareUnambiguously(a, b ref.Val) ref.Val {
	order := compare(a, b)
	if x := spelledNumber(a); x != nil {
		if y := spelledNumber(b); y != nil && order != types.Int(x.Cmp(y)) {
			return types.NewErr("two texts have another order than the numbers that they spell; compare double(x)")
		}
	}
	return order
}

// spelledNumber is nil unless the value is text that spells a plain decimal.
func spelledNumber(value ref.Val) *big.Rat {
	const longest = 100
	text, ok := value.(types.String)
	if !ok || len(text) > longest || strings.Trim(string(text), "+-.0123456789") != "" {
		return nil
	}
	number, _ := new(big.Rat).SetString(string(text))
	return number
}

// fitsDouble reports whether CEL's own comparison of a number loses nothing.
func fitsDouble(value ref.Val) bool {
	_, isDouble := value.(types.Double)
	n, isInt := value.(types.Int)
	return isDouble || isInt && -1<<53 <= n && n <= 1<<53
}

// equal gives true, false or an error. Numbers go by their value at any depth.
func equal(a, b ref.Val) ref.Val {
	_, optionalA := a.(*types.Optional)
	_, optionalB := b.(*types.Optional)
	_, nested := a.(traits.Iterable)
	switch kindA, kindB := kindOf(a), kindOf(b); {
	case types.IsError(b):
		return b
	case optionalA != optionalB || kindA != kindB && kindA != "" && kindB != "":
		return types.NewErr("%s is compared with %s", describe(a), describe(b))
	case kindA != kindB:
		return types.False
	case isNumber(a):
		order := compare(a, b)
		if types.IsError(order) {
			return order
		}
		return types.Bool(order == types.IntZero)
	case nested:
		if a = identity(a); types.IsError(a) {
			return a
		}
		return equal(a, identity(b))
	}
	return types.Equal(a, b)
}

func unequal(a, b ref.Val) ref.Val {
	result := equal(a, b)
	if same, ok := result.(types.Bool); ok {
		return !same
	}
	return result
}

// member is true if any item equals the value, and otherwise in doubt if any comparison was.
func member(value, container ref.Val) ref.Val {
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
