package expr

import (
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/words"
)

// maxBits bounds a computed number at about the digits that schema.Tractable allows.
const maxBits = 8000

// decimal is a number that was computed or is kept as written, unless it is a plain 64-bit integer.
type decimal struct {
	literal  string   // as it was written
	computed *big.Rat // or else
}

var decimalType = types.NewOpaqueType("decimal")

func (d decimal) appendJSON(dst []byte) ([]byte, error) {
	if d.computed == nil {
		return append(dst, d.literal...), nil
	}
	if _, ends := d.computed.FloatPrec(); !ends {
		return nil, fmt.Errorf("the digits of %s never end; use round(x, places)", words.Clip(d.computed.RatString(), 40))
	}
	return append(dst, schema.Decimal(d.computed)...), nil
}

func (d decimal) ConvertToNative(reflect.Type) (any, error) { return nil, errors.ErrUnsupported }
func (d decimal) Type() ref.Type                            { return decimalType }
func (d decimal) Value() any                                { return d }
func (d decimal) Equal(other ref.Val) ref.Val               { return equal(d, other) }

func (d decimal) IsZeroValue() bool { return equal(d, types.IntZero) == types.True }

func (d decimal) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return types.DoubleType
	}
	digits, err := d.appendJSON(nil)
	if err != nil {
		return types.WrapErr(err)
	}
	if to == types.StringType {
		return types.String(digits)
	}
	return number(string(digits)).ConvertToType(to)
}

func isNumber(value ref.Val) bool { return kindOf(value) == "a number" }

// exactly reads a number. A double stands for the decimal that it prints as.
func exactly(value ref.Val) (*big.Rat, error) {
	var literal string
	switch v := value.(type) {
	case types.Int:
		return new(big.Rat).SetInt64(int64(v)), nil
	case types.Uint:
		return new(big.Rat).SetUint64(uint64(v)), nil
	case types.Double:
		literal = strconv.FormatFloat(float64(v), 'g', -1, 64)
	case decimal:
		if literal = v.literal; v.computed != nil {
			return v.computed, nil
		}
	default:
		return nil, fmt.Errorf("expected a number, got %s", describe(value))
	}
	if schema.Tractable(literal) {
		if exact, ok := new(big.Rat).SetString(literal); ok {
			return exact, nil
		}
	}
	return nil, fmt.Errorf("the number %s has too many digits to compute with", words.Clip(literal, 40))
}

func fromExact(n *big.Rat) ref.Val {
	switch {
	case n.IsInt() && n.Num().IsInt64():
		return types.Int(n.Num().Int64())
	case n.Num().BitLen()+n.Denom().BitLen() > maxBits:
		return types.NewErr("the result has too many digits")
	}
	return decimal{computed: n}
}

// onNumbers applies an operation to two numbers, exactly.
func onNumbers(a, b ref.Val, operate func(a, b *big.Rat) ref.Val) ref.Val {
	x, err := exactly(a)
	if err != nil {
		return types.WrapErr(err)
	}
	y, err := exactly(b)
	if err != nil {
		return types.WrapErr(err)
	}
	return operate(x, y)
}

func divide(a, b *big.Rat) ref.Val {
	if b.Sign() == 0 {
		return types.NewErr("division by zero")
	}
	return fromExact(new(big.Rat).Quo(a, b))
}

func remainder(a, b *big.Rat) ref.Val {
	if !a.IsInt() || !b.IsInt() || b.Sign() == 0 {
		return types.NewErr("%% takes whole numbers, of which the second is not zero")
	}
	return fromExact(new(big.Rat).SetInt(new(big.Int).Rem(a.Num(), b.Num())))
}

// round keeps its places when written, as 10.50 does. A half goes away from zero.
func round(n, places *big.Rat) ref.Val {
	if !places.IsInt() || places.Sign() < 0 || places.Cmp(big.NewRat(100, 1)) > 0 {
		return types.NewErr("round takes 0 to 100 places")
	}
	digits := n.FloatString(int(places.Num().Int64()))
	if rounded, _ := new(big.Rat).SetString(digits); rounded.Sign() == 0 {
		digits = rounded.FloatString(int(places.Num().Int64())) // and not -0
	}
	return verbatim(rawjson.Trusted([]byte(digits)))
}

func floor(value ref.Val) ref.Val {
	return onNumbers(value, value, func(n, _ *big.Rat) ref.Val {
		return fromExact(new(big.Rat).SetInt(new(big.Int).Div(n.Num(), n.Denom())))
	})
}

// toNumber is double(x), which here loses nothing.
func toNumber(value ref.Val) ref.Val {
	if isNumber(value) {
		return value
	}
	text, _ := value.(types.String)
	if parsed, err := rawjson.Parse([]byte(text)); err == nil && parsed.Kind() == rawjson.Number {
		return verbatim(parsed)
	}
	return types.NewErr("%s that spells no number cannot become one", describe(value))
}

// toInt is int(x), which here refuses to drop a fraction.
func toInt(value ref.Val) ref.Val {
	if !isNumber(value) {
		return value.ConvertToType(types.IntType)
	}
	return onNumbers(value, value, func(n, _ *big.Rat) ref.Val {
		if !n.IsInt() {
			return types.NewErr("int() would drop a fraction; use round(x, 0) or floor(x)")
		}
		return fromExact(n)
	})
}
