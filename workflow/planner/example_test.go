package planner_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/dialect"
	"github.com/toolgate/toolgate/openapi"
	"github.com/toolgate/toolgate/sandbox"
	"github.com/toolgate/toolgate/workflow/planner"
)

func ExamplePlan() {
	ctx := context.Background()
	tools, err := openapi.Parse(sandbox.HRIS, toolgate.Settings{Provider: "hris", Accounts: []toolgate.Account{{ID: "people"}}})
	if err != nil {
		log.Fatal(err)
	}
	model, err := dialect.OpenAIModel(os.Getenv("OPENAI_BASE_URL"), os.Getenv("MODEL"), os.Getenv("OPENAI_API_KEY"))
	if err != nil {
		log.Fatal(err)
	}

	cache, err := planner.DefaultCache()
	if err != nil {
		log.Fatal(err)
	}
	p, err := planner.Plan(ctx, tools, planner.Request{
		Key:        "welcome",
		Input:      "Give each employee a task to read the handbook",
		Model:      model,
		Tools:      []string{"hris_*"},
		AccountIDs: []string{"people"},
		Cache:      cache,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(p.Describe(tools))
}
