package guard_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/store/storetest"
)

// BenchmarkTenThousandWaiting reports the memory of a process that holds the gate and
// a guard with 10,000 waiting calls. An operation is one more call, held, approved
// and sent by SendApproved.
func BenchmarkTenThousandWaiting(b *testing.B) {
	w := newWorld(b, storetest.SQLite(b), false)
	g := w.open()
	g.SendApproved(func() *toolgate.Set { return w.tools })
	for i := range 10_000 {
		w.hold(g, fmt.Sprintf(`{"amount":250,"extra":%d,"note":%q}`, i, strings.Repeat("n", 1000)))
	}
	for b.Loop() {
		thread := w.hold(g, fmt.Sprintf(`{"amount":250,"extra":%d}`, len(w.sent())))
		w.approve(thread)
		w.eventually(func() bool { return w.thread(thread).Outcome == toolgate.Succeeded })
	}
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	b.ReportMetric(float64(stats.HeapAlloc)/(1<<20), "heap-MiB")
	status, _ := os.ReadFile("/proc/self/status") // only Linux has it
	for line := range strings.Lines(string(status)) {
		var kib float64
		if _, err := fmt.Sscanf(line, "VmHWM: %f", &kib); err == nil {
			b.ReportMetric(kib/1024, "peak-RSS-MiB")
		}
	}
}
