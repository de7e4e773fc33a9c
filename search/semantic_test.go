package search_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/apitest"
	"github.com/toolgate/toolgate/search"
)

// endpoint stands in for an embeddings API. To it, "hush" means "disable". It shows
// that vectors are fetched, kept and fused, and nothing about any real model.
type endpoint struct {
	texts atomic.Int64
	down  atomic.Bool
}

func (e *endpoint) serve(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Model string
		Input []string
	}
	switch err := json.NewDecoder(r.Body).Decode(&request); {
	case e.down.Load() || r.Header.Get("Authorization") != "Bearer the-key":
		http.Error(w, "no", http.StatusUnauthorized)
		return
	case err != nil || r.URL.Path != "/v1/embeddings" || request.Model == "" || len(request.Input) == 0 || len(request.Input) > 2048 || slices.Contains(request.Input, ""):
		http.Error(w, "bad request", http.StatusBadRequest)
		return
	}
	var data []map[string]any
	for i, text := range slices.Backward(request.Input) { // the order is free
		vector := []float32{0.1, 1}
		if strings.Contains(text, "hush") || strings.Contains(text, "disable") {
			vector = []float32{1, 0.1}
		}
		data = append(data, map[string]any{"index": i, "embedding": vector})
	}
	e.texts.Add(int64(len(data)))
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{"data": data})
}

func TestEmbedding(t *testing.T) {
	var service endpoint
	var log apitest.Log
	api, cache, tools := apitest.New(t, service.serve), t.TempDir(), load(t, toolgate.Settings{}, "acme", "zenith")
	embed := func(model string) (*search.Index, int64, error) {
		embedder, err := search.OpenAIEmbedder(api.URL+"/v1", model, "the-key")
		require.NoError(t, err)
		index, before := search.NewIndex(tools), service.texts.Load()
		err = index.Embed(t.Context(), search.Embedding{Embedder: embedder, CacheDir: cache, Logger: log.Logger()})
		return index, service.texts.Load() - before, err
	}
	paraphrase, plain := search.Query{Phrasings: []string{"hush it", " "}, Top: 1}, search.Query{Phrasings: []string{"delete a customer"}, Top: 1}

	index, sent, err := embed("small")
	require.NoError(t, err)
	assert.EqualValues(t, 16, sent)
	assert.Equal(t, []string{"acme_disableAlarm"}, found(t, index, paraphrase))
	paraphrase.Scope, err = tools.Filter("zenith_*")
	require.NoError(t, err)
	assert.Equal(t, []string{"zenith_disableAlarm"}, found(t, index, paraphrase))

	_, sent, _ = embed("small")
	assert.Zero(t, sent, "the vectors are cached")
	files, _ := filepath.Glob(filepath.Join(cache, "*", "*"))
	require.Len(t, files, 1)
	require.NoError(t, os.Truncate(files[0], 100))
	_, sent, _ = embed("small")
	assert.EqualValues(t, 16, sent, "a damaged file is not used")
	_, sent, _ = embed("large")
	assert.EqualValues(t, 16, sent, "another model's vectors are not used")

	service.down.Store(true)
	before := len(api.Requests())
	for range 3 {
		assert.Equal(t, []string{"acme_deleteCustomer"}, found(t, index, plain))
	}
	assert.Len(t, api.Requests(), before+1, "a failed embedder is left to rest")
	assert.Contains(t, log.String(), "by words alone")

	index, _, err = embed("other")
	require.ErrorContains(t, err, "401")
	assert.Equal(t, []string{"acme_deleteCustomer"}, found(t, index, plain))
}
