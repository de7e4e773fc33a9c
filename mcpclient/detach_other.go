//go:build !unix

package mcpclient

import "os/exec"

func detach(*exec.Cmd) {}
