package rawjson

import (
	"bytes"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"
)

// Append appends the value without the white space between its tokens.
func (v Value) Append(dst []byte) []byte {
	if v.spans == nil {
		return append(dst, v.raw...)
	}
	from := 0
	for i := 0; i < len(v.raw); i++ {
		if c := v.raw[i]; c == '"' {
			i = stringEnd(v.raw, i) - 1
		} else if c <= ' ' {
			dst = append(dst, v.raw[from:i]...)
			from = i + 1
		}
	}
	return append(dst, v.raw[from:]...)
}

// AppendString appends text as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // the error only reports that replacement
	return dst
}

// AppendStrings appends an array of strings.
func AppendStrings(dst []byte, texts []string) []byte {
	dst = append(dst, '[')
	for _, text := range texts {
		dst = AppendString(AppendComma(dst), text)
	}
	return append(dst, ']')
}

// AppendComma prepares an open array or object for its next entry.
func AppendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

// AppendName begins the next member of an open object.
func AppendName(dst []byte, name string) []byte {
	return append(AppendString(AppendComma(dst), name), ':')
}

// AppendMember appends the next member of an open object.
func AppendMember(dst []byte, name string, value Value) []byte {
	return value.Append(AppendName(dst, name))
}

// Marshal is json.Marshal without the escaping of <, > and &, which costs a model tokens.
func Marshal(value any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n")), err
}
