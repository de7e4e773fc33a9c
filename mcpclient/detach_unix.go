//go:build unix

package mcpclient

import (
	"os/exec"
	"syscall"
)

// detach keeps a terminal's Ctrl-C from ending the server in the middle of a write.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
