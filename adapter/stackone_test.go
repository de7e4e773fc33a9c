package adapter_test

import (
	"cmp"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/adapter/adktools"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/modeltest"
	"github.com/toolgate/toolgate/internal/stackonetest"
	"github.com/toolgate/toolgate/stackone"
)

func stackOneAt(t *testing.T, service *stackonetest.Service, source stackone.Options, options adktools.Options) (*adktools.Toolset, error) {
	source.BaseURL, source.APIKey = service.URL, cmp.Or(source.APIKey, stackonetest.Key)
	toolset, err := adktools.NewStackOne(t.Context(), source, options)
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, toolset.Plugin().Close()) })
	}
	return toolset, err
}

func TestStackOnePluginOptions(t *testing.T) {
	service, lists := stackonetest.New(t, stackonetest.Config{}), []string{"*_list_*"}
	for want, source := range map[string]stackone.Options{
		"bamboohr_list_employees teamtailor_list_candidates workday_list_workers": {Actions: lists},
		"workday_list_workers":                         {Actions: lists, AccountID: "workday-1"},
		"bamboohr_list_employees workday_list_workers": {Actions: lists, AccountIDs: []string{"bamboo-eu", "workday-1"}},
		"teamtailor_list_candidates":                   {Actions: lists, Providers: []string{"teamtailor"}},
		"bamboohr_list_employees":                      {Actions: lists, Execute: stackone.Execute{AccountIDs: []string{"bamboo-us"}}},

		"stackone_search_actions stackone_execute_action stackone_list_accounts": {Mode: stackone.SearchAndExecute},
	} {
		toolset := check(stackOneAt(t, service, source, adktools.Options{}))
		var names []string
		for _, tool := range check(toolset.Tools(nil)) {
			names = append(names, tool.Name())
		}
		assert.ElementsMatch(t, strings.Fields(want), names)
		assert.Equal(t, "stackone_plugin", toolset.Plugin().Name())
	}
	assert.Equal(t, "hr", check(stackOneAt(t, service, stackone.Options{}, adktools.Options{Name: "hr"})).Plugin().Name())
}

func TestAStackOneLoadFailureIsAnError(t *testing.T) {
	service := stackonetest.New(t, stackonetest.Config{})
	for _, source := range []stackone.Options{{APIKey: "v1.eu1.wrong"}, {AccountID: "nobody"}, {Providers: []string{"none"}}, {Actions: []string{"none_*"}}} {
		_, err := stackOneAt(t, service, source, adktools.Options{})
		assert.Error(t, err, "%+v", source)
	}
	stalled := stackonetest.New(t, stackonetest.Config{Intercept: func(http.ResponseWriter, stackonetest.Request) bool {
		<-t.Context().Done()
		return true
	}})
	_, err := stackOneAt(t, stalled, stackone.Options{Timeout: 50 * time.Millisecond}, adktools.Options{})
	assert.ErrorContains(t, err, "50ms")
}

func TestAStackOneWritePausesTheRun(t *testing.T) {
	o, service := newOffice(t), stackonetest.New(t, stackonetest.Config{})
	m := modeltest.New(t,
		modeltest.Do("stackone_search_actions", `{"query":"create employee"}`),
		modeltest.Do("stackone_execute_action", `{"action_id":"bamboohr_create_employee","stackone_account_id":"bamboo-us","body":{"first_name":"Ada"}}`))
	a := newAgent(t, m.URL, check(stackOneAt(t, service, stackone.Options{Mode: stackone.SearchAndExecute}, adktools.Options{Guard: o.guard})))
	pauses := a.say("Hire Ada.")
	require.Len(t, pauses, 1)
	assert.Contains(t, m.Last().Results[0].Text, "bamboohr_create_employee")
	assert.Empty(t, service.Calls())
	o.decide(pauses[0].ThreadID, gate.Approved)
	assert.Contains(t, a.answer(m, adktools.Resume(pauses...)), `"id":"8"`)
	assert.Equal(t, []stackonetest.Call{{Account: "bamboo-us", Action: "bamboohr_create_employee", Args: `{"body":{"first_name":"Ada"}}`}}, service.Calls())
}
