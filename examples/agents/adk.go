package main

import (
	"context"
	"os"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/model/gemini"
	"google.golang.org/adk/v2/plugin"
	"google.golang.org/adk/v2/runner"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/genai"

	"github.com/toolgate/toolgate/adapter/adktools"
	"github.com/toolgate/toolgate/stackone"
)

func adkAgent(ctx context.Context, o *office, task string) (string, error) {
	toolset, err := adktools.New(o.shop, adktools.Options{Guard: o.guard})
	if err != nil {
		return "", err
	}
	return runADK(ctx, o, toolset, task)
}

// workdayAgent has a tool for each of a few actions, on the account STACKONE_ACCOUNT_ID.
func workdayAgent(ctx context.Context, o *office, task string) (string, error) {
	toolset, err := adktools.NewStackOne(ctx, stackone.Options{
		AccountID: os.Getenv("STACKONE_ACCOUNT_ID"), Providers: []string{"workday"}, Actions: []string{"*_list_workers", "*_get_worker*"},
	}, adktools.Options{Guard: o.guard})
	if err != nil {
		return "", err
	}
	return runADK(ctx, o, toolset, task)
}

// stackOneSearchAgent finds its actions among those of every linked account.
func stackOneSearchAgent(ctx context.Context, o *office, task string) (string, error) {
	toolset, err := adktools.NewStackOne(ctx, stackone.Options{Mode: stackone.SearchAndExecute}, adktools.Options{Guard: o.guard})
	if err != nil {
		return "", err
	}
	return runADK(ctx, o, toolset, task)
}

func runADK(ctx context.Context, o *office, toolset *adktools.Toolset, task string) (answer string, _ error) {
	defer toolset.Close()
	llm, err := gemini.NewModel(ctx, modelName(geminiModel), &genai.ClientConfig{Backend: genai.BackendGeminiAPI})
	if err != nil {
		return "", err
	}
	assistant, err := llmagent.New(llmagent.Config{Name: "assistant", Model: llm, Toolsets: []tool.Toolset{toolset}})
	if err != nil {
		return "", err
	}
	runs, err := runner.New(runner.Config{
		AppName: "agents", Agent: assistant, SessionService: session.InMemoryService(), AutoCreateSession: true,
		PluginConfig: runner.PluginConfig{Plugins: []*plugin.Plugin{toolset.Plugin()}},
	})
	if err != nil {
		return "", err
	}
	for message := genai.NewContentFromText(task, genai.RoleUser); ; {
		var pauses []adktools.Pause
		for event, err := range runs.Run(ctx, "you", "session", message, agent.RunConfig{}) {
			if err != nil {
				return "", err
			}
			if pauses = append(pauses, adktools.Pauses(event)...); event.Content != nil && len(event.Content.Parts) > 0 {
				answer = event.Content.Parts[len(event.Content.Parts)-1].Text
			}
		}
		if pauses == nil {
			return answer, nil
		}
		for _, pause := range pauses {
			if err := o.review(ctx, pause.ThreadID); err != nil {
				return "", err
			}
		}
		message = adktools.Resume(pauses...)
	}
}
