// Command quickstart is the README's program. It refunds an order in the sandbox.
package main

import (
	"context"
	"fmt"
	"net/http/httptest"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/openapi"
	"github.com/toolgate/toolgate/sandbox"
)

func main() {
	ctx, shop := context.Background(), httptest.NewServer(sandbox.New())
	defer shop.Close()

	// For a file or a URL, use openapi.Load. Credentials go in Settings.Auth.
	tools, err := openapi.Parse(sandbox.Shop, toolgate.Settings{BaseURL: shop.URL})
	if err != nil {
		panic(err)
	}
	result, err := tools.Call(ctx, "createRefund", map[string]any{"id": "o-1001", "amount": 500})
	fmt.Println(toolgate.Present(ctx, result, err).Text) // what the model should see
}
