package expr

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/toolgate/toolgate/internal/rawjson"
)

const maxResult = 256 << 20

var errTooLarge = errors.New("the result is larger than the limit of 256 MiB")

// encoder writes a result as JSON.
type encoder struct {
	normal bool // even what was only selected takes the one spelling of its value
}

func (e encoder) append(dst []byte, value ref.Val) (_ []byte, err error) {
	if len(dst) > maxResult {
		return nil, errTooLarge
	}
	if w, ok := value.(written); ok && !e.normal {
		return w.appendJSON(dst)
	}
	switch v := value.(type) {
	case decimal:
		exact, err := exactly(v)
		if err != nil {
			return nil, err
		}
		return decimal{computed: exact}.appendJSON(dst)
	case *types.Err:
		return nil, v
	case *types.Optional:
		if !v.HasValue() {
			return nil, errors.New("the result holds an absent value; write [?x] or {?'name': x} to leave it out")
		}
		return e.append(dst, v.GetValue())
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
		return e.appendObject(dst, v)
	case traits.Lister:
		dst = append(dst, '[')
		for items := v.Iterator(); items.HasNext() == types.True; {
			if dst, err = e.append(rawjson.AppendComma(dst), items.Next()); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	}
	return nil, fmt.Errorf("the result is of type %s, which JSON cannot hold; wrap it in string()", value.Type().TypeName())
}

func (e encoder) appendObject(dst []byte, object traits.Mapper) (_ []byte, err error) {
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
		if dst, err = e.append(rawjson.AppendName(dst, string(name)), object.Get(name)); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}
