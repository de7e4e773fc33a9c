package openapi_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
)

func TestPinsReachIntoAWholeBody(t *testing.T) {
	s := spec{
		operation: jsonBody(`{oneOf: [` + ref("A") + `, {type: object, required: [b], properties: {b: {}}, additionalProperties: false}, {type: array}]}`),
		rest:      schemas(`A: {type: object, required: [a, tenant], properties: {a: {}, tenant: {type: integer}}}`),
	}
	plain := toolgate.Settings{BaseURL: "http://127.0.0.1", Pin: map[string]any{"tenant": "7"}}
	secret := toolgate.Settings{BaseURL: "http://127.0.0.1", Auth: toolgate.Auth{Pin: map[string]string{"tenant": "7"}}}
	for _, settings := range []toolgate.Settings{plain, secret} {
		require.JSONEq(t, `{"a":1,"tenant":7}`, s.send(t, settings, `{"body":{"a":1}}`).Body)
		require.JSONEq(t, `{"b":1}`, s.send(t, settings, `{"body":{"b":1}}`).Body)
		tool := s.tool(t, settings)
		for _, body := range []string{`{"a":1,"tenant":8}`, `{"a":1,"tenant":null}`, `{"a":1,"Tenant":8}`, `{"a":1,"tenant[]":8}`, `[{"tenant":8}]`} {
			_, err := tool.Prepare(t.Context(), `{"body":`+body+`}`)
			require.ErrorIs(t, err, toolgate.ErrInvalidArguments, body)
			require.ErrorContains(t, err, "is pinned", body)
		}
		example, err := tool.ExampleRequest()
		require.NoError(t, err)
		require.NotContains(t, string(example), "tenant")
	}
	const same = `{"body":{"a":1,"tenant":7}}`
	s.send(t, plain, same)
	_, err := s.tool(t, secret).Prepare(t.Context(), same)
	require.ErrorContains(t, err, "is pinned", "a right guess at a secret must look like a wrong one")
	call, err := s.tool(t, secret).Prepare(t.Context(), `{"body":{"a":1}}`)
	require.NoError(t, err)
	require.JSONEq(t, `{"a":1,"tenant":"[redacted]"}`, call.Body)
}

func TestPinnedTextTakesItsArgumentsType(t *testing.T) {
	s := spec{
		operation: jsonBody(`{properties: {i: ` + ref("I") + `, n: {type: number, nullable: true}, b: {type: boolean}, s: {type: string}, odd: {type: integer}}}`),
		rest:      schemas(`I: {type: integer}`),
	}
	sent := s.send(t, toolgate.Settings{
		Pin:  map[string]any{"i": "7", "b": "true", "s": "7", "odd": "me"},
		Auth: toolgate.Auth{Pin: map[string]string{"n": "1.5"}},
	}, `{}`)
	require.JSONEq(t, `{"i":7,"n":1.5,"b":true,"s":"7","odd":"me"}`, sent.Body)
}
