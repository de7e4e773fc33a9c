// Package collector spaces out the garbage collections of a process that imports it, which
// a small heap would start every few megabytes. GOGC or GOMEMLIMIT turns it off.
//
// It imports next to nothing so that it is initialised early: the libraries that come
// after it allocate enough to start a collection before main.
package collector

import (
	"os"
	"runtime"
	"runtime/debug"
)

// ballast is never touched, so it takes no memory.
var ballast []byte //nolint:unused // the collector counts it

func init() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(900) // the first comes at 36 MiB, which most commands never reach
	runtime.AddCleanup(new(*byte), func(struct{}) {
		// From then on, the heap grows by 35 MiB and a fifth between collections.
		debug.SetGCPercent(20)
		ballast = make([]byte, 176<<20)
	}, struct{}{})
}
