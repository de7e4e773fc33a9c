// Package collector spaces out the garbage collections of a process that imports it, which
// a small heap would start every few megabytes. GOGC or GOMEMLIMIT turns it off.
//
// It imports next to nothing so that it is initialised early: the libraries that come
// after it allocate enough to start a collection before main.
package collector

import (
	"os"
	"runtime/debug"
	"time"
)

// ballast lets the heap grow by 32 MiB and a tenth between collections. It takes no memory,
// so long as it is made first: on pages that have been used, it would have to be cleared.
var ballast []byte //nolint:unused // the collector counts it

func init() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(-1)
	ballast = make([]byte, 320<<20)
	time.AfterFunc(50*time.Millisecond, func() { debug.SetGCPercent(10) }) // most commands have ended by then
}
