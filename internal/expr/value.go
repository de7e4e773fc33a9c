package expr

import (
	"math/big"
	"strconv"
	"sync"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/words"
)

// Value is JSON as a variable's value. Each part is converted when an expression
// first reads it, so share one Value among the expressions that read the same JSON.
type Value struct {
	raw       rawjson.Value
	verbatim  bool
	once      sync.Once
	converted ref.Val
	members   map[string]any // an object's, each a *Value
}

// JSON makes a variable's value for a condition. An absent value reads as null. A
// number that an API might round is an error, since no verdict on it would be sure.
func JSON(raw rawjson.Value) *Value { return &Value{raw: raw} }

type adapter struct{}

func (adapter) NativeToValue(native any) ref.Val {
	switch v := native.(type) {
	case *Value:
		return v.convert()
	case ref.Val:
		return v
	}
	return types.DefaultTypeAdapter.NativeToValue(native)
}

func (v *Value) convert() ref.Val {
	v.once.Do(func() { v.converted = v.convertOnce() })
	return v.converted
}

func (v *Value) convertOnce() ref.Val {
	if v.verbatim {
		return verbatim(v.raw)
	}
	switch raw := v.raw; raw.Kind() {
	case rawjson.Object:
		v.members = map[string]any{}
		for name, member := range raw.Members() {
			v.members[name] = JSON(member)
		}
		return orderedObject{types.NewStringInterfaceMap(adapter{}, v.members)}
	case rawjson.Array:
		var items []any
		for item := range raw.Items() {
			items = append(items, JSON(item))
		}
		return types.NewList(adapter{}, items)
	case rawjson.String:
		return types.String(raw.Text())
	case rawjson.Number:
		return number(raw.Raw())
	case rawjson.Bool:
		return types.Bool(raw.True())
	default:
		return types.NullValue
	}
}

// number converts by value and not by spelling: 100.0 and 1e2 are the integer
// 100. A double stands only for the decimal that it prints as, and such doubles
// order just as their decimals do.
func number(literal string) ref.Val {
	if n, err := strconv.ParseInt(literal, 10, 64); err == nil {
		return types.Int(n)
	}
	if schema.Tractable(literal) {
		exact, _ := new(big.Rat).SetString(literal)
		switch {
		case exact.IsInt() && exact.Num().IsInt64():
			return types.Int(exact.Num().Int64())
		case exact.IsInt() && exact.Num().IsUint64():
			return types.Uint(exact.Num().Uint64())
		}
		nearest, _ := exact.Float64()
		if printed, ok := new(big.Rat).SetString(strconv.FormatFloat(nearest, 'g', -1, 64)); ok && printed.Cmp(exact) == 0 {
			return types.Double(nearest)
		}
	}
	return types.NewErr("the number %s has too many digits to be used exactly", words.Clip(literal, 40))
}
