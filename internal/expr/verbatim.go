package expr

import (
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/toolgate/toolgate/internal/rawjson"
)

// Verbatim is [JSON] for data that is passed on: it takes any number, and each part remembers how it was written.
func Verbatim(raw rawjson.Value) *Value { return &Value{raw: raw, verbatim: true} }

// written is a value that knows its own JSON.
type written interface {
	ref.Val
	appendJSON(dst []byte) ([]byte, error)
}

type writtenList struct {
	traits.Lister
	raw rawjson.Value
}

func (l *writtenList) appendJSON(dst []byte) ([]byte, error) { return l.raw.Append(dst), nil }

func (l *writtenList) IsZeroValue() bool { return l.Size() == types.IntZero }

type writtenObject struct {
	orderedObject
	raw rawjson.Value
}

func (o *writtenObject) appendJSON(dst []byte) ([]byte, error) { return o.raw.Append(dst), nil }

func verbatim(raw rawjson.Value) ref.Val {
	switch raw.Kind() {
	case rawjson.Object:
		members := map[string]any{}
		for name, member := range raw.Members() {
			members[name] = Verbatim(member)
		}
		return &writtenObject{orderedObject{types.NewStringInterfaceMap(adapter{}, members)}, raw}
	case rawjson.Array:
		var items []any
		for item := range raw.Items() {
			items = append(items, Verbatim(item))
		}
		return &writtenList{types.NewList(adapter{}, items), raw}
	case rawjson.Number:
		if n, err := strconv.ParseInt(raw.Raw(), 10, 64); err == nil && raw.Raw() != "-0" {
			return types.Int(n)
		}
		return decimal{literal: raw.Raw()}
	default:
		return JSON(raw).convert()
	}
}

// Members makes an object out of values that are already made, each a *Value.
func Members(members map[string]any) any { return types.NewStringInterfaceMap(adapter{}, members) }
