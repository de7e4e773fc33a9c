// Command agents runs an agent on one of the model SDKs or on ADK, with a real model. Its
// tools are the sandbox shop's or StackOne's, and you review each write on the terminal.
//
//	go run ./examples/agents openai "Refund 5.00 of order o-1001."
//
// The key comes from OPENAI_API_KEY, ANTHROPIC_API_KEY or GOOGLE_API_KEY, and MODEL replaces
// the model's name. The last two agents need STACKONE_API_KEY too.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
)

var agents = map[string]func(ctx context.Context, o *office, task string) (answer string, err error){
	"openai":           chatAgent,
	"openai-responses": responsesAgent,
	"anthropic":        anthropicAgent,
	"gemini":           geminiAgent,
	"adk":              adkAgent,
	"adk-workday":      workdayAgent,
	"adk-search":       stackOneSearchAgent,
}

const mostTurns = 20

var errTooLong = errors.New("the model is still calling tools")

func main() {
	if len(os.Args) != 3 || agents[os.Args[1]] == nil {
		log.Fatal("usage: agents openai|openai-responses|anthropic|gemini|adk|adk-workday|adk-search TASK")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, agent, task string, in io.Reader, out io.Writer) error {
	o, err := openOffice(ctx, in, out)
	defer o.close()
	if err != nil {
		return err
	}
	answer, err := agents[agent](ctx, o, task)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, answer)
	return err
}

func modelName(usual string) string { return cmp.Or(os.Getenv("MODEL"), usual) }
