package toolgate_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/catalog"
	"github.com/toolgate/toolgate/openapi"
	"github.com/toolgate/toolgate/sandbox"
	"github.com/toolgate/toolgate/search"
)

var ctx = context.Background()

func Example() {
	api := httptest.NewServer(sandbox.New())
	defer api.Close()
	shopURL := api.URL

	tools, err := openapi.Load(ctx, "sandbox/shop.yaml", toolgate.Settings{
		BaseURL: shopURL,
		Auth:    toolgate.Auth{Bearer: os.Getenv("SHOP_KEY")},
	})
	if err != nil {
		log.Print(err)
		return
	}
	result, err := tools.Call(ctx, "createRefund", map[string]any{"id": "o-1001", "amount": 500})
	fmt.Println(toolgate.Present(ctx, result, err).Text) // what the model should see
	// Output: {"id":"o-1001","status":"paid","total":4200,"refunded":500,"client_secret":"[redacted]"}
}

func shopTools(settings toolgate.Settings) (tools *toolgate.Set, stop func()) {
	api := httptest.NewServer(sandbox.New())
	settings.BaseURL = api.URL
	tools, err := openapi.Parse(sandbox.Shop, settings)
	if err != nil {
		panic(err)
	}
	return tools, api.Close
}

func ExampleOutcomeOf() {
	tools, stop := shopTools(toolgate.Settings{})
	defer stop()

	_, err := tools.Call(ctx, "createRefund", map[string]any{"id": "o-1001", "amount": 999999})
	switch toolgate.OutcomeOf(err) {
	case toolgate.Succeeded:
		fmt.Println("refunded")
	case toolgate.Failed, toolgate.NotSent:
		fmt.Println("nothing changed:", err)
	case toolgate.Unknown:
		fmt.Println("look at the order before trying again:", err)
	}
	// Output: nothing changed: createRefund failed: HTTP 422 Unprocessable Entity: {"error":"the amount must be from 1 to what is left of the order"}
}

func ExampleSet_Prepare() {
	tools, stop := shopTools(toolgate.Settings{Auth: toolgate.Auth{Bearer: "a-secret"}})
	defer stop()

	call, err := tools.Prepare(ctx, "createRefund", `{"id": "o-1001", "amount": 500}`)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(call.Method, call.Body, call.Headers["Authorization"]) // nothing has been sent
	_, err = tools.Send(ctx, call)
	fmt.Println(toolgate.OutcomeOf(err))
	// Output:
	// POST {"amount":500} Bearer [redacted]
	// succeeded
}

func ExampleTransform() {
	type refund struct {
		ID     string `json:"id"`
		Amount int    `json:"amount"`
	}
	byTicket := toolgate.Transform("ticket", "The support ticket that asks for the refund.",
		func(_ context.Context, ticket int) (refund, error) {
			return refund{ID: fmt.Sprint("o-", 1000+ticket), Amount: 500}, nil // look it up here
		})
	settings := toolgate.Settings{Transformers: []toolgate.Transformer{byTicket}}

	tools, stop := shopTools(settings)
	defer stop()
	call, _ := tools.Prepare(ctx, "createRefund", `{"ticket": 2}`)
	fmt.Println(string(call.Args))
	// Output: {"id":"o-1002","amount":500}
}

func ExampleFunc() {
	tools, stop := shopTools(toolgate.Settings{})
	defer stop()

	type price struct {
		Cents int `json:"cents" jsonschema:"The price before tax."`
	}
	tools, err := tools.Add(toolgate.Func("add_tax", "Add 20% tax to a price.", toolgate.Read,
		func(_ context.Context, in price) (int, error) { return in.Cents * 120 / 100, nil }))

	if err == nil {
		result, _ := tools.Call(ctx, "add_tax", price{Cents: 1000})
		fmt.Println(string(result.Body))
	}
	// Output: 1200
}

func ExampleSettings_resolveAccount() {
	keyOf := func(ctx context.Context, customer string) (string, error) { return "key-of-" + customer, ctx.Err() }

	settings := toolgate.Settings{
		ResolveAccount: func(ctx context.Context, id string) (toolgate.Account, error) {
			key, err := keyOf(ctx, id) // from your own store
			return toolgate.Account{ID: id, Auth: toolgate.Auth{Bearer: key}}, err
		},
	}

	tools, stop := shopTools(settings)
	defer stop()

	forCustomer := tools.WithAccount("customer-17") // cheap enough to do for each request

	call, _ := forCustomer.Prepare(ctx, "listOrders", nil)
	fmt.Println(call.Account)
	// Output: customer-17
}

func Example_searchAndExecute() {
	all, err := catalog.Open(ctx, []catalog.Source{{
		Name:   "shop",
		Loader: openapi.Source{Location: "sandbox/shop.yaml", Settings: toolgate.Settings{Provider: "shop"}},
	}}, catalog.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer all.Close()
	forModel := search.Tools(all.Tools()) // search_actions and execute_action

	result, _ := forModel.Call(ctx, "search_actions", `{"query": "refund an order", "_select": ".hits[0].example_request"}`)
	fmt.Println(toolgate.Present(ctx, result, nil).Text)
	// Output: {"body":{"amount":1},"path":{"id":"o-1001"}}
}
