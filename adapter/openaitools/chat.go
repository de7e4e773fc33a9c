// Package openaitools gives tools to OpenAI's Go SDK, for Chat Completions and for Responses.
package openaitools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/openai/openai-go/v3"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/adapter/internal/wholetext"
	"github.com/toolgate/toolgate/dialect"
	"github.com/toolgate/toolgate/internal/rawjson"
)

// toolbox adds each definition's schema as the SDK takes it.
type toolbox struct {
	*dialect.Toolbox
	parameters []map[string]any
}

func newToolbox(format dialect.Format, tools *toolgate.Set, options dialect.Options) (box toolbox, err error) {
	if box.Toolbox, err = dialect.New(format, tools, options); err != nil {
		return box, err
	}
	for _, d := range box.Definitions() {
		parameters := map[string]any{}
		for keyword, value := range rawjson.Trusted(d.Schema).Members() {
			parameters[keyword] = json.RawMessage(value.Raw()) // raw, so that properties keep their order and numbers their digits
		}
		box.parameters = append(box.parameters, parameters)
	}
	return box, nil
}

// Chat is a set of tools for Chat Completions. It is safe for concurrent use.
type Chat struct{ box toolbox }

// NewChat defines the tools; see [dialect.New].
func NewChat(tools *toolgate.Set, options dialect.Options) (*Chat, error) {
	box, err := newToolbox(dialect.OpenAI, tools, options)
	if err != nil {
		return nil, err
	}
	return &Chat{box}, nil
}

// Tools returns the definitions for a request. Their Parameters are shared, and must not be changed.
func (c *Chat) Tools() (tools []openai.ChatCompletionToolUnionParam) {
	for i, d := range c.box.Definitions() {
		tools = append(tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
			Name: d.Name, Description: openai.String(d.Description), Parameters: c.box.parameters[i], Strict: openai.Bool(d.Strict),
		}))
	}
	return tools
}

// Run makes the calls in a completion's first choice, as a [dialect.Turn]. It returns what to
// add to the conversation: the model's message, then a result for each call. If there were
// no calls, it returns nothing.
func (c *Chat) Run(ctx context.Context, completion *openai.ChatCompletion) []openai.ChatCompletionMessageParamUnion {
	if len(completion.Choices) == 0 || len(completion.Choices[0].Message.ToolCalls) == 0 {
		return nil
	}
	choice := completion.Choices[0]
	var calls []dialect.Call
	for _, call := range choice.Message.ToolCalls {
		calls = append(calls, dialect.Call{Name: call.Function.Name, Arguments: json.RawMessage(call.Function.Arguments)})
	}
	messages := []openai.ChatCompletionMessageParamUnion{choice.Message.ToParam()}
	for i, result := range c.box.Run(ctx, calls, chatCutShort(choice)) {
		messages = append(messages, openai.ToolMessage(result.Text, choice.Message.ToolCalls[i].ID))
	}
	return messages
}

func chatCutShort(choice openai.ChatCompletionChoice) error {
	if choice.FinishReason == "stop" || choice.FinishReason == "tool_calls" {
		return nil
	}
	return dialect.CutShort(cmp.Or(choice.FinishReason, "no finish reason came")) // as when a stream broke
}

// ChatModel is a [dialect.Model] on Chat Completions.
type ChatModel struct {
	Client openai.Client

	// Params name the model and its settings. Their messages are replaced.
	Params openai.ChatCompletionNewParams
}

// Reply implements [dialect.Model].
func (m ChatModel) Reply(ctx context.Context, conversation dialect.Conversation) (string, error) {
	params := m.Params
	if params.Messages = nil; conversation.System != "" {
		params.Messages = append(params.Messages, openai.SystemMessage(conversation.System))
	}
	for i, text := range conversation.Turns {
		if i%2 == 0 {
			params.Messages = append(params.Messages, openai.UserMessage(text))
		} else {
			params.Messages = append(params.Messages, openai.AssistantMessage(text))
		}
	}
	completion, err := m.Client.Chat.Completions.New(ctx, params)
	if err != nil {
		return "", err
	}
	if len(completion.Choices) == 0 {
		return "", errors.New("the model gave no reply")
	}
	choice := completion.Choices[0]
	if choice.Message.Refusal != "" {
		return "", fmt.Errorf("the model refused: %s", choice.Message.Refusal)
	}
	return wholetext.Of(choice.Message.Content, chatCutShort(choice))
}
