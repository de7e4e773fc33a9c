package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/apitest"
	"github.com/toolgate/toolgate/sandbox"
)

// chatEndpoint gives its replies in turn, and refuses what a real one would.
func chatEndpoint(t *testing.T, replies ...string) (url string, heard func() []string) {
	var mu sync.Mutex
	var turns []string
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var request struct {
			Model    string
			Messages []struct{ Role, Content string }
		}
		switch err := json.NewDecoder(r.Body).Decode(&request); {
		case r.Header.Get("Authorization") != "Bearer model-key":
			apitest.JSON(http.StatusUnauthorized, `{"error": {"message": "Incorrect API key provided."}}`)(w, r)
		case err != nil || request.Model != "scripted" || len(request.Messages) != 2*len(turns)+2 || len(turns) == len(replies):
			apitest.JSON(http.StatusBadRequest, `{"error": {"message": "Invalid request."}}`)(w, r)
		default:
			content, _ := json.Marshal(replies[len(turns)])
			turns = append(turns, request.Messages[len(request.Messages)-1].Content)
			apitest.JSON(http.StatusOK, fmt.Sprintf(`{"choices": [{"message": {"role": "assistant", "content": %s}, "finish_reason": "stop"}]}`, content))(w, r)
		}
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL + "/v1", func() []string {
		mu.Lock()
		defer mu.Unlock()
		return turns
	}
}

func TestAModelPlansOnboardingOnce(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	apis := sandbox.New()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		apis.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	dir := t.TempDir()
	write(t, filepath.Join(dir, "ats.yaml"), strings.ReplaceAll(string(sandbox.ATS), documentedShop, server.URL))
	write(t, filepath.Join(dir, "hris.yaml"), strings.ReplaceAll(string(sandbox.HRIS), documentedShop, server.URL))
	write(t, filepath.Join(dir, "toolgate.yaml"), "sources:\n  ats: {openapi: ats.yaml}\n  hris: {openapi: hris.yaml, accounts: {eu: {}, us: {}}}\n")
	toolgate := func(env []string, status int, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "toolgate", append(args, "--config", "toolgate.yaml")...)
		cmd.Dir, cmd.Env = dir, append([]string{"TOOLGATE_HOME=" + filepath.Join(dir, "home"), "GORACE=atexit_sleep_ms=0"}, env...)
		out, _ := cmd.CombinedOutput()
		require.Equal(t, status, cmd.ProcessState.ExitCode(), "%s", out)
		return string(out)
	}

	right, err := os.ReadFile("../../workflow/plan/testdata/sandbox.yaml")
	require.NoError(t, err)
	faulty := strings.NewReplacer("ats_getCandidate", "ats_getCandidates", "    account: eu\n", "", "email: ", "mail: ").Replace(string(right))
	url, heard := chatEndpoint(t, faulty, "Corrected:\n```yaml\n"+string(right)+"```")
	plan := []string{"plan", "Onboard each new hire from the ATS to the HRIS", "--key", "onboard"}
	withModel := slices.Concat(plan, []string{"--model", "scripted"})

	assert.Contains(t, toolgate(nil, 2, plan...), "name one with --model")
	assert.Contains(t, toolgate([]string{"OPENAI_BASE_URL=" + url}, 1, withModel...), "Incorrect API key")
	env := []string{"OPENAI_BASE_URL=" + url, "OPENAI_API_KEY=model-key"}
	assert.Contains(t, toolgate(env, 0, withModel...), "action: hris_createEmployee")
	require.Len(t, heard(), 2)
	for _, finding := range []string{`did you mean "ats_getCandidate"`, "so name one: eu, us", "args.email: is required", "args.mail: it is no argument"} {
		assert.Contains(t, heard()[1], finding)
	}

	assert.Equal(t, toolgate(env, 0, withModel...), toolgate(nil, 0, plan...), "a cached plan needs no model and no key")
	assert.Contains(t, toolgate(nil, 0, "plan", "check", "onboard"), "3. employees: WRITE hris_createEmployee")
	assert.Zero(t, calls.Load(), "planning called an API")
	for range 2 {
		assert.Contains(t, toolgate(env, 0, "run", "onboard", "--allow", "hris_createEmployee"), `"e-3"`)
		assert.Len(t, apis.Employees(), 3)
	}
	assert.Len(t, heard(), 2)

	write(t, filepath.Join(dir, "hris.yaml"), strings.Replace(string(sandbox.HRIS), "minLength: 1", "minLength: 2", 1))
	assert.Contains(t, toolgate(nil, 2, "plan", "check", "onboard"), "the schema of hris_createEmployee has changed")
	assert.Contains(t, toolgate(nil, 2, "run", "onboard"), "the schema of hris_createEmployee has changed")
	assert.Contains(t, toolgate(nil, 2, plan...), "the cached plan is stale")
}
