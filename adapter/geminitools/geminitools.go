// Package geminitools gives tools to Google's Gen AI SDK for Go.
package geminitools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"google.golang.org/genai"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/adapter/internal/genaiwire"
	"github.com/toolgate/toolgate/adapter/internal/wholetext"
	"github.com/toolgate/toolgate/dialect"
)

// Toolbox is a set of tools for Gemini. It is safe for concurrent use.
type Toolbox struct{ box *dialect.Toolbox }

// New defines the tools; see [dialect.New].
func New(tools *toolgate.Set, options dialect.Options) (*Toolbox, error) {
	box, err := dialect.New(dialect.Gemini, tools, options)
	if err != nil {
		return nil, err
	}
	return &Toolbox{box}, nil
}

// Tools returns the definitions for a request's configuration.
func (t *Toolbox) Tools() []*genai.Tool {
	var declarations []*genai.FunctionDeclaration
	for _, d := range t.box.Definitions() {
		declarations = append(declarations, genaiwire.Declaration(d))
	}
	if declarations == nil {
		return nil
	}
	return []*genai.Tool{{FunctionDeclarations: declarations}}
}

// Run makes the calls in a response's first candidate, as a [dialect.Turn]. It returns what
// to add to the conversation: the model's content, thought signatures included, then one with
// a response for each call. If there were no calls, it returns nothing.
//
// The SDK rounds integers from 2^53 on. A call that has one is not run, and the model is told
// how to give it exactly.
func (t *Toolbox) Run(ctx context.Context, response *genai.GenerateContentResponse) []*genai.Content {
	if len(response.Candidates) == 0 || response.Candidates[0].Content == nil {
		return nil
	}
	candidate := response.Candidates[0]
	var calls []dialect.Call
	var parts []*genai.Part
	for _, part := range candidate.Content.Parts {
		if part == nil || part.FunctionCall == nil {
			continue
		}
		asked := part.FunctionCall
		call := genaiwire.Call(asked.Name, asked.Args)
		if len(asked.PartialArgs) > 0 || asked.WillContinue != nil && *asked.WillContinue {
			call.Fault = errFragment
		}
		calls = append(calls, call)
		parts = append(parts, &genai.Part{FunctionResponse: &genai.FunctionResponse{ID: asked.ID, Name: asked.Name}})
	}
	if len(calls) == 0 {
		return nil
	}
	for i, result := range t.box.Run(ctx, calls, cutShort(candidate)) {
		parts[i].FunctionResponse.Response = genaiwire.Response(result)
	}
	return []*genai.Content{candidate.Content, genai.NewContentFromParts(parts, genai.RoleUser)}
}

var errFragment = errors.New("only a part of its arguments came; the program that runs this agent must turn off StreamFunctionCallArguments")

// Join returns the first candidates of a stream's chunks as one response, for [Toolbox.Run].
// A chunk by itself is a turn that was cut short.
func Join(chunks []*genai.GenerateContentResponse) *genai.GenerateContentResponse {
	whole := &genai.Candidate{Content: &genai.Content{Role: genai.RoleModel}}
	for _, chunk := range chunks {
		if len(chunk.Candidates) == 0 || chunk.Candidates[0].Index != 0 {
			continue
		}
		piece := chunk.Candidates[0]
		if whole.FinishReason = cmp.Or(piece.FinishReason, whole.FinishReason); piece.Content == nil {
			continue
		}
		for _, part := range piece.Content.Parts {
			if part != nil && !reflect.ValueOf(*part).IsZero() { // a stream may end with empty text, which the SDK would send back as no data
				whole.Content.Parts = append(whole.Content.Parts, part)
			}
		}
	}
	return &genai.GenerateContentResponse{Candidates: []*genai.Candidate{whole}}
}

func cutShort(candidate *genai.Candidate) error {
	return genaiwire.CutShort(cmp.Or(candidate.FinishReason, "no finish reason came"))
}

// Model is a [dialect.Model] on Gemini.
type Model struct {
	Client *genai.Client
	Name   string

	// Config holds the model's settings. Its system instruction is replaced.
	Config genai.GenerateContentConfig
}

// Reply implements [dialect.Model].
func (m Model) Reply(ctx context.Context, conversation dialect.Conversation) (string, error) {
	contents, config := genaiwire.Request(conversation, m.Config)
	response, err := m.Client.Models.GenerateContent(ctx, m.Name, contents, config)
	if err != nil {
		return "", err
	}
	if len(response.Candidates) == 0 {
		feedback := cmp.Or(response.PromptFeedback, &genai.GenerateContentResponsePromptFeedback{})
		return "", fmt.Errorf("the model's reply was withheld: %s", cmp.Or(feedback.BlockReason, "no reason came"))
	}
	return wholetext.Of(response.Text(), cutShort(response.Candidates[0]))
}
