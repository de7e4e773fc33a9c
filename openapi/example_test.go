package openapi_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/openapi"
	"github.com/toolgate/toolgate/sandbox"
)

// echoingShop serves the shop's document, and prints one header of every other request.
func echoingShop(header string) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/openapi.yaml" {
			_, _ = w.Write(sandbox.Shop)
			return
		}
		fmt.Println(r.Method, r.URL.Path, r.Header.Get(header))
	}))
}

func getOrder(settings toolgate.Settings) {
	tools, err := openapi.Parse(sandbox.Shop, settings)
	if err == nil {
		_, err = tools.Call(context.Background(), "getOrder", `{"id": "o-1001"}`)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleLoad() {
	all, err := openapi.Load(context.Background(), "../sandbox/shop.yaml", toolgate.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	tools, err := all.Filter("*Order", "*Refund", "!cancel*", "!delete*")
	if err != nil {
		log.Fatal(err)
	}
	for tool := range tools.All() {
		fmt.Println(tool.Name(), tool.Effect())
	}
	// Output:
	// getOrder read
	// createRefund write
}

func ExampleLoad_url() {
	api := echoingShop("")
	defer api.Close()

	tools, err := openapi.Load(context.Background(), api.URL+"/openapi.yaml", toolgate.Settings{})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(tools.Lookup("getOrder").Description())
	// Output: Get an order
}

func Example_basicAuthentication() {
	api := echoingShop("Authorization")
	defer api.Close()

	getOrder(toolgate.Settings{BaseURL: api.URL, Auth: toolgate.Auth{Basic: "user:password"}})
	// Output: GET /orders/o-1001 Basic dXNlcjpwYXNzd29yZA==
}

func Example_bearerAuthentication() {
	api := echoingShop("Authorization")
	defer api.Close()

	getOrder(toolgate.Settings{BaseURL: api.URL, Auth: toolgate.Auth{Bearer: "a-token"}})
	// Output: GET /orders/o-1001 Bearer a-token
}

// A secret header belongs in Auth, which keeps it out of logs, dry runs and the gate's records.
func Example_headers() {
	api := echoingShop("X-Shop")
	defer api.Close()

	getOrder(toolgate.Settings{BaseURL: api.URL, Headers: map[string]string{"X-Shop": "berlin"}})
	getOrder(toolgate.Settings{BaseURL: api.URL, Auth: toolgate.Auth{Headers: map[string]string{"X-Shop": "a-secret"}}})
	// Output:
	// GET /orders/o-1001 berlin
	// GET /orders/o-1001 a-secret
}
