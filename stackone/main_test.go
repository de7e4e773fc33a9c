package stackone_test

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	fake "github.com/toolgate/toolgate/internal/stackonetest"
	"github.com/toolgate/toolgate/stackone"
)

func tryLoading(t testing.TB, service *fake.Service, options stackone.Options) (*toolgate.Set, error) {
	t.Helper()
	options.APIKey, options.BaseURL = cmp.Or(options.APIKey, fake.Key), service.URL
	options.CacheDir = cmp.Or(options.CacheDir, t.TempDir())
	options.Settings.Logger = cmp.Or(options.Settings.Logger, slog.New(slog.DiscardHandler))
	client, err := stackone.New(options)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client.Load(t.Context())
}

func load(t testing.TB, config fake.Config, options stackone.Options) (*fake.Service, *toolgate.Set) {
	t.Helper()
	service := fake.New(t, config)
	tools, err := tryLoading(t, service, options)
	require.NoError(t, err)
	return service, tools
}

// only is a project of one account, a1, with these actions.
func only(actions ...fake.Action) fake.Config {
	return fake.Config{Accounts: []fake.Account{{ID: "a1", Provider: "acme", Actions: actions}}}
}

func names(tools *toolgate.Set) (all []string) {
	for tool := range tools.All() {
		all = append(all, tool.Name())
	}
	return all
}

func accountsOf(tools *toolgate.Set) (ids []string) {
	for _, account := range tools.Accounts() {
		ids = append(ids, account.ID)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

func call(t testing.TB, tools *toolgate.Set, name, args string) *toolgate.Result {
	t.Helper()
	result, err := tools.Call(t.Context(), name, json.RawMessage(args))
	require.NoError(t, err)
	return result
}

// refused makes a call that must not be sent, and returns why.
func refused(t testing.TB, tools *toolgate.Set, name, args string) string {
	t.Helper()
	_, err := tools.Call(t.Context(), name, json.RawMessage(args))
	require.Equal(t, toolgate.NotSent, toolgate.OutcomeOf(err), err)
	return err.Error()
}

func schemaOf(t testing.TB, tools *toolgate.Set, name string) string {
	t.Helper()
	tool, err := tools.Tool(name)
	require.NoError(t, err)
	schema, err := tool.InputSchema()
	require.NoError(t, err)
	return string(schema)
}

func received(service *fake.Service, rpc string) []fake.Request {
	return slices.DeleteFunc(service.Requests(), func(r fake.Request) bool { return r.RPC != rpc })
}

// failing answers one JSON-RPC method with a status, for one account or for all.
func failing(rpc, account string, status int) func(http.ResponseWriter, fake.Request) bool {
	return func(w http.ResponseWriter, r fake.Request) bool {
		if r.RPC != rpc || account != "" && r.Header.Get("X-Account-Id") != account {
			return false
		}
		w.Header().Set("Retry-After", "60")
		fake.Refuse(w, status, "as scripted")
		return true
	}
}
