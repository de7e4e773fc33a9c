package upload

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/rawjson"
)

// Place is the names that lead to a value among a call's arguments.
type Place []string

// each stands in a Place for every item of an array.
const each = "[]"

func (p Place) among(places []Place) bool {
	return slices.ContainsFunc(places, func(other Place) bool { return slices.Equal(p, other) })
}

// Encoded returns the places in args of the files' contents that go out as base64 inside JSON.
func Encoded(whole []byte, args rawjson.Value) (places []Place) {
	if !bytes.Contains(whole, []byte(inJSON.format)) {
		return nil
	}
	walk(whole, args, &walker{visit: func(dst []byte, at file, _ rawjson.Value, place []string) []byte {
		if content := Place(slices.Concat(place, []string{at.content})); at.form == inJSON && !content.among(places) {
			places = append(places, content)
		}
		return dst
	}})
	return places
}

// Summarize returns args with the size and SHA-256 of each content at the places,
// and reports whether there was one. What is not base64 stays as it is.
func Summarize(args rawjson.Value, places []Place) (summary rawjson.Value, changed bool) {
	if len(places) == 0 {
		return args, false
	}
	var write func([]byte, rawjson.Value, Place) []byte
	write = func(dst []byte, value rawjson.Value, at Place) []byte {
		switch kind := value.Kind(); {
		case kind == rawjson.Array:
			dst = append(dst, '[')
			for item := range value.Items() {
				dst = write(rawjson.AppendComma(dst), item, append(at, each))
			}
			return append(dst, ']')
		case kind == rawjson.Object:
			dst = append(dst, '{')
			for name, member := range value.Members() {
				dst = write(rawjson.AppendName(dst, name), member, append(at, name))
			}
			return append(dst, '}')
		case kind == rawjson.String && at.among(places):
			if content, err := Decode(value.Text()); err == nil {
				changed = true
				return fmt.Appendf(dst, `{"size":%d,"sha256":"%x"}`, len(content), sha256.Sum256(content))
			}
		}
		return value.Append(dst)
	}
	summary = rawjson.Trusted(write(nil, args, nil))
	return summary, changed
}

// Decode reads standard base64, padded or not.
func Decode(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=\r\n"))
}
