//go:build unix

package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/stackonetest"
)

func TestServeConfinesCallersToDiscoveredAccounts(t *testing.T) {
	t.Parallel()
	service := stackonetest.New(t, stackonetest.Config{})
	path := write(t, filepath.Join(t.TempDir(), "toolgate.yaml"), `
sources:
  people: {stackone: {}}
agents:
  support: {key_env: SUPPORT, accounts: [bamboo-eu, unlinked]}
  back: {key_env: BACK}
`)
	env := append([]string{"STACKONE_API_KEY=" + stackonetest.Key, "STACKONE_BASE_URL=" + service.URL}, keys...)
	server := serve(t, env, "--config", path, "--mode", "search-and-execute")
	for _, c := range [][2]string{{supportKey, "bamboo-us"}, {supportKey, "unlinked"}, {backKey, "nobody"}} {
		_, err := server.connect(t, c[0], c[1])
		require.ErrorContains(t, err, "Forbidden")
	}
	support, back, america := server.agent(t, supportKey), server.agent(t, backKey), server.agent(t, backKey, "bamboo-us")
	assert.Regexp(t, "bamboo-eu.*bamboo-us.*teamtailor-1.*workday-1", back.call("list_accounts", `{}`))
	assert.NotRegexp(t, "bamboo-us|workday", support.call("search_actions", `{"query":"list employees workers"}`))

	const list = `{"action_id":"people_bamboohr_list_employees"}`
	assert.Contains(t, back.call("execute_action", list), "name one")
	assert.Contains(t, support.call("execute_action", list), "Lovelace")
	assert.Contains(t, america.call("execute_action", list), "Lovelace")
	assert.Contains(t, america.call("execute_action", `{"action_id":"people_workday_list_workers"}`), "unknown tool")
	assert.Contains(t, america.call("execute_action", `{"action_id":"people_bamboohr_delete_employee","path":{"id":"7"}}`), "has not run")
	assert.Equal(t, []stackonetest.Call{
		{Account: "bamboo-eu", Action: "bamboohr_list_employees", Args: "{}"}, {Account: "bamboo-us", Action: "bamboohr_list_employees", Args: "{}"},
	}, service.Calls())
}

func TestOneCustomersBrokenLinkStopsNoOther(t *testing.T) {
	t.Parallel()
	accounts := stackonetest.Accounts()
	accounts[3].Status = "expired" // workday's only one
	service := stackonetest.New(t, stackonetest.Config{Accounts: accounts})
	path := write(t, filepath.Join(t.TempDir(), "toolgate.yaml"), `
sources:
  people: {stackone: {account_ids: [bamboo-eu, workday-1]}}
agents:
  support: {key_env: SUPPORT, accounts: [bamboo-eu]}
  back: {key_env: BACK, accounts: [workday-1]}
policy:
  - {tool: people_workday_create_worker, default: allow}
  - {tool: people_bamboohr_delete_employee, default: reject}
`)
	env := append([]string{"STACKONE_API_KEY=" + stackonetest.Key, "STACKONE_BASE_URL=" + service.URL}, keys...)
	server := serve(t, env, "--config", path, "--mode", "search-and-execute")
	support, back := server.agent(t, supportKey), server.agent(t, backKey)
	assert.Contains(t, support.call("execute_action", `{"action_id":"people_bamboohr_list_employees"}`), "Lovelace")
	assert.Contains(t, support.call("execute_action", `{"action_id":"people_bamboohr_delete_employee","path":{"id":"7"}}`), "reject")
	assert.Contains(t, back.call("execute_action", `{"action_id":"people_bamboohr_list_employees"}`), "unknown tool")
	assert.Len(t, service.Calls(), 1)
}
