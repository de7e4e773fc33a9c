package rawjson

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Canonical gives valid JSON one spelling, whatever the order of its members and however
// its text and numbers are written. It is for comparing: unlike RFC 8785, it loses no digit.
func Canonical(data []byte) []byte {
	ordered, _ := jsontext.AppendFormat(nil, data, jsontext.ReorderRawObjects(true)) // it is valid
	text, out := string(ordered), ordered[:0]
	for i := 0; i < len(text); {
		end := i + 1
		switch c := text[i]; {
		case c == '"':
			end = stringEnd(text, i)
			out = append(out, text[i:end]...)
		case c == '-' || '0' <= c && c <= '9':
			end = len(text) - len(strings.TrimLeft(text[i:], "0123456789+-.eE"))
			out = append(out, canonicalNumber(text[i:end])...)
		default:
			out = append(out, c)
		}
		i = end
	}
	return out
}

// CanonicalText is [Value.Text], with one spelling for equal numbers.
func (v Value) CanonicalText() string {
	if v.Kind() == Number {
		return canonicalNumber(v.raw)
	}
	return v.Text()
}

// canonicalNumber writes a number with no exponent and no needless zero. One whose
// exponent would make it very long is left as it is.
func canonicalNumber(number string) string {
	const longestShift = 64
	if !strings.ContainsAny(number, ".eE") && number != "-0" {
		return number
	}
	unsigned := strings.TrimPrefix(number, "-")
	mantissa, exponent, _ := strings.Cut(strings.ToLower(unsigned), "e")
	shift, err := strconv.Atoi(cmp.Or(exponent, "0"))
	if err != nil || shift < -longestShift || shift > longestShift {
		return number
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	before, after := max(-shift, 0), max(shift, 0)
	digits, point := strings.Repeat("0", before)+whole+fraction+strings.Repeat("0", after), len(whole)+after
	plain := cmp.Or(strings.TrimLeft(digits[:point], "0"), "0") + strings.TrimRight("."+strings.TrimRight(digits[point:], "0"), ".")
	if plain != "0" && unsigned != number {
		return "-" + plain
	}
	return plain
}
