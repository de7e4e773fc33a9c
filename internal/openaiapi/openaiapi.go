// Package openaiapi calls an endpoint that speaks OpenAI's API. It does so as a tool,
// which brings retries, limits and masked errors.
package openaiapi

import (
	"fmt"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/openapi"
)

const document = `{"openapi":"3.1.0","paths":{"%s":{"post":{"operationId":"%s",
	"requestBody":{"content":{"application/json":{"schema":{"properties":{"model":{},"%s":{}}}}}}}}}}`

// Embeddings returns the tool that takes model and input. key may be empty.
func Embeddings(baseURL, key string) (*toolgate.Tool, error) {
	return operation("embed", "/embeddings", "input", toolgate.Settings{BaseURL: baseURL, Auth: toolgate.Auth{Bearer: key}})
}

// Chat returns the tool that takes model and messages. key may be empty.
func Chat(baseURL, key string) (*toolgate.Tool, error) {
	const patience = 10 * time.Minute // a model may reason at length before its first byte
	return operation("chat", "/chat/completions", "messages", toolgate.Settings{BaseURL: baseURL, Auth: toolgate.Auth{Bearer: key}, Timeout: patience})
}

func operation(name, path, content string, settings toolgate.Settings) (*toolgate.Tool, error) {
	settings.Effects = map[string]toolgate.Effect{name: toolgate.Read}
	tools, err := openapi.Parse(fmt.Appendf(nil, document, path, name, content), settings)
	if err != nil {
		return nil, err
	}
	return tools.Tool(name)
}
