package search

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/openaiapi"
)

// OpenAIEmbedder returns an Embedder for an endpoint that speaks OpenAI's
// embeddings API. baseURL is the part before /embeddings; key may be empty.
func OpenAIEmbedder(baseURL, model, key string) (Embedder, error) {
	if baseURL == "" || model == "" {
		return nil, errors.New("an embedder needs a URL and a model")
	}
	tool, err := openaiapi.Embeddings(baseURL, key)
	if err != nil {
		return nil, err
	}
	return &openAIEmbedder{tool, baseURL, model}, nil
}

type openAIEmbedder struct {
	tool           *toolgate.Tool
	baseURL, model string
}

func (e *openAIEmbedder) Model() string { return e.model + " at " + e.baseURL }

func (e *openAIEmbedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	result, err := e.tool.Call(ctx, map[string]any{"model": e.model, "input": texts})
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data []struct {
			Index     int
			Embedding []float32
		}
	}
	if err := result.Decode(&reply); err != nil {
		return nil, fmt.Errorf("the reply is not a list of embeddings: %w", err)
	}
	vectors := make([][]float32, len(reply.Data))
	for _, item := range reply.Data {
		if item.Index < 0 || item.Index >= len(vectors) {
			return nil, fmt.Errorf("the reply has an embedding numbered %d of %d", item.Index, len(vectors))
		}
		vectors[item.Index] = item.Embedding
	}
	return vectors, nil
}
