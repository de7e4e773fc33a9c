package cli

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
)

// health tells a load balancer whether to send this process work.
type health struct {
	delay    time.Duration
	draining atomic.Bool
}

func (h *health) register(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&h.delay, "drain-delay", 0, "after SIGTERM, fail /readyz but go on serving this long, so that a load balancer can move on")
}

// outlast returns a context that ends the drain delay after ctx does.
func (h *health) outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, stop := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		h.draining.Store(true)
		time.AfterFunc(h.delay, stop)
	})
	return longer, stop
}

// routes adds the probes. They need no key and answer to any host, so they give no reasons.
func (h *health) routes(rest http.Handler, ping func(context.Context) error, logger *slog.Logger) http.Handler {
	live := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"ok":true}`) // the caller may have gone
	}
	ready := func(w http.ResponseWriter, r *http.Request) {
		if h.draining.Load() {
			http.Error(w, "stopping", http.StatusServiceUnavailable)
		} else if err := ping(r.Context()); err != nil {
			logger.Error("the store cannot be read", "reason", err.Error())
			http.Error(w, "the store cannot be read; the log says why", http.StatusServiceUnavailable)
		} else {
			live(w, r)
		}
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /livez", live)
	routes.HandleFunc("GET /readyz", ready)
	routes.HandleFunc("GET /healthz", ready)
	routes.Handle("/", traced(rest))
	return routes
}
