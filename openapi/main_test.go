package openapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/apitest"
	"github.com/toolgate/toolgate/openapi"
)

// spec is a document with one operation, named op, in YAML's flow style.
type spec struct {
	version   string // 3.0.3 unless given
	route     string // "post /x" unless given
	operation string // the members of the Operation Object
	rest      string // further lines at the top
}

func (s spec) String() string {
	version, route := "openapi: "+s.version, s.route
	switch s.version {
	case "":
		version = "openapi: 3.0.3"
	case "2.0":
		version = "swagger: '2.0'"
	}
	if route == "" {
		route = "post /x"
	}
	method, path, _ := strings.Cut(route, " ")
	return fmt.Sprintf("%s\npaths: {%q: {%s: {operationId: op, %s}}}\n%s", version, path, method, s.operation, s.rest)
}

func (s spec) tool(t require.TestingT, settings toolgate.Settings) *toolgate.Tool {
	if settings.Logger == nil {
		settings.Logger = new(apitest.Log).Logger()
	}
	tools, err := openapi.Parse([]byte(s.String()), settings)
	require.NoError(t, err)
	tool, err := tools.Tool("op")
	require.NoError(t, err)
	return tool
}

func (s spec) send(t *testing.T, settings toolgate.Settings, args string) apitest.Request {
	t.Helper()
	api := apitest.New(t)
	settings.BaseURL = api.URL
	_, err := s.tool(t, settings).Call(t.Context(), args)
	require.NoError(t, err)
	return api.Only(t)
}

func (s spec) refuses(t *testing.T, args, want string) {
	t.Helper()
	api := apitest.New(t)
	_, err := s.tool(t, toolgate.Settings{BaseURL: api.URL}).Call(t.Context(), args)
	require.ErrorIs(t, err, toolgate.ErrInvalidArguments, args)
	require.ErrorContains(t, err, want)
	require.Empty(t, api.Requests())
}

func (s spec) schema(t *testing.T) string {
	t.Helper()
	tool := s.tool(t, toolgate.Settings{})
	require.NoError(t, tool.Check())
	schema, err := tool.InputSchema()
	require.NoError(t, err)
	return string(schema)
}

func body(mediaType, media string) string {
	return fmt.Sprintf("requestBody: {required: true, content: {%q: {%s}}}", mediaType, media)
}

func jsonBody(schema string) string { return body("application/json", "schema: "+schema) }

func ref(name string) string { return `{$ref: "#/components/schemas/` + name + `"}` }

func schemas(members string) string { return "components: {schemas: {" + members + "}}" }
