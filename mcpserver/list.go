package mcpserver

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
)

// A page ends at whichever comes first.
const (
	pageTools = 1000
	pageBytes = 2 << 20
)

// Definition returns a tool as tools/list gives it.
func Definition(tool *toolgate.Tool) (*mcp.Tool, error) {
	definition, _, err := define(tool)
	return definition, err
}

func define(tool *toolgate.Tool) (definition *mcp.Tool, size int, err error) {
	schema, err := tool.ModelSchema()
	if err != nil {
		return nil, 0, err
	}
	effect := tool.Effect()
	definition = &mcp.Tool{
		Name: tool.Name(), Description: tool.Description(), InputSchema: schema,
		Annotations: &mcp.ToolAnnotations{
			ReadOnlyHint:    effect == toolgate.Read,
			IdempotentHint:  effect == toolgate.Read,
			DestructiveHint: new(effect == toolgate.Destructive),
		},
	}
	return definition, len(schema) + len(definition.Description), nil
}

// list uses the name of a page's first tool as its cursor, which stays right if the list changes.
func (s *Server) list(ctx context.Context, request *mcp.ListToolsRequest) (mcp.Result, error) {
	tools, err := s.scope(ctx, headerOf(request.Extra))
	if err != nil {
		return nil, err
	}
	var cursor string
	if request.Params != nil {
		cursor = request.Params.Cursor
	}
	if cursor != "" && tools.Lookup(cursor) == nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "the cursor is not valid; list from the start"}
	}
	page := &mcp.ListToolsResult{Tools: []*mcp.Tool{}, Cacheable: mcp.Cacheable{CacheScope: "private"}}
	total := 0
	for tool := range tools.All() {
		if cursor != "" && tool.Name() != cursor {
			continue
		}
		if cursor = ""; len(page.Tools) == pageTools || total >= pageBytes {
			page.NextCursor = tool.Name()
			break
		}
		definition, size, err := define(tool)
		if err != nil {
			s.options.Logger.Warn("skipped a tool", "reason", err.Error())
			continue
		}
		page.Tools, total = append(page.Tools, definition), total+size
	}
	return page, nil
}
