package openaitools

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/adapter/internal/wholetext"
	"github.com/toolgate/toolgate/dialect"
)

// Responses is a set of tools for the Responses API. It is safe for concurrent use.
type Responses struct{ box toolbox }

// NewResponses defines the tools; see [dialect.New].
func NewResponses(tools *toolgate.Set, options dialect.Options) (*Responses, error) {
	box, err := newToolbox(dialect.OpenAIResponses, tools, options)
	if err != nil {
		return nil, err
	}
	return &Responses{box}, nil
}

// Tools returns the definitions for a request. Their Parameters are shared, and must not be changed.
func (r *Responses) Tools() (tools []responses.ToolUnionParam) {
	for i, d := range r.box.Definitions() {
		tools = append(tools, responses.ToolUnionParam{OfFunction: &responses.FunctionToolParam{
			Name: d.Name, Description: openai.String(d.Description), Parameters: r.box.parameters[i], Strict: openai.Bool(d.Strict),
		}})
	}
	return tools
}

// Run makes a response's function calls, as a [dialect.Turn]. It returns what to add to the
// input: the model's items as they came, reasoning included, then an output for each call.
// If there were no calls, it returns nothing.
func (r *Responses) Run(ctx context.Context, response *responses.Response) responses.ResponseInputParam {
	outputs := r.Outputs(ctx, response)
	if len(outputs) == 0 {
		return nil
	}
	var items responses.ResponseInputParam
	for _, item := range response.Output {
		items = append(items, param.Override[responses.ResponseInputItemUnionParam](json.RawMessage(item.RawJSON())))
	}
	return append(items, outputs...)
}

// Outputs is Run without the model's items, for a conversation that OpenAI keeps, as with
// PreviousResponseID.
func (r *Responses) Outputs(ctx context.Context, response *responses.Response) (outputs responses.ResponseInputParam) {
	var calls []dialect.Call
	var ids []string
	for _, item := range response.Output {
		if item.Type == "function_call" {
			calls, ids = append(calls, dialect.Call{Name: item.Name, Arguments: json.RawMessage(item.Arguments.OfString)}), append(ids, item.CallID)
		}
	}
	for i, result := range r.box.Run(ctx, calls, responseCutShort(response)) {
		output := outputOf(result)
		output.OfFunctionCallOutput.CallID = openai.String(ids[i])
		outputs = append(outputs, output)
	}
	return outputs
}

func outputOf(result dialect.Result) responses.ResponseInputItemUnionParam {
	if len(result.Images) == 0 {
		return responses.ResponseInputItemParamOfFunctionCallOutput(result.Text)
	}
	parts := responses.ResponseFunctionCallOutputItemListParam{{OfInputText: &responses.ResponseInputTextContentParam{Text: result.Text}}}
	for _, image := range result.Images {
		url := "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
		parts = append(parts, responses.ResponseFunctionCallOutputItemUnionParam{OfInputImage: &responses.ResponseInputImageContentParam{ImageURL: openai.String(url)}})
	}
	return responses.ResponseInputItemParamOfFunctionCallOutput(parts)
}

func responseCutShort(response *responses.Response) error {
	if response.Status != responses.ResponseStatusCompleted {
		return dialect.CutShort(cmp.Or(response.IncompleteDetails.Reason, response.Error.Message, string(response.Status), "no status came"))
	}
	for _, item := range response.Output {
		if item.Status == "incomplete" {
			return dialect.CutShort(item.Status)
		}
	}
	return nil
}

// ResponsesModel is a [dialect.Model] on the Responses API.
type ResponsesModel struct {
	Client openai.Client

	// Params name the model and its settings. Their input and instructions are replaced.
	Params responses.ResponseNewParams
}

// Reply implements [dialect.Model].
func (m ResponsesModel) Reply(ctx context.Context, conversation dialect.Conversation) (string, error) {
	roles := [...]responses.EasyInputMessageRole{responses.EasyInputMessageRoleUser, responses.EasyInputMessageRoleAssistant}
	params := m.Params
	params.Instructions, params.Input = openai.String(conversation.System), responses.ResponseNewParamsInputUnion{}
	for i, text := range conversation.Turns {
		params.Input.OfInputItemList = append(params.Input.OfInputItemList, responses.ResponseInputItemParamOfMessage(text, roles[i%2]))
	}
	response, err := m.Client.Responses.New(ctx, params)
	if err != nil {
		return "", err
	}
	return wholetext.Of(response.OutputText(), responseCutShort(response))
}
