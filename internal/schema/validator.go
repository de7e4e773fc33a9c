// Package schema works on JSON Schema 2020-12: it validates with errors that a
// model can act on, edits a tool's arguments, makes examples, ports and folds a schema
// for a model API, and tells what a value will be like before it exists.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/words"
)

// Validator checks values against one schema. It is safe for concurrent use.
type Validator struct {
	compiled *jsonschema.Schema
	document any
	repeats  repeats

	// Loosened lists what the schema demands that could not be enforced.
	Loosened []string
}

const location = "mem:schema"

// Compile prepares a schema for validation. It never opens a file or a URL.
func Compile(schema []byte) (*Validator, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return nil, err
	}
	patterns := patternCache{}
	v := &Validator{Loosened: loosen(document, patterns)}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.UseRegexpEngine(patterns.compile)
	if v.compiled, v.document, err = compile(compiler, document); err != nil {
		return nil, err
	}
	checkTagsFirst(v.compiled, map[*jsonschema.Schema]bool{})
	v.repeats.watch(v.compiled, map[*jsonschema.Schema]bool{})
	return v, nil
}

// Validate returns an error that names each field at fault and what it expects.
func (v *Validator) Validate(value rawjson.Value) error {
	instance, err := Decode(value)
	if err != nil {
		return err
	}
	err = v.repeats.validate(v.compiled, instance)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return errors.New(explainer{v.document, instance}.describe(invalid))
	}
	return err
}

// Decode returns value as maps, slices and json.Number.
func Decode(value rawjson.Value) (decoded any, err error) {
	switch value.Kind() {
	case rawjson.Object:
		object := map[string]any{}
		for name, member := range value.Members() {
			if object[name], err = Decode(member); err != nil {
				return nil, err
			}
		}
		return object, nil
	case rawjson.Array:
		array := []any{}
		for item := range value.Items() {
			if decoded, err = Decode(item); err != nil {
				return nil, err
			}
			array = append(array, decoded)
		}
		return array, nil
	case rawjson.Number:
		if !Tractable(value.Raw()) {
			return nil, fmt.Errorf("the number %s has more than %d digits when written out", words.Clip(value.Raw(), 24), maxDigits)
		}
		return json.Number(value.Raw()), nil
	case rawjson.String:
		return value.Text(), nil
	case rawjson.Bool:
		return value.True(), nil
	default:
		return nil, nil
	}
}

const maxDigits = 1000

// Tractable reports whether exact arithmetic on a JSON number is cheap. A dozen
// bytes such as 1e999999999 would otherwise take gigabytes.
func Tractable(number string) bool {
	exponent := 0
	if at := strings.IndexAny(number, "eE"); at >= 0 {
		var err error
		if exponent, err = strconv.Atoi(number[at+1:]); err != nil {
			return false
		}
	}
	return len(number) <= maxDigits && -maxDigits <= exponent && exponent <= maxDigits
}
