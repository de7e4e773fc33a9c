package toolgate_test

import (
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/mcpserver"
)

func Example_servingMCP() {
	tools, stop := shopTools(toolgate.Settings{})
	defer stop()

	server := httptest.NewServer(mcpserver.New(tools, mcpserver.Options{}))
	defer server.Close()

	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: server.URL}, nil)
	if err != nil {
		log.Print(err)
		return
	}
	defer session.Close()
	for tool, err := range session.Tools(ctx, nil) {
		fmt.Println(tool.Name, err)
	}
	// Output:
	// listOrders <nil>
	// getOrder <nil>
	// createRefund <nil>
}
