package openapi_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/apitest"
	"github.com/toolgate/toolgate/openapi"
)

func TestOperationsThatShareComponentsAreReadInParallel(t *testing.T) {
	const size = 40
	var paths, schemas strings.Builder
	for i := range size {
		content := fmt.Sprintf(`content: {application/json: {schema: {$ref: "#/components/schemas/S%d"}}}`, i)
		fmt.Fprintf(&paths, "  /p%d: {post: {requestBody: {%s}, responses: {200: {%[2]s}}}}\n", i, content)
		fmt.Fprintf(&schemas, `    S%d: {allOf: [{$ref: "#/components/schemas/Base"}], properties: {next: {$ref: "#/components/schemas/S%d"}, lost: {$ref: "#/nowhere"}}}`+"\n", i, (i+7)%size)
	}
	document := "openapi: 3.0.3\ninfo: {title: T, version: '1'}\npaths:\n" + paths.String() + "components:\n  schemas:\n" + schemas.String() +
		"    Base: {required: [id], properties: {id: {type: string, readOnly: true}}}\n"
	load := func() *toolgate.Set {
		tools, err := openapi.Parse([]byte(document), toolgate.Settings{BaseURL: "http://127.0.0.1:1", Logger: new(apitest.Log).Logger()})
		require.NoError(t, err)
		return tools
	}
	read := func(tool *toolgate.Tool) string {
		input, err := tool.InputSchema()
		assert.NoError(t, err)
		call, err := tool.Prepare(t.Context(), nil)
		assert.NoError(t, err)
		return string(input) + string(tool.ReplySchema()) + call.URL
	}
	alone := map[string]string{}
	for tool := range load().All() {
		alone[tool.Name()] = read(tool)
	}
	var readers sync.WaitGroup
	for tool := range load().All() {
		readers.Go(func() { assert.Equal(t, alone[tool.Name()], read(tool)) })
	}
	readers.Wait()
}
