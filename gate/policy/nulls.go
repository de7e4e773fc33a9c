package policy

import (
	"bytes"
	"errors"
	"maps"

	"github.com/toolgate/toolgate/internal/expr"
	"github.com/toolgate/toolgate/internal/rawjson"
)

var errNull = errors.New("a field is null, which the API may take as absent")

// nullsAbsent returns the variables as an API has them that takes null for absent, as
// any does in a form or a query. It returns nil if there is no null.
func nullsAbsent(vars expr.Vars, written []byte, args rawjson.Value) expr.Vars {
	if !bytes.Contains(written, []byte("null")) {
		return nil
	}
	vars = maps.Clone(vars)
	vars["args"] = expr.JSON(rawjson.Trusted(appendWithoutNulls(nil, args)))
	return vars
}

func appendWithoutNulls(dst []byte, value rawjson.Value) []byte {
	switch value.Kind() {
	case rawjson.Object:
		dst = append(dst, '{')
		for name, member := range value.Members() {
			if member.Kind() != rawjson.Null {
				dst = appendWithoutNulls(rawjson.AppendName(dst, name), member)
			}
		}
		return append(dst, '}')
	case rawjson.Array:
		dst = append(dst, '[')
		for item := range value.Items() {
			dst = appendWithoutNulls(rawjson.AppendComma(dst), item)
		}
		return append(dst, ']')
	default:
		return value.Append(dst)
	}
}

// holds fails if the rule is lenient only because a null counts as present.
func (r *rule) holds(vars, nullsAbsent expr.Vars) (bool, error) {
	holds, err := r.when.Bool(vars)
	if lenient := holds == (r.verdict.Action == Allow); err != nil || !lenient || nullsAbsent == nil {
		return holds, err
	}
	if otherwise, err := r.when.Bool(nullsAbsent); err == nil && otherwise != holds {
		return false, errNull
	}
	return holds, nil
}
