// Package anthropictools gives tools to Anthropic's Go SDK.
package anthropictools

import (
	"cmp"
	"context"
	"encoding/base64"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/adapter/internal/wholetext"
	"github.com/toolgate/toolgate/dialect"
)

// Toolbox is a set of tools for the Messages API. It is safe for concurrent use.
type Toolbox struct{ box *dialect.Toolbox }

// New defines the tools; see [dialect.New].
func New(tools *toolgate.Set, options dialect.Options) (*Toolbox, error) {
	box, err := dialect.New(dialect.Anthropic, tools, options)
	if err != nil {
		return nil, err
	}
	return &Toolbox{box}, nil
}

// Tools returns the definitions for a request. They are the caller's to change, as to add CacheControl.
func (t *Toolbox) Tools() (tools []anthropic.ToolUnionParam) {
	for _, d := range t.box.Definitions() {
		tools = append(tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: d.Name, Description: anthropic.String(d.Description), InputSchema: param.Override[anthropic.ToolInputSchemaParam](d.Schema),
		}})
	}
	return tools
}

// Run makes a message's calls, as a [dialect.Turn]. It returns what to add to the
// conversation: the model's message, thinking included, then one with a result for each call.
// If there were no calls, it returns nothing.
func (t *Toolbox) Run(ctx context.Context, message *anthropic.Message) []anthropic.MessageParam {
	var calls []dialect.Call
	var ids []string
	for _, block := range message.Content {
		if block.Type == "tool_use" {
			calls, ids = append(calls, dialect.Call{Name: block.Name, Arguments: block.Input}), append(ids, block.ID)
		}
	}
	if len(calls) == 0 {
		return nil
	}
	var blocks []anthropic.ContentBlockParamUnion
	for i, result := range t.box.Run(ctx, calls, cutShort(message)) {
		block := anthropic.NewToolResultBlock(ids[i], result.Text, result.IsError)
		for _, image := range result.Images {
			shown := anthropic.NewImageBlockBase64(image.MediaType, base64.StdEncoding.EncodeToString(image.Data))
			block.OfToolResult.Content = append(block.OfToolResult.Content, anthropic.ToolResultBlockParamContentUnion{OfImage: shown.OfImage})
		}
		blocks = append(blocks, block)
	}
	return []anthropic.MessageParam{message.ToParam(), anthropic.NewUserMessage(blocks...)}
}

func cutShort(message *anthropic.Message) error {
	switch message.StopReason {
	case anthropic.StopReasonEndTurn, anthropic.StopReasonToolUse:
		return nil
	default:
		return dialect.CutShort(cmp.Or(string(message.StopReason), "no stop reason came"))
	}
}

// Model is a [dialect.Model] on the Messages API.
type Model struct {
	Client anthropic.Client

	// Params name the model and its settings. Their system prompt and messages are replaced,
	// and MaxTokens is 8,192 unless set.
	Params anthropic.MessageNewParams
}

// Reply implements [dialect.Model].
func (m Model) Reply(ctx context.Context, conversation dialect.Conversation) (string, error) {
	roles := [...]func(...anthropic.ContentBlockParamUnion) anthropic.MessageParam{anthropic.NewUserMessage, anthropic.NewAssistantMessage}
	params := m.Params
	params.MaxTokens, params.System, params.Messages = cmp.Or(params.MaxTokens, 8192), nil, nil
	if conversation.System != "" {
		params.System = []anthropic.TextBlockParam{{Text: conversation.System}}
	}
	for i, text := range conversation.Turns {
		params.Messages = append(params.Messages, roles[i%2](anthropic.NewTextBlock(text)))
	}
	message, err := m.Client.Messages.New(ctx, params)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, block := range message.Content {
		text.WriteString(block.Text)
	}
	return wholetext.Of(text.String(), cutShort(message))
}
