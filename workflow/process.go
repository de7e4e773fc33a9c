package workflow

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
)

// process is where an owner runs.
type process struct {
	host string
	pid  int
	pids string // on Linux, the boot and namespace in which pid holds, since containers can share a host name
}

// Without these, a dead owner is known only by its lease.
var thisProcess = sync.OnceValue(func() process {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return process{host, os.Getpid(), string(boot) + namespace}
})

func (p process) newOwner() string {
	return fmt.Sprintf("%q %d %q %s", p.host, p.pid, p.pids, rand.Text())
}

func processOf(owner string) (p process) {
	_, _ = fmt.Sscanf(owner, "%q %d %q", &p.host, &p.pid, &p.pids) // one that cannot be read is on no machine
	return p
}

// hasDied reports whether p was a process of this machine that is gone.
func (p process) hasDied() bool {
	if here := thisProcess(); p.host == "" || p.host != here.host || p.pids != here.pids {
		return false
	}
	found, err := os.FindProcess(p.pid)
	if err != nil {
		return false
	}
	defer found.Release() //nolint:errcheck // it holds nothing more
	return errors.Is(found.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
