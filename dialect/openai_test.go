package dialect_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/dialect"
	"github.com/toolgate/toolgate/internal/apitest"
)

func TestOpenAIModel(t *testing.T) {
	const key = "sk-a-key-of-some-length"
	for _, c := range []struct {
		status            int
		body, text, cause string
	}{
		{200, `{"choices": [{"message": {"content": "hi", "refusal": null}, "finish_reason": "stop"}]}`, "hi", ""},
		{200, `{"choices": [{"message": {"content": [{"type": "text", "text": "h"}, {"type": "text", "text": "i"}]}}]}`, "hi", ""},
		{200, `{"choices": [{"message": {"content": "h"}, "finish_reason": "length"}]}`, "", "cut short"},
		{200, `{"choices": [{"message": {"content": "h"}, "finish_reason": "content_filter"}]}`, "", "withheld"},
		{200, `{"choices": [{"message": {"content": null, "refusal": "No."}}]}`, "", "withheld: No."},
		{200, `{"choices": [{"message": {"content": null}}]}`, "", "no text"},
		{200, `{"data": []}`, "", "not a chat completion"},
		{401, `{"error": {"message": "Incorrect API key: ` + key + `"}}`, "", "Incorrect API key: [redacted]"},
	} {
		api := apitest.New(t, apitest.JSON(c.status, c.body))
		model, err := dialect.OpenAIModel(api.URL+"/v1/", "m", key)
		require.NoError(t, err)
		text, err := model.Reply(t.Context(), dialect.Conversation{System: "s", Turns: []string{"a", "b", "c"}})
		assert.Equal(t, c.text, text)
		if c.cause != "" {
			assert.ErrorContains(t, err, c.cause)
		}
		sent := api.Only(t)
		assert.Equal(t, []string{http.MethodPost, "/v1/chat/completions", "Bearer " + key}, []string{sent.Method, sent.Target, sent.Header.Get("Authorization")})
		assert.JSONEq(t, `{"model": "m", "messages": [{"role": "system", "content": "s"}, {"role": "user", "content": "a"},
			{"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]}`, sent.Body)
	}
}
