package main

import (
	"context"

	"google.golang.org/genai"

	"github.com/toolgate/toolgate/adapter/geminitools"
	"github.com/toolgate/toolgate/dialect"
)

const geminiModel = "gemini-3.1-pro-preview"

func geminiAgent(ctx context.Context, o *office, task string) (string, error) {
	tools, err := geminitools.New(o.guarded, dialect.Options{})
	if err != nil {
		return "", err
	}
	client, err := genai.NewClient(ctx, &genai.ClientConfig{Backend: genai.BackendGeminiAPI})
	if err != nil {
		return "", err
	}
	contents := genai.Text(task)
	for range mostTurns {
		response, err := client.Models.GenerateContent(ctx, modelName(geminiModel), contents, &genai.GenerateContentConfig{Tools: tools.Tools()})
		if err != nil {
			return "", err
		}
		more := tools.Run(ctx, response)
		if more == nil {
			return response.Text(), nil
		}
		contents = append(contents, more...)
	}
	return "", errTooLong
}
