// Command quickstart turns the example shop's document into tools, serves them
// over MCP, and calls them as an agent would. It needs no key and no network.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/mcpserver"
	"github.com/toolgate/toolgate/openapi"
	"github.com/toolgate/toolgate/sandbox"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	api := httptest.NewServer(sandbox.New())
	defer api.Close()

	tools, err := openapi.Parse(sandbox.Shop, toolgate.Settings{BaseURL: api.URL})
	if err != nil {
		return err
	}
	server := httptest.NewServer(mcpserver.New(tools, mcpserver.Options{}))
	defer server.Close()

	return playAgent(ctx, server.URL)
}

// playAgent is a scripted MCP client. No model is involved.
func playAgent(ctx context.Context, endpoint string) error {
	client := mcp.NewClient(&mcp.Implementation{Name: "quickstart"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: endpoint}, nil)
	if err != nil {
		return err
	}
	defer session.Close()

	fmt.Println("An MCP client sees these tools:")
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		fmt.Printf("  %-13s %s\n", tool.Name, tool.Description)
	}
	for _, step := range [][2]string{
		{"getOrder", `{"id":"o-1001"}`},
		{"createRefund", `{"id":"o-1001","amout":500}`},
		{"createRefund", `{"id":"o-1001","amount":500}`},
	} {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: step[0], Arguments: json.RawMessage(step[1])})
		if err != nil {
			return err
		}
		fmt.Printf("\nIt calls %s %s\n", step[0], step[1])
		for _, content := range result.Content {
			if text, ok := content.(*mcp.TextContent); ok {
				fmt.Println("  " + text.Text)
			}
		}
	}
	return nil
}
