package dialect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/openaiapi"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/words"
)

// OpenAIModel returns a Model for an endpoint that speaks OpenAI's chat completions
// API. baseURL is the part before /chat/completions; key may be empty.
func OpenAIModel(baseURL, model, key string) (Model, error) {
	if baseURL == "" || model == "" {
		return nil, errors.New("a model needs a URL and a name")
	}
	tool, err := openaiapi.Chat(baseURL, key)
	if err != nil {
		return nil, err
	}
	return openAIModel{tool, model}, nil
}

type openAIModel struct {
	tool *toolgate.Tool
	name string
}

// Reply sends no temperature or token limit: endpoints differ in which they refuse.
func (m openAIModel) Reply(ctx context.Context, conversation Conversation) (string, error) {
	var messages []map[string]string
	if conversation.System != "" {
		messages = append(messages, map[string]string{"role": "system", "content": conversation.System})
	}
	for i, turn := range conversation.Turns {
		messages = append(messages, map[string]string{"role": [...]string{"user", "assistant"}[i%2], "content": turn})
	}
	result, err := m.tool.Call(ctx, map[string]any{"model": m.name, "messages": messages})
	if err != nil {
		return "", err
	}
	body, _ := rawjson.ParseLoose(string(result.Body), rawjson.DefaultDepth) // what is not JSON has no choices
	choice := body.Get("choices").First()
	message := choice.Get("message")
	text := message.Get("content").Text()
	for part := range message.Get("content").Items() {
		text += part.Get("text").Text()
	}
	switch reason, refusal := choice.Get("finish_reason").Text(), message.Get("refusal").Text(); {
	case !message.Exists():
		return "", errors.New("the reply is not a chat completion; check that the base URL is the part before /chat/completions")
	case reason == "length":
		return "", errors.New("the model's reply was cut short at its token limit")
	case reason == "content_filter" || reason == "error" || refusal != "":
		return "", fmt.Errorf("the model's reply was withheld: %s", words.Visible(words.Clip(cmp.Or(refusal, reason), 500)))
	case strings.TrimSpace(text) == "":
		return "", errors.New("the model's reply has no text")
	}
	return text, nil
}
