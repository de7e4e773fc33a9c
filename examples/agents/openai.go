package main

import (
	"context"
	"errors"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"

	"github.com/toolgate/toolgate/adapter/openaitools"
	"github.com/toolgate/toolgate/dialect"
)

func chatAgent(ctx context.Context, o *office, task string) (string, error) {
	tools, err := openaitools.NewChat(o.guarded, dialect.Options{})
	if err != nil {
		return "", err
	}
	client := openai.NewClient()
	params := openai.ChatCompletionNewParams{Model: modelName("gpt-5"), Tools: tools.Tools()}
	params.Messages = append(params.Messages, openai.UserMessage(task))
	for range mostTurns {
		completion, err := client.Chat.Completions.New(ctx, params)
		if err != nil {
			return "", err
		}
		if len(completion.Choices) == 0 {
			return "", errors.New("the model gave no reply")
		}
		more := tools.Run(ctx, completion)
		if more == nil {
			return completion.Choices[0].Message.Content, nil
		}
		params.Messages = append(params.Messages, more...)
	}
	return "", errTooLong
}

func responsesAgent(ctx context.Context, o *office, task string) (string, error) {
	tools, err := openaitools.NewResponses(o.guarded, dialect.Options{})
	if err != nil {
		return "", err
	}
	client := openai.NewClient()
	input := responses.ResponseInputParam{responses.ResponseInputItemParamOfMessage(task, responses.EasyInputMessageRoleUser)}
	for range mostTurns {
		response, err := client.Responses.New(ctx, responses.ResponseNewParams{
			Model: modelName("gpt-5"), Tools: tools.Tools(), Input: responses.ResponseNewParamsInputUnion{OfInputItemList: input},
		})
		if err != nil {
			return "", err
		}
		more := tools.Run(ctx, response)
		if more == nil {
			return response.OutputText(), nil
		}
		input = append(input, more...)
	}
	return "", errTooLong
}
