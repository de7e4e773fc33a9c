package cli

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/config"
)

// rateLimits count each agent's calls in this process. A reload that leaves a limit
// as it is does not refill it.
type rateLimits struct{ buckets sync.Map }

// tooFast is a call past its agent's rate limit.
type tooFast struct {
	limit   config.RateLimit
	seconds int
}

func (t *tooFast) Error() string {
	return fmt.Sprintf("this agent is past its rate limit of %d calls in %v; try again in %d s", t.limit.Calls, &t.limit.Per, t.seconds)
}

// take counts one call, unless there is no room for it.
func (l *rateLimits) take(file *config.File, agent string) *tooFast {
	limit := file.Agents[agent].RateLimit
	if limit == nil {
		return nil
	}
	type key struct {
		agent string
		config.RateLimit
	}
	perSecond := float64(limit.Calls) / time.Duration(limit.Per).Seconds()
	kept, _ := l.buckets.LoadOrStore(key{agent, *limit}, rate.NewLimiter(rate.Limit(perSecond), limit.Calls))
	bucket := kept.(*rate.Limiter) //nolint:forcetypeassert // nothing else is stored
	if bucket.Allow() {
		return nil
	}
	return &tooFast{*limit, max(1, int(math.Ceil((1-bucket.Tokens())/perSecond)))}
}

// limitGate applies the limits to requests for a decision. Spending an approval and
// reporting an outcome are never turned away, since they end work that was let in.
func (l *rateLimits) limitGate(next http.Handler, current func() (*config.File, config.Keys)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && strings.HasPrefix(r.URL.Path, "/api/agent/tasks/") && !strings.HasSuffix(r.URL.Path, "/events") {
			file, keys := current()
			if refused := l.take(file, keys.AgentOf(r.Header)); refused != nil {
				w.Header().Set("Content-Type", "application/json")
				w.Header().Set("Retry-After", strconv.Itoa(refused.seconds))
				w.WriteHeader(http.StatusTooManyRequests)
				_ = json.NewEncoder(w).Encode(gate.Error{Code: "rate_limited", Message: refused.Error()}) // the caller may have gone
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}
