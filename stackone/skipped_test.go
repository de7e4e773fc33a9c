package stackone_test

import (
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	fake "github.com/toolgate/toolgate/internal/stackonetest"
	"github.com/toolgate/toolgate/stackone"
)

func connect(t *testing.T, service *fake.Service, options stackone.Options) (*stackone.Client, *toolgate.Set) {
	t.Helper()
	options.APIKey, options.BaseURL, options.Settings.Logger = fake.Key, service.URL, slog.New(slog.DiscardHandler)
	client, err := stackone.New(options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	tools, err := client.Load(t.Context())
	require.NoError(t, err)
	return client, tools
}

func TestABrokenLinksCallsNeverGoToItsSibling(t *testing.T) {
	t.Parallel()
	config := fake.Config{Accounts: []fake.Account{{ID: "c1", Provider: "hibob"}, {ID: "c2", Provider: "hibob", Status: "expired"}}}
	for _, c := range []struct {
		options    stackone.Options
		tool, args string
	}{
		{stackone.Options{}, "hibob_delete_employee", `{"id":"7"}`},
		{stackone.Options{AccountIDs: []string{"c1", "c2"}, SkipBroken: true}, "hibob_delete_employee", `{"id":"7"}`},
		{stackone.Options{AccountIDs: []string{"c1", "gone"}, SkipBroken: true, Providers: []string{"hibob"}}, "hibob_delete_employee", `{"id":"7"}`},
		{stackone.Options{Mode: stackone.SearchAndExecute}, "stackone_execute_action", `{"action_id":"hibob_delete_employee","path":{"id":"7"}}`},
		{stackone.Options{Mode: stackone.Unified, Actions: []string{"hris_*"}}, "hris_list_employees", `{}`},
	} {
		service, tools := load(t, config, c.options)
		assert.Regexp(t, "name (that )?one", refused(t, tools, c.tool, c.args))
		assert.Empty(t, service.Calls())
	}

	service, tools := load(t, config, stackone.Options{})
	assert.NotContains(t, refused(t, tools, "hibob_delete_employee", `{"id":"7","account_id":"c2"}`), "c1")
	assert.NotContains(t, refused(t, tools, "hibob_delete_employee", `{"id":"7","account_id":"c3"}`), "did you mean")
	call(t, tools.OnlyAccounts("c1"), "hibob_delete_employee", `{"id":"7"}`)
	_, err := tryLoading(t, service, stackone.Options{AccountIDs: []string{"c2", "gone"}, SkipBroken: true})
	require.ErrorContains(t, err, `not active but "expired"`)

	config.Accounts = []fake.Account{config.Accounts[0], {ID: "c2", Provider: "hibob", Status: "archived"}}
	_, tools = load(t, config, stackone.Options{})
	call(t, tools, "hibob_delete_employee", `{"id":"7"}`)
}

func TestUnlistedSaysWhichNamesMayBeLacking(t *testing.T) {
	t.Parallel()
	service := fake.New(t, fake.Config{Intercept: failing("initialize", "workday-1", http.StatusPreconditionFailed)})
	for source, want := range map[string]string{"": "workday_", "people": "people_workday_", "workday": "workday_", "work": "work_workday_"} {
		client, _ := connect(t, service, stackone.Options{Settings: toolgate.Settings{Provider: source}})
		assert.Equal(t, []string{want}, client.Unlisted())
	}
	client, _ := connect(t, service, stackone.Options{AccountIDs: []string{"bamboo-eu", "gone"}, SkipBroken: true, Settings: toolgate.Settings{Provider: "people"}})
	assert.Equal(t, []string{"people_"}, client.Unlisted())
}

func TestOnlyASkippedAccountIsTriedAgainUntilItAnswers(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	service := fake.New(t, fake.Config{Intercept: func(w http.ResponseWriter, r fake.Request) bool {
		broken := r.RPC == "tools/list" && r.Header.Get("X-Account-Id") == "workday-1" && tries.Add(1) <= 3
		if broken {
			fake.Refuse(w, http.StatusPreconditionFailed, "link it again")
		}
		return broken
	}})
	client, tools := connect(t, service, stackone.Options{})
	require.Nil(t, tools.Lookup("workday_list_workers"))
	before := len(received(service, "tools/list"))

	client.SetRetryPause(time.Millisecond)
	select {
	case <-client.Changes():
	case <-time.After(time.Minute):
		t.Fatal("no change was signalled")
	}
	assert.Greater(t, tries.Load(), int32(3))
	for _, request := range received(service, "tools/list")[before:] {
		assert.Equal(t, "workday-1", request.Header.Get("X-Account-Id"))
	}
	tools, err := client.Load(t.Context())
	require.NoError(t, err)
	call(t, tools, "workday_list_workers", `{}`)
	assert.Empty(t, client.Unlisted())
}
