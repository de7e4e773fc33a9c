package toolgate_test

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/openapi"
)

func TestFilter(t *testing.T) {
	tools := load(t, toolgate.Settings{})
	for _, c := range [][2][]string{
		{{"*i*", "!hire"}, {"list", "invoices"}},
		{{"!hire", "*i*"}, {"list", "invoices"}},
		{{"!*e*"}, {"list", "pay"}},
		{{"{pay,list}", "h?re"}, {"list", "pay", "hire"}},
		{{"LIST"}, nil},
	} {
		kept, err := tools.Filter(c[0]...)
		require.NoError(t, err)
		assert.Equal(t, c[1], names(kept), c[0])
	}
	_, err := tools.Filter("![remove")
	require.ErrorContains(t, err, "not a valid glob")
}

func TestMistakesGiveNoSet(t *testing.T) {
	tools := load(t, toolgate.Settings{})
	filtered, err := tools.Filter("[")
	require.Error(t, err)
	assert.Nil(t, filtered)
	_, err = toolgate.NewSet(tools.Lookup("list"), tools.Lookup("missing"))
	require.EqualError(t, err, "tool 2 of 2 is nil")
}

func TestEffectOverrides(t *testing.T) {
	tools := load(t, toolgate.Settings{Effects: map[string]toolgate.Effect{"*e": toolgate.Read, "re*": toolgate.Write, "h*": toolgate.Destructive, "hire": toolgate.Read}})
	for name, want := range map[string]toolgate.Effect{"create": toolgate.Read, "remove": toolgate.Write, "hire": toolgate.Read, "pay": toolgate.Write} {
		assert.Equal(t, want, tools.Lookup(name).Effect(), name)
	}
}

func TestBadSettings(t *testing.T) {
	for want, settings := range map[string]toolgate.Settings{
		"not a URL":         {BaseURL: "api.example.com"},
		"user or password":  {BaseURL: "https://me:pw@api.example.com"},
		"query or fragment": {BaseURL: "https://api.example.com?key=1"},
		"not an effect":     {Effects: map[string]toolgate.Effect{"*": "safe"}},
		"user:password":     {Auth: toolgate.Auth{Basic: "key"}},
		"line break":        {Headers: map[string]string{"X": "a\nb"}},
		"empty or repeated": {Accounts: []toolgate.Account{{ID: "a"}, {ID: "a"}}},
		"negative":          {Timeout: -1},
	} {
		_, err := openapi.Parse([]byte(document), settings)
		require.ErrorContains(t, err, want)
	}
}

func TestNamesAreValidUniqueAndIndependentOfOrder(t *testing.T) {
	valid := regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$`)
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOf(rapid.StringMatching(`(x{60})?[ab1._/é-]{0,5}`)).Draw(t, "ids")
		settings := toolgate.Settings{Provider: rapid.SampledFrom([]string{"", "a", "1.b"}).Draw(t, "provider")}
		var definitions []toolgate.Definition
		for i, id := range ids {
			definitions = append(definitions, toolgate.Definition{ID: id, Method: "GET", Path: "/" + strconv.Itoa(i)})
		}
		byPath := func() map[string]string {
			tools, err := toolgate.NewSource(settings, definitions)
			require.NoError(t, err)
			named := map[string]string{}
			for tool := range tools.All() {
				require.Regexp(t, valid, tool.Name())
				named[tool.Path()] = tool.Name()
			}
			return named
		}
		before := byPath()
		rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)).Shuffle(len(ids), func(i, j int) {
			definitions[i], definitions[j] = definitions[j], definitions[i]
		})
		require.Equal(t, before, byPath())
		require.Len(t, before, len(ids))
	})
}

// Policies cite these, so they must never change.
func TestNamesAreStable(t *testing.T) {
	tools, err := toolgate.NewSource(toolgate.Settings{Provider: "gh"}, []toolgate.Definition{
		{ID: "repos/get"}, {ID: "gh_list"}, {Method: "GET", Path: "/a/{id}.json"},
		{ID: "twin", Method: "GET", Path: "/one"}, {ID: "twin", Method: "GET", Path: "/two"},
		{ID: "a.b", Method: "PUT", Path: "/x"}, {ID: "a_b"},
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"gh_repos_get", "gh_list", "gh_get_a_id_json", "gh_twin_ef80e8e4", "gh_twin_cbd16948", "gh_a_b_5d6b5cd0", "gh_a_b"}, names(tools))
}

func TestFunc(t *testing.T) {
	type input struct {
		Mode  string `json:"mode" jsonschema:"What to do."`
		Extra any    `json:"extra,omitempty"`
	}
	echo := toolgate.Func("echo", "Repeat.", toolgate.Write, func(_ context.Context, in input) (any, error) {
		switch in.Mode {
		case "fail":
			return nil, errors.New("no")
		case "panic":
			panic("bug")
		}
		return in.Extra, nil
	})
	tools, err := load(t, toolgate.Settings{}).Add(echo)
	require.NoError(t, err)
	assert.True(t, slices.Contains(names(tools), "list"))
	assert.Contains(t, inputSchema(t, echo), `"description":"What to do."`)

	result, err := tools.Call(t.Context(), "echo", json.RawMessage(`{"mode":"","extra":12345678901234567890}`))
	require.NoError(t, err)
	assert.Equal(t, "12345678901234567890", string(result.Body))
	for args, want := range map[string]toolgate.Outcome{`{}`: toolgate.NotSent, `{"mode":"fail"}`: toolgate.Failed, `{"mode":"panic"}`: toolgate.Unknown} {
		_, err := tools.Call(t.Context(), "echo", args)
		assert.Equal(t, want, toolgate.OutcomeOf(err), args)
	}
	_, err = tools.Add(echo)
	require.ErrorContains(t, err, "two tools are named echo")
	assert.Panics(t, func() {
		toolgate.Func("bad", "", toolgate.Read, func(context.Context, int) (int, error) { return 0, nil })
	})
}
