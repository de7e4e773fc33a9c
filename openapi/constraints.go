package openapi

import (
	"math/big"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/schema"
)

var typeNames = []string{"object", "array", "string", "integer", "number", "boolean", "null"}

// typeSet has a bit for each of typeNames. The empty set allows any type.
type typeSet uint8

func typeNamed(name string) typeSet {
	switch name = strings.ToLower(name); name {
	case "file":
		name = "string"
	case "int", "long":
		name = "integer"
	case "float", "double":
		name = "number"
	case "bool":
		name = "boolean"
	}
	if i := slices.Index(typeNames, name); i >= 0 {
		return 1 << i
	}
	return 0
}

func (t typeSet) has(name string) bool { return t&typeNamed(name) != 0 }

func (t typeSet) allows(kind rawjson.Kind) bool {
	return t == 0 || t.has(kind.String()) || kind == rawjson.Number && t.has("integer")
}

func (t typeSet) append(dst []byte) []byte {
	names := make([]string, 0, 8)
	for i, name := range typeNames {
		if t&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	switch len(names) {
	case 0:
		return dst
	case 1:
		return rawjson.AppendString(rawjson.AppendName(dst, "type"), names[0])
	}
	return rawjson.AppendStrings(rawjson.AppendName(dst, "type"), names)
}

func (c *converter) readTypes(s survey) (types typeSet) {
	if !s.types.Exists() {
		return 0
	}
	listed := []rawjson.Value{s.types}
	if s.types.Kind() == rawjson.Array {
		listed = slices.Collect(s.types.Items())
	}
	for _, name := range listed {
		one := typeNamed(strings.Trim(name.Raw(), `"`)) // in YAML, a bare null is not a string
		if one == 0 {
			c.loosen("type names no JSON type")
			return 0
		}
		types |= one
	}
	if s.nullable && types != 0 {
		types |= typeNamed("null")
	}
	return types
}

// longestExample keeps the examples that show a format, and drops whole sample payloads.
const longestExample = 256

// writeConstraint writes a keyword that holds no schema.
func (c *converter) writeConstraint(dst []byte, keyword string, value, parent rawjson.Value, types typeSet) []byte {
	wellFormed := true
	switch keyword {
	case "title", "format", "contentEncoding", "contentMediaType":
		if value.Kind() != rawjson.String || value.Raw() == `""` {
			return dst
		}
	case "deprecated", "uniqueItems":
		if !value.True() {
			return dst
		}
	case "default":
		if !illustrates(value, types) {
			return dst
		}
	case "example", "examples":
		return writeExample(dst, keyword, value, parent, types)
	case "const":
		wellFormed = tractable(value)
	case "enum":
		return c.writeEnum(dst, value, parent, types)
	case "pattern":
		return c.writePattern(dst, value)
	case "dependentRequired":
		dst = append(rawjson.AppendName(dst, keyword), '{')
		for name, list := range value.Members() {
			dst = rawjson.AppendStrings(rawjson.AppendName(dst, name), distinct(list.Texts()))
		}
		return append(dst, '}')
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
		"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains":
		return c.writeBound(dst, keyword, value, parent)
	case "$dynamicRef", "$recursiveRef":
		c.loosen(keyword + " is not supported")
		return dst
	default:
		return dst
	}
	if !wellFormed {
		c.loosen(keyword + " is malformed")
		return dst
	}
	return rawjson.AppendMember(dst, keyword, value)
}

// illustrates reports whether a default or example would help a model. One with
// a "$ref" in it would be taken for a reference by some.
func illustrates(value rawjson.Value, types typeSet) bool {
	return len(value.Raw()) <= longestExample && types.allows(value.Kind()) && !strings.Contains(value.Raw(), `"$ref"`)
}

func writeExample(dst []byte, keyword string, value, parent rawjson.Value, types typeSet) []byte {
	if keyword == "examples" {
		value = value.First()
	} else if parent.Get("examples").First().Exists() {
		return dst
	}
	if !value.Exists() || !illustrates(value, types) {
		return dst
	}
	return append(value.Append(append(rawjson.AppendName(dst, "examples"), '[')), ']')
}

func (c *converter) writePattern(dst []byte, value rawjson.Value) []byte {
	if value.Kind() != rawjson.String {
		c.loosen("pattern is malformed")
		return dst
	}
	// As written, a JavaScript literal such as /^a+$/i can match nothing.
	if strings.HasPrefix(value.Raw(), `"/^`) || strings.HasPrefix(value.Raw(), `"/`) && strings.HasSuffix(strings.TrimRight(value.Raw(), `gimsuy"`), "$/") {
		c.loosen("pattern is a JavaScript literal")
		return dst
	}
	return rawjson.AppendMember(dst, "pattern", value)
}

// numberIn returns the number that value is or spells.
func numberIn(value rawjson.Value) (literal string, ok bool) {
	if value.Kind() == rawjson.String {
		literal = value.Text()
		for len(literal) > 1 && literal[0] == '0' && literal[1] != '.' {
			literal = literal[1:]
		}
		value, _ = rawjson.Parse([]byte(literal)) // anything else is no number
	}
	return value.Raw(), value.Kind() == rawjson.Number && schema.Tractable(value.Raw())
}

func tractable(value rawjson.Value) bool {
	_, err := schema.Decode(value)
	return err == nil
}

var exclusiveOf = map[string]string{"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}

func (c *converter) writeBound(dst []byte, keyword string, value, parent rawjson.Value) []byte {
	exclusive := strings.HasPrefix(keyword, "exclusive")
	if exclusive && value.Kind() == rawjson.Bool { // before 3.1, it qualifies minimum or maximum
		return dst
	}
	literal, ok := numberIn(value)
	switch {
	case !ok || exclusive:
	case exclusiveOf[keyword] != "":
		if parent.Get(exclusiveOf[keyword]).True() {
			keyword = exclusiveOf[keyword]
		}
	case keyword == "multipleOf":
		number, _ := new(big.Rat).SetString(literal)
		ok = number.Sign() > 0
	default:
		literal = strings.TrimSuffix(literal, ".0")
		if ok = strings.Trim(literal, "0123456789") == ""; ok && len(literal) > 9 {
			return dst // larger than any argument, and than some validators' integers
		}
	}
	if !ok {
		c.loosen(keyword + " is malformed")
		return dst
	}
	return append(rawjson.AppendName(dst, keyword), literal...)
}

// writeEnum mends values that were written as the wrong type, such as 1 for "1".
func (c *converter) writeEnum(dst []byte, values, parent rawjson.Value, types typeSet) []byte {
	out := append(rawjson.AppendName(dst, "enum"), '[')
	usable, hasNull := false, false
	for value := range values.Items() {
		kind, text := value.Kind(), ""
		if !types.allows(kind) {
			text = value.Text()
		}
		number, isNumber := "", false
		if text != "" {
			number, isNumber = numberIn(value)
		}
		switch {
		case kind == rawjson.Null:
			hasNull, usable = true, usable || types == 0 || types == typeNamed("null")
			continue
		case types.allows(kind) && (kind == rawjson.String || tractable(value)):
			out = value.Append(rawjson.AppendComma(out))
		case text != "" && types.has("string"):
			out = rawjson.AppendString(rawjson.AppendComma(out), text)
		case isNumber && types.allows(rawjson.Number):
			out = append(rawjson.AppendComma(out), number...)
		case types.has("boolean") && (text == "true" || text == "false"):
			out = append(rawjson.AppendComma(out), text...)
		default:
			continue
		}
		usable = true
	}
	if !usable {
		c.loosen("enum has no value of the schema's type")
		return dst
	}
	if hasNull || parent.Get("nullable").Or(parent.Get("x-nullable")).True() {
		out = append(rawjson.AppendComma(out), "null"...)
	}
	return append(out, ']')
}
