package dialect_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/dialect"
	"github.com/toolgate/toolgate/search"
)

// slowTurn makes a call through execute_action for each letter, r or w. Each takes a
// second, and it returns the second at which each began.
func slowTurn(ctx context.Context, t *testing.T, letters string) (began map[int]int, _ []dialect.Result) {
	var mu sync.Mutex
	start, began := time.Now(), map[int]int{}
	work := func(_ context.Context, in struct{ N int }) (int, error) {
		mu.Lock()
		began[in.N] = int(time.Since(start).Seconds())
		mu.Unlock()
		time.Sleep(time.Second)
		return in.N, nil
	}
	tools, err := toolgate.NewSet(toolgate.Func("r", "Read.", toolgate.Read, work), toolgate.Func("w", "Write.", toolgate.Write, work))
	require.NoError(t, err)
	box, err := dialect.New(dialect.OpenAI, search.Tools(tools), dialect.Options{})
	require.NoError(t, err)
	var calls []dialect.Call
	for i, letter := range letters {
		calls = append(calls, dialect.Call{Name: "execute_action", Arguments: fmt.Appendf(nil, `{"action_id":"%c","body":{"N":%d}}`, letter, i)})
	}
	return began, box.Run(ctx, calls, nil)
}

func TestReadsRunTogetherAndWritesAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, results := slowTurn(t.Context(), t, "rrwwrrw")
		assert.Equal(t, map[int]int{0: 0, 1: 0, 2: 1, 3: 2, 4: 3, 5: 3, 6: 4}, began)
		for i, result := range results {
			assert.Equal(t, fmt.Sprint(i), result.Text)
		}
	})
}

func TestEightReadsRunAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, _ := slowTurn(t.Context(), t, strings.Repeat("r", 20))
		perSecond := map[int]int{}
		for _, second := range began {
			perSecond[second]++
		}
		assert.Equal(t, map[int]int{0: 8, 1: 8, 2: 4}, perSecond)
	})
}

func TestNoCallBeginsAfterTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		began, results := slowTurn(ctx, t, "wwr")
		assert.Len(t, began, 1)
		assert.Equal(t, "0", results[0].Text)
		assert.Contains(t, results[1].Text, "was not sent")
		assert.Contains(t, results[2].Text, "was not sent")
	})
}

func TestACallThatLostItsPlaceDoesNotRun(t *testing.T) {
	box, err := dialect.New(dialect.Gemini, setOf(t, `{"type":"object"}`), dialect.Options{})
	require.NoError(t, err)
	place := dialect.NewTurn(1, nil).Place(0)
	place.Skip()
	assert.Contains(t, box.RunOne(t.Context(), place, dialect.Call{Name: "t0"}).Text, "t0 was not sent: it came too late")
}
