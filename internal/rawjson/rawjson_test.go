package rawjson_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/rawjson"
)

func decode(value rawjson.Value) any {
	switch value.Kind() {
	case rawjson.Object:
		object := map[string]any{}
		for name, member := range value.Members() {
			object[name] = decode(member)
		}
		return object
	case rawjson.Array:
		array := []any{}
		for item := range value.Items() {
			array = append(array, decode(item))
		}
		return array
	case rawjson.String:
		return value.Text()
	case rawjson.Number:
		return json.Number(value.Raw())
	case rawjson.Bool:
		return value.True()
	default:
		return nil
	}
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		` { "a\\" : [ 1.5e3 , {"b\"]":null} , [ ] ] , "c":true, "a\\":"\ud83d\ude00" } `, `"\\\\"`, `[1,]`, `]{"`, `{"a":"\ud800"}`, ``,
		"[" + strings.Repeat(`{"a":[0]},`, 30000) + "1]",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, err := rawjson.ParseLoose(text, 10000)
		require.Equal(t, json.Valid([]byte(text)) && utf8.ValidString(text), err == nil, err)
		if err != nil {
			return
		}
		var want any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&want))
		require.Equal(t, want, decode(value))
		require.Equal(t, want, decode(rawjson.Trusted(value.Append(nil))))
	})
}
