package adktools

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/toolgate/toolgate/adapter/internal/genaiwire"
	"github.com/toolgate/toolgate/adapter/internal/wholetext"
	"github.com/toolgate/toolgate/dialect"
)

// Model is any of ADK's models as a [dialect.Model].
type Model struct{ LLM model.LLM }

// Reply implements [dialect.Model].
func (m Model) Reply(ctx context.Context, conversation dialect.Conversation) (string, error) {
	request := &model.LLMRequest{Model: m.LLM.Name()}
	request.Contents, request.Config = genaiwire.Request(conversation, genai.GenerateContentConfig{})
	var text strings.Builder
	var cutShort error
	for response, err := range m.LLM.GenerateContent(ctx, request, false) {
		if err != nil {
			return "", err
		}
		if response.ErrorCode != "" {
			return "", fmt.Errorf("the model's reply was withheld: %s", strings.TrimSpace(response.ErrorCode+" "+response.ErrorMessage))
		}
		if cutShort = genaiwire.CutShort(response.FinishReason); response.Content != nil {
			text.WriteString((&genai.GenerateContentResponse{Candidates: []*genai.Candidate{{Content: response.Content}}}).Text())
		}
	}
	return wholetext.Of(text.String(), cutShort)
}
