package expr

import (
	"errors"
	"reflect"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// decimal is a number that is no plain 64-bit integer.
type decimal struct{ literal string }

func (d decimal) appendJSON(dst []byte) ([]byte, error) { return append(dst, d.literal...), nil }

func (d decimal) ConvertToNative(reflect.Type) (any, error) { return nil, errors.ErrUnsupported }
func (d decimal) ConvertToType(to ref.Type) ref.Val         { return number(d.literal).ConvertToType(to) }
func (d decimal) Equal(other ref.Val) ref.Val               { return number(d.literal).Equal(other) }
func (d decimal) Type() ref.Type                            { return types.NewOpaqueType("decimal") }
func (d decimal) Value() any                                { return d.literal }
