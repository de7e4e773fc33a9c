package search

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/openapi"
)

// OpenAIEmbedder returns an Embedder for an endpoint that speaks OpenAI's
// embeddings API. baseURL is the part before /embeddings; key may be empty.
func OpenAIEmbedder(baseURL, model, key string) (Embedder, error) {
	if baseURL == "" || model == "" {
		return nil, errors.New("an embedder needs a URL and a model")
	}
	tools, err := openapi.Parse([]byte(embeddingsAPI), toolgate.Settings{
		BaseURL: baseURL, Auth: toolgate.Auth{Bearer: key}, Effects: map[string]toolgate.Effect{"embed": toolgate.Read},
	})
	if err != nil {
		return nil, err
	}
	return &openAIEmbedder{tools.Lookup("embed"), baseURL, model}, nil
}

// The endpoint is called as a tool, which brings retries, limits and masked errors.
const embeddingsAPI = `{"openapi":"3.1.0","paths":{"/embeddings":{"post":{"operationId":"embed",
	"requestBody":{"content":{"application/json":{"schema":{"properties":{"model":{},"input":{}}}}}}}}}}`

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
