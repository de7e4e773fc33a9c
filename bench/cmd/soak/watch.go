package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"
)

// collector takes the server's traces and metrics.
type collector struct {
	goroutines, readings, traceBytes atomic.Int64

	mu     sync.Mutex
	leaked error
}

func (c *collector) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // what did arrive is searched
	c.mu.Lock()
	c.leaked = cmp.Or(c.leaked, findSecret(r.URL.Path, body))
	c.mu.Unlock()
	var data metrics.MetricsData
	if r.URL.Path != "/v1/metrics" || proto.Unmarshal(body, &data) != nil {
		c.traceBytes.Add(int64(len(body)))
		return
	}
	for _, resource := range data.ResourceMetrics {
		for _, scope := range resource.ScopeMetrics {
			for _, metric := range scope.Metrics {
				if metric.Name == "go.goroutine.count" {
					c.goroutines.Add(metric.GetSum().DataPoints[0].GetAsInt())
					c.readings.Add(1)
				}
			}
		}
	}
}

// meanGoroutines covers the time since it was last asked.
func (c *collector) meanGoroutines() int64 { return c.goroutines.Swap(0) / max(c.readings.Swap(0), 1) }

func (c *collector) leak() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if fmt.Printf("searched traces, %d KiB\n", c.traceBytes.Load()>>10); c.traceBytes.Load() == 0 {
		return errors.New("no trace arrived")
	}
	return c.leaked
}

// privateMiB leaves out the store's file, which SQLite maps and the system can take back.
func privateMiB(pid int) (size int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // zero fails the check
	_, rest, _ := bytes.Cut(status, []byte("RssAnon:"))
	_, _ = fmt.Sscan(string(rest), &size)
	return size >> 10
}

// checkFlat compares the last third of the samples with the middle third. The first is for warming up.
func checkFlat(what string, samples []int64) error {
	third := len(samples) / 3
	median := func(part []int64) int64 { return slices.Sorted(slices.Values(part))[len(part)/2] }
	if middle, last := median(samples[third:2*third]), median(samples[2*third:]); middle == 0 || last*100 > middle*115 {
		return fmt.Errorf("%s went from %d to %d", what, middle, last)
	}
	return nil
}
