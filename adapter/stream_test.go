package adapter_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/adk/v2/agent"
	"google.golang.org/genai"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/adapter/adktools"
	"github.com/toolgate/toolgate/adapter/anthropictools"
	"github.com/toolgate/toolgate/adapter/geminitools"
	"github.com/toolgate/toolgate/adapter/openaitools"
	"github.com/toolgate/toolgate/dialect"
	"github.com/toolgate/toolgate/internal/apitest"
	"github.com/toolgate/toolgate/internal/rawjson"
)

// streamed is a turn that calls post, and a way to read it that returns what to send back.
type streamed struct {
	events []string
	run    func(t *testing.T, url string, tools *toolgate.Set) any
}

var streams = map[string]streamed{
	"chat": {[]string{
		`{"id":"c","choices":[{"index":0,"delta":{"role":"assistant","tool_calls":[{"index":0,"id":"call_1","type":"function","function":{"name":"post","arguments":""}}]}}]}`,
		`{"id":"c","choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"{\"id\":"}}]}}]}`,
		`{"id":"c","choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"17}"}}]}}]}`,
		`{"id":"c","choices":[{"index":0,"delta":{},"finish_reason":"tool_calls"}]}`,
	}, func(t *testing.T, url string, tools *toolgate.Set) any {
		var whole openai.ChatCompletionAccumulator
		client := openaiClient(url)
		for stream := client.Chat.Completions.NewStreaming(t.Context(), openai.ChatCompletionNewParams{Model: "m"}); stream.Next(); {
			whole.AddChunk(stream.Current())
		}
		return check(openaitools.NewChat(tools, dialect.Options{})).Run(t.Context(), &whole.ChatCompletion)
	}},
	"anthropic": {[]string{
		`{"type":"message_start","message":{"id":"m","type":"message","role":"assistant","content":[]}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"call_1","name":"post","input":{}}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":"{\"id\":"}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":"17}"}}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":1}}`,
	}, func(t *testing.T, url string, tools *toolgate.Set) any {
		var whole anthropic.Message
		client := anthropicClient(url)
		for stream := client.Messages.NewStreaming(t.Context(), anthropic.MessageNewParams{Model: "m", MaxTokens: 1}); stream.Next(); {
			require.NoError(t, whole.Accumulate(stream.Current()))
		}
		return check(anthropictools.New(tools, dialect.Options{})).Run(t.Context(), &whole)
	}},
	"gemini": {[]string{
		`{"candidates":[{"content":{"role":"model","parts":[{"functionCall":{"id":"call_1","name":"post","args":{"id":17}}}]}}]}`,
		`{"candidates":[{"content":{"role":"model","parts":[{"text":""}]},"finishReason":"STOP"}]}`,
	}, runGeminiStream},
}

func runGeminiStream(t *testing.T, url string, tools *toolgate.Set) any {
	var chunks []*genai.GenerateContentResponse
	for chunk, err := range check(genai.NewClient(t.Context(), geminiConfig(url))).Models.GenerateContentStream(t.Context(), "m", genai.Text("Go."), nil) {
		chunks = append(chunks, check(chunk, err))
	}
	return check(geminitools.New(tools, dialect.Options{})).Run(t.Context(), geminitools.Join(chunks))
}

func streamOf(t *testing.T, events ...string) (url string) {
	var body strings.Builder
	for _, event := range events {
		if kind := rawjson.Trusted([]byte(event)).Get("type"); kind.Exists() {
			body.WriteString("event: " + kind.Text() + "\n")
		}
		body.WriteString("data: " + event + "\n\n")
	}
	return apitest.New(t, apitest.Reply(200, body.String(), "Content-Type", "text/event-stream")).URL
}

func TestAStreamedWriteRunsOnlyIfItsStreamEnds(t *testing.T) {
	for name, stream := range streams {
		t.Run(name, func(t *testing.T) {
			api, tools := newLedger(t)
			for arrived := 1; arrived < len(stream.events); arrived++ {
				_, err := json.Marshal(stream.run(t, streamOf(t, stream.events[:arrived]...), tools))
				require.NoError(t, err, "the conversation can go on after %d events", arrived)
			}
			require.Empty(t, api.Requests())
			back := string(check(json.Marshal(stream.run(t, streamOf(t, stream.events...), tools))))
			assert.Equal(t, `{"id":17}`, api.Only(t).Body)
			assert.Regexp(t, `:17}.*done`, back)
			assert.Equal(t, 2, strings.Count(back, `"call_1"`))
			assert.NotContains(t, back, "{}")
		})
	}
}

func TestADKRunsAStreamedWriteOnlyIfItsStreamEnds(t *testing.T) {
	events := streams["gemini"].events
	for arrived, sent := range map[int]int{1: 0, 2: 1} {
		api, tools := newLedger(t)
		a := newAgent(t, streamOf(t, events[:arrived]...), check(adktools.New(tools, adktools.Options{})))
		for event, err := range a.runner.Run(t.Context(), "ann", "session", genai.Text("Go.")[0], agent.RunConfig{StreamingMode: agent.StreamingModeSSE}) {
			if check(event, err).Content.Parts[0].FunctionResponse != nil {
				break
			}
		}
		assert.Len(t, api.Requests(), sent)
	}
}

func TestAFragmentOfAGeminiCallDoesNotRun(t *testing.T) {
	api, tools := newLedger(t)
	fragment := &genai.Part{FunctionCall: &genai.FunctionCall{Name: "list", WillContinue: new(true)}}
	response := &genai.GenerateContentResponse{Candidates: []*genai.Candidate{{Content: &genai.Content{Parts: []*genai.Part{fragment}}, FinishReason: "STOP"}}}
	back := check(geminitools.New(tools, dialect.Options{})).Run(t.Context(), response)
	assert.Contains(t, back[1].Parts[0].FunctionResponse.Response["error"], "only a part of its arguments")
	assert.Empty(t, api.Requests())
}
