package stackone

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/stackonetest"
)

func FuzzFlatten(f *testing.F) {
	for _, action := range stackonetest.Actions("acme") {
		f.Add(action.Schema, `{"properties":{"body":{"$ref":"#"},"query":{"anyOf":[{"$ref":"#/properties/query/anyOf/0"}]}}}`)
	}
	f.Fuzz(func(t *testing.T, one, other string) {
		if _, err := rawjson.Parse([]byte("[" + one + "," + other + "]")); err != nil || !json.Valid([]byte(one)) || !json.Valid([]byte(other)) {
			return
		}
		s := flatten([]string{one, other})
		require.True(t, json.Valid(s.schema), string(s.schema))
		require.Len(t, s.placeOf, len(s.params), "no two arguments have one name")
	})
}
