package main

import (
	"context"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/toolgate/toolgate/adapter/anthropictools"
	"github.com/toolgate/toolgate/dialect"
)

func anthropicAgent(ctx context.Context, o *office, task string) (answer string, _ error) {
	tools, err := anthropictools.New(o.guarded, dialect.Options{})
	if err != nil {
		return "", err
	}
	client := anthropic.NewClient()
	params := anthropic.MessageNewParams{Model: modelName("claude-sonnet-4-6"), MaxTokens: 4096, Tools: tools.Tools()}
	params.Messages = append(params.Messages, anthropic.NewUserMessage(anthropic.NewTextBlock(task)))
	for range mostTurns {
		message, err := client.Messages.New(ctx, params)
		if err != nil {
			return "", err
		}
		more := tools.Run(ctx, message)
		if more == nil {
			for _, block := range message.Content {
				answer += block.Text
			}
			return answer, nil
		}
		params.Messages = append(params.Messages, more...)
	}
	return "", errTooLong
}
