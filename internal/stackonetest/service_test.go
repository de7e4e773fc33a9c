package stackonetest_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/stackonetest"
)

// Tests against an imitation prove little unless it refuses what the service refuses.
func TestItRefusesWhatStackOneRefuses(t *testing.T) {
	service := stackonetest.New(t, stackonetest.Config{Accounts: append(stackonetest.Accounts(),
		stackonetest.Account{ID: "own", Provider: "gmail", EndUser: "bob"}, stackonetest.Account{ID: "old", Provider: "hibob", Status: "expired"})})
	const (
		list   = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
		search = "POST /mcp?tool-mode=search_execute&x-account-id="
	)
	calling := func(tool, args string) string {
		return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + args + `}}`
	}
	for _, c := range []struct {
		request, header, body string
		status                int
		says                  string
	}{
		{"POST /mcp", "X-Account-Id: workday-1", list, 200, "workday_list_workers"},
		{"GET /accounts", "Authorization: Bearer " + stackonetest.Key, "", 401, "Unauthorized"},
		{"POST /mcp", "X-Account-Id: ", list, 400, "x-account-id is required"},
		{"POST /mcp", "X-Account-Id: nobody", list, 404, "no account"},
		{"POST /mcp", "X-Account-Id: old", list, 412, "linked again"},
		{"POST /mcp", "X-Account-Id: own", list, 400, "x-end-user-id header does not match"},
		{"POST /mcp?x-account-id=workday-1", "Accept: application/json", list, 406, "accept both"},
		{"GET /mcp", "X-Account-Id: workday-1", "", 405, "-32000"},
		{search + strings.Repeat("a,", 50) + "a", "A: b", list, 400, "at most 50"},
		{search + "workday-1,old", "A: b", list, 412, "linked again"},
		{search + "workday-1", "A: b", calling("workday_workday-1_search_actions", `{"query":"x","provider":"workday"}`), 200, "INVALID_ARGUMENT"},
		{search + "bamboo-eu,bamboo-us", "A: b", calling("stackone_execute_action", `{"action_id":"bamboohr_list_employees"}`), 200, "INVALID_ACCOUNT"},
		{search + "bamboo-eu,bamboo-us", "A: b", calling("stackone_execute_action", `{"action_id":"workday_list_workers"}`), 200, "INVALID_ACTION"},
		{"POST /mcp", "X-Account-Id: workday-1", calling("workday_get_worker", `{"id":"7"}`), 200, "path is required"},
		{"GET /unified/hris/employees", "A: b", "", 400, "x-account-id is required"},
		{"GET /unified/hris/employees?filter=object", "X-Account-Id: workday-1", "", 400, "filter must be an object"},
		{"POST /unified/documents/files/upload", "X-Account-Id: workday-1", `{"name":"a","file_format":{"value":"pdf"}}`, 400, "base64 content"},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		request, err := http.NewRequestWithContext(t.Context(), method, service.URL+target, strings.NewReader(c.body))
		require.NoError(t, err)
		request.Header = http.Header{"Accept": {"application/json, text/event-stream"}, "Content-Type": {"application/json"}}
		request.SetBasicAuth(stackonetest.Key, "")
		name, value, _ := strings.Cut(c.header, ": ")
		request.Header.Set(name, value)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, c.status, response.StatusCode, c)
		assert.Contains(t, string(body), c.says)
	}
}
