package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/modeltest"
	"github.com/toolgate/toolgate/internal/stackonetest"
)

// play runs an agent against a scripted model, and returns the terminal's text.
func play(t *testing.T, agent, typed string, steps ...modeltest.Step) string {
	model := modeltest.New(t, append(steps, func(r modeltest.Request) modeltest.Turn { return modeltest.Turn{Text: r.Results[0].Text} })...)
	for _, name := range []string{"OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"} {
		t.Setenv(name, model.URL)
	}
	for _, name := range []string{"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"} {
		t.Setenv(name, "key")
	}
	var out strings.Builder
	require.NoError(t, run(t.Context(), agent, "Go.", strings.NewReader(typed), &out))
	return out.String()
}

func TestShopAgents(t *testing.T) {
	for _, agent := range []string{"openai", "openai-responses", "anthropic", "gemini", "adk"} {
		steps := []modeltest.Step{
			modeltest.Do("search_actions", `{"query":"refund an order"}`),
			modeltest.Do("execute_action", `{"action_id":"createRefund","path":{"id":"o-1001"},"body":{"amount":500}}`),
		}
		if agent != "adk" { // whose run pauses instead
			steps = append(steps, func(r modeltest.Request) modeltest.Turn {
				return modeltest.Do("resume_call", `{"thread_id":"`+r.Results[0].Thread()+`"}`)(r)
			})
		}
		assert.Regexp(t, `^Approve createRefund .*amount.*500.*"refunded":500`, play(t, agent, "y\n", steps...), agent)
		assert.Contains(t, play(t, agent, "\n", steps...), "createRefund was not sent", agent)
	}
}

func TestStackOneAgents(t *testing.T) {
	service := stackonetest.New(t, stackonetest.Config{Accounts: []stackonetest.Account{{ID: "hr", Provider: "workday"}}})
	t.Setenv("STACKONE_BASE_URL", service.URL)
	t.Setenv("STACKONE_API_KEY", stackonetest.Key)
	t.Setenv("STACKONE_ACCOUNT_ID", "hr")
	direct := play(t, "adk-workday", "", modeltest.Do("workday_list_workers", `{}`))
	searched := play(t, "adk-search", "",
		modeltest.Do("stackone_search_actions", `{"query":"list workers"}`),
		modeltest.Do("stackone_execute_action", `{"action_id":"workday_list_workers"}`))
	assert.Equal(t, direct, searched)
	require.Len(t, service.Calls(), 2)
	assert.Equal(t, "workday_list_workers", service.Calls()[1].Action)
}
