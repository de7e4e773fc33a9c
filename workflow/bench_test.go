//go:build unix

package workflow_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"runtime/metrics"
	"syscall"
	"testing"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/internal/store"
	"github.com/toolgate/toolgate/internal/store/storetest"
	"github.com/toolgate/toolgate/workflow"
	"github.com/toolgate/toolgate/workflow/runs"
)

// cost is time on the clock, and this process's own, which other work on the machine disturbs less.
type cost struct{ wall, cpu time.Duration }

func (c *cost) add(work func()) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	start, before := time.Now(), cpu()
	work()
	c.wall, c.cpu = c.wall+time.Since(start), c.cpu+cpu()-before
}

func overItems(action string, items, parallel int) string {
	return fmt.Sprintf(`
steps:
  - {id: list, action: numbers, args: {count: %d}}
  - {id: s, action: %s, for_each: "${steps.list.data}", parallel: %d, args: {name: "n${item}"}}
output: ${steps.s}`, items, action, parallel)
}

// BenchmarkReadStep takes turns between a run's reads and bare DBOS steps that make the same requests, one at a time.
func BenchmarkReadStep(b *testing.B) {
	const items = 500
	for name, location := range map[string]func(testing.TB) string{"sqlite": storetest.SQLite, "postgres": storetest.Postgres} {
		b.Run(name, func(b *testing.B) {
			w := newWorld(b, location(b))
			p, bare := w.start(), bareReads(w, items)
			p.run("warm", overItems("read", 1, 1), runs.Succeeded)
			var ours, theirs cost
			for b.Loop() {
				ours.add(func() { p.run("", overItems("read", items, 1), runs.Succeeded) })
				theirs.add(bare)
			}
			b.ReportMetric(float64(ours.wall.Microseconds())/float64(b.N*items), "µs/step")
			b.ReportMetric(float64(theirs.wall.Microseconds())/float64(b.N*items), "bare-µs/step")
			b.ReportMetric(float64(ours.wall)/float64(theirs.wall), "ratio")
			b.ReportMetric(float64(ours.cpu)/float64(theirs.cpu), "cpu-ratio")
		})
	}
}

func bareReads(w *world, items int) func() {
	config := dbos.Config{AppName: "bare", DatabaseURL: w.store, Logger: slog.New(slog.DiscardHandler)}
	if !store.IsURL(w.store) {
		config.DatabaseURL = "sqlite:" + w.store + "-bare"
	}
	executor := check(dbos.NewContext(context.Background(), config))
	reads := func(ctx dbos.Context, items int) (_ int, err error) {
		for i := 0; i < items && err == nil; i++ {
			_, err = dbos.RunAsStep(ctx, func(ctx context.Context) (json.RawMessage, error) {
				response, err := http.DefaultClient.Do(check(http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(w.URL, "/read/n", i), nil)))
				if err != nil {
					return nil, err
				}
				defer response.Body.Close()
				return io.ReadAll(response.Body)
			})
		}
		return items, err
	}
	dbos.RegisterWorkflow(executor, reads)
	require.NoError(w, dbos.Launch(executor))
	w.Cleanup(func() { require.NoError(w, dbos.Shutdown(executor, time.Second)) })
	return func() { check(check(dbos.RunWorkflow(executor, reads, items)).GetResult()) }
}

// BenchmarkItems runs one step over many items on SQLite. Its writes pass the gate.
func BenchmarkItems(b *testing.B) {
	for _, action := range []string{"read", "keyed"} {
		for _, items := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(action, "/", items), func(b *testing.B) {
				w := newWorld(b, storetest.SQLite(b))
				p := w.start()
				options := p.agent.Guard.Options()
				options.Gate = check(w.gate.Load().Client("agent"))
				p.agent.Guard = check(guard.Open(b.Context(), options))
				defer p.agent.Guard.Close()
				p.run("warm", overItems(action, 1, 1), runs.Succeeded)
				runtime.GC()
				var total cost
				idle, peak := liveHeap(), uint64(0)
				request := workflow.Request{Plan: parse(overItems(action, items, 8)), Progress: func(*runs.Run) { peak = max(peak, liveHeap()) }}
				b.ReportAllocs()
				for b.Loop() {
					total.add(func() { require.Equal(b, runs.Succeeded, check(p.Run(b.Context(), p.agent, request)).Status) })
				}
				b.ReportMetric(float64(total.wall.Microseconds())/float64(b.N*items), "µs/item")
				b.ReportMetric(float64(total.cpu.Microseconds())/float64(b.N*items), "cpu-µs/item")
				b.ReportMetric(float64(max(peak, idle)-idle)/(1<<20), "live-MiB")
			})
		}
	}
}

// liveHeap is what the last garbage collection left.
func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
