package adapter_test

import (
	"context"
	"fmt"

	"github.com/openai/openai-go/v3"
	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/model/gemini"
	"google.golang.org/adk/v2/plugin"
	"google.golang.org/adk/v2/runner"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/genai"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/adapter/adktools"
	"github.com/toolgate/toolgate/adapter/openaitools"
	"github.com/toolgate/toolgate/dialect"
	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/gate/server"
	"github.com/toolgate/toolgate/openapi"
	"github.com/toolgate/toolgate/sandbox"
	"github.com/toolgate/toolgate/stackone"
)

// These need real keys, so they are compiled and not run. The tests of examples/agents run the same steps.

func Example_openAI() {
	ctx, client := context.Background(), openai.NewClient()
	tools := check(openapi.Parse(sandbox.Shop, toolgate.Settings{}))

	box := check(openaitools.NewChat(tools, dialect.Options{}))
	params := openai.ChatCompletionNewParams{Model: "gpt-5", Tools: box.Tools()}
	more := []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Which orders are paid?")}
	for more != nil {
		params.Messages = append(params.Messages, more...)
		completion := check(client.Chat.Completions.New(ctx, params))
		if more = box.Run(ctx, completion); more == nil {
			fmt.Println(completion.Choices[0].Message.Content)
		}
	}
}

func Example_guarded() {
	ctx, tools := context.Background(), check(openapi.Parse(sandbox.Shop, toolgate.Settings{}))

	local := check(server.Open(ctx, server.Options{Store: "toolgate.db"})) // with no policy, it holds every write
	defer local.Close()
	g := check(guard.Open(ctx, guard.Options{Store: "toolgate.db", Gate: check(local.Client("support")), Agent: "support"}))
	defer g.Close()
	guarded := g.Protect(tools)
	tools = check(guarded.Add(g.ResumeTool(guarded)))

	fmt.Println(len(check(openaitools.NewChat(tools, dialect.Options{})).Tools()))
}

func Example_adk() {
	var g *guard.Guard // see package guard
	ctx, message := context.Background(), genai.Text("Refund 5.00 of order o-1001.")[0]
	tools := check(openapi.Parse(sandbox.Shop, toolgate.Settings{}))
	llm := check(gemini.NewModel(ctx, "gemini-3.1-pro-preview", &genai.ClientConfig{}))

	toolset := check(adktools.New(tools, adktools.Options{Guard: g}))
	support := check(llmagent.New(llmagent.Config{Name: "support", Model: llm, Toolsets: []tool.Toolset{toolset}}))
	runs := check(runner.New(runner.Config{
		AppName: "shop", Agent: support, SessionService: session.InMemoryService(), AutoCreateSession: true,
		PluginConfig: runner.PluginConfig{Plugins: []*plugin.Plugin{toolset.Plugin()}},
	}))

	var pauses []adktools.Pause
	for event, err := range runs.Run(ctx, "ann", "session", message, agent.RunConfig{}) {
		pauses = append(pauses, adktools.Pauses(check(event, err))...)
	}
	// Later, when a reviewer has answered each pause's ThreadID:
	for event, err := range runs.Run(ctx, "ann", "session", adktools.Resume(pauses...), agent.RunConfig{}) {
		fmt.Println(check(event, err).Content)
	}
}

func Example_stackOne() {
	ctx := context.Background()

	toolset := check(adktools.NewStackOne(ctx, stackone.Options{Providers: []string{"workday"}}, adktools.Options{}))
	defer toolset.Close()
}
