package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/catalog"
	"github.com/toolgate/toolgate/dialect"
	"github.com/toolgate/toolgate/gate/policy"
	"github.com/toolgate/toolgate/openapi"
	"github.com/toolgate/toolgate/search"
	"github.com/toolgate/toolgate/workflow/plan"
)

// BenchmarkLibrary times the main entry points on the inputs that the job "commands" leaves behind.
func BenchmarkLibrary(b *testing.B) {
	for _, size := range sizes {
		b.Run(size.units, func(b *testing.B) {
			b.Chdir(".cache/inputs-" + size.units)
			for _, entry := range entryPoints(b) {
				b.Run(entry.name, func(b *testing.B) {
					for b.Loop() {
						entry.run()
					}
				})
			}
		})
	}
}

type entryPoint struct {
	name string
	run  func()
}

func entryPoints(b *testing.B) []entryPoint {
	ctx, none := b.Context(), toolgate.Settings{}
	document, steps, rows := must(os.ReadFile("real.json")), must(os.ReadFile("steps.yaml")), must(os.ReadFile("rows"))
	tools := must(openapi.Parse(document, none))
	index, parsed := search.NewIndex(tools), must(plan.Parse("steps.yaml", steps))

	upstream := serveFolder(".")
	b.Cleanup(upstream.Close)
	api := must(openapi.Load(ctx, "api.json", toolgate.Settings{BaseURL: upstream.URL}))
	reply := must(api.Call(ctx, "list", nil))

	var entries []policy.Entry
	accounts := toolgate.Settings{BaseURL: upstream.URL}
	for tool := range must(openapi.Load(ctx, "many.json", none)).All() {
		accounts.Accounts = append(accounts.Accounts, toolgate.Account{ID: fmt.Sprint("c", len(entries))})
		entries = append(entries, policy.Entry{Tools: []string{tool.Name()}, Rules: []policy.Rule{{When: fmt.Sprintf(`agent == "a%d"`, len(entries)), Then: policy.Review}}})
	}
	many := must(openapi.Load(ctx, "many.json", accounts))

	return []entryPoint{
		{"Load", func() { must(openapi.Load(ctx, "real.json", none)) }},
		{"Parse", func() { must(openapi.Parse(document, none)) }},
		{"catalog.Open", func() {
			_ = must(catalog.Open(ctx, []catalog.Source{{Loader: openapi.Source{Location: "real.json"}}}, catalog.Options{})).Close()
		}},
		{"Filter", func() { must(many.Filter("*write*", "!*9")) }},
		{"WithAccount+Call", func() { must(many.WithAccount("c1").Call(ctx, "read", nil)) }},
		{"OnlyAccounts+Call", func() { must(many.OnlyAccounts("c1").Call(ctx, "read", nil)) }},
		{"Prepare", func() { must(api.Prepare(ctx, "write", rows)) }},
		{"Call", func() { must(api.Call(ctx, "list", nil)) }},
		{"Present", func() { toolgate.Present(ctx, reply, nil) }},
		{"Select", func() { must(reply.Select(ctx, ".rows[-1]")) }},
		{"NewIndex", func() { search.NewIndex(tools) }},
		{"Search", func() { index.Search(ctx, search.Query{Phrasings: []string{"refund a payment"}}) }},
		{"policy.New", func() { must(policy.New(entries, many)) }},
		{"dialect.New", func() { must(dialect.New(dialect.OpenAI, tools, dialect.Options{MaxTools: tools.Len()})) }},
		{"plan.Parse", func() { must(plan.Parse("steps.yaml", steps)) }},
		{"plan.Check", func() { must(0, parsed.Check(api).Err()) }},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
