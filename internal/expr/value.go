package expr

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"sync"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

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

// JSON makes a variable's value. An absent value reads as null.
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
		return types.NewStringInterfaceMap(adapter{}, v.members)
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

func appendJSON(dst []byte, value ref.Val) (_ []byte, err error) {
	switch v := value.(type) {
	case *types.Err:
		return nil, v
	case written:
		return v.appendJSON(dst)
	case *types.Optional:
		if !v.HasValue() {
			return nil, errors.New("the result holds an absent value; write [?x] or {?'name': x} to leave it out")
		}
		return appendJSON(dst, v.GetValue())
	case types.Null:
		return append(dst, "null"...), nil
	case types.Bool:
		return strconv.AppendBool(dst, bool(v)), nil
	case types.Int:
		return strconv.AppendInt(dst, int64(v), 10), nil
	case types.Uint:
		return strconv.AppendUint(dst, uint64(v), 10), nil
	case types.Double:
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return nil, fmt.Errorf("the result is %v, which JSON cannot hold", v)
		}
		if v == 0 { // and not -0
			return append(dst, '0'), nil
		}
		return strconv.AppendFloat(dst, float64(v), 'f', -1, 64), nil
	case types.String:
		return rawjson.AppendString(dst, string(v)), nil
	case traits.Mapper:
		return appendObject(dst, v)
	case traits.Lister:
		dst = append(dst, '[')
		for items := v.Iterator(); items.HasNext() == types.True; {
			if dst, err = appendJSON(rawjson.AppendComma(dst), items.Next()); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	}
	return nil, fmt.Errorf("the result is of type %s, which JSON cannot hold; wrap it in string()", value.Type().TypeName())
}

func appendObject(dst []byte, object traits.Mapper) (_ []byte, err error) {
	var names []types.String
	for keys := object.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		name, ok := key.(types.String)
		if !ok {
			return nil, fmt.Errorf("the result has a key of type %s, which JSON cannot hold", key.Type().TypeName())
		}
		names = append(names, name)
	}
	slices.Sort(names)
	dst = append(dst, '{')
	for _, name := range names {
		if dst, err = appendJSON(rawjson.AppendName(dst, string(name)), object.Get(name)); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}
