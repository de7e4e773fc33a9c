package main

import (
	"context"
	"os"
	"path/filepath"
)

// raceGate runs every part of gate/race.sh. Its store of a million decisions takes 1 GB.
func raceGate(ctx context.Context) error {
	programs, err := filepath.Abs(bin)
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp(".cache", "gate")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	const script = "gate/race.sh"
	full := filepath.Join(folder, "full.db")
	for _, step := range [][]string{
		{"go", "install", "github.com/open-policy-agent/opa@v1.22.4"},
		{"go", "test", "-C", "..", "-run", "^$", "-bench", "Decide", "-count", "5", "./gate/policy"},
		{script, "opa"}, {script, "kinds"}, {script, "fill", full}, {script, "scale", full},
	} {
		cmd := command(ctx, step...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		cmd.Env = append(os.Environ(), "GOBIN="+programs, "PATH="+programs+":"+os.Getenv("PATH"))
		if err := cmd.Run(); err != nil {
			return err
		}
	}
	return nil
}
