package toolgate

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/words"
)

var locations = []string{"path", "query", "header", "cookie", "body"}

// Flatten turns a nested request, {path, query, header, cookie, body} under the
// API's own names, into the tool's flat arguments.
func (t *Tool) Flatten(request any) (json.RawMessage, error) {
	c, err := t.compile()
	if err != nil {
		return nil, t.notSent(err)
	}
	nested, err := t.parseArguments(request)
	if err != nil {
		return nil, t.notSent(err)
	}
	flat := []byte{'{'}
	for in, part := range nested.Members() {
		if flat, err = appendFlattened(flat, c.shown, in, part); err != nil {
			return nil, t.notSent(err)
		}
	}
	return append(flat, '}'), nil
}

func appendFlattened(flat []byte, params []Param, in string, part rawjson.Value) ([]byte, error) {
	if !slices.Contains(locations, in) {
		return nil, invalid("%q is not a part of a request%s; the parts are %s",
			words.Clip(in, 80), words.Suggest(in, slices.Values(locations)), strings.Join(locations, ", "))
	}
	here := slices.DeleteFunc(slices.Clone(params), func(p Param) bool { return p.In != in })
	if len(here) == 1 && here[0].Key == "" {
		return rawjson.AppendMember(flat, here[0].Name, part), nil
	}
	if kind := part.Kind(); kind != rawjson.Object && kind != rawjson.Null {
		return nil, invalid("%s: expected object, got %v", in, kind)
	}
	for key, value := range part.Members() {
		i := slices.IndexFunc(here, func(p Param) bool { return p.hasKey(key) })
		if i < 0 {
			return nil, misplaced(params, here, in, key)
		}
		flat = rawjson.AppendMember(flat, here[i].Name, value)
	}
	return flat, nil
}

func misplaced(params, here []Param, in, key string) error {
	if i := slices.IndexFunc(params, func(p Param) bool { return p.Key != "" && p.hasKey(key) }); i >= 0 {
		return invalid("%s: %q belongs under %s", in, key, params[i].In)
	}
	var keys []string
	for _, p := range here {
		keys = append(keys, p.Key)
	}
	return invalid("%s: %s", in, unknownArgument(key, keys))
}
