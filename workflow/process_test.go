//go:build unix

package workflow

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProcessIsDeadOnlyWhereItsIDHolds(t *testing.T) {
	child := exec.CommandContext(t.Context(), "true")
	require.NoError(t, child.Run())
	here, ended := thisProcess(), child.Process.Pid
	for p, dead := range map[process]bool{
		here:                                    false,
		{here.host, ended, here.pids}:           true,
		{"another host", ended, here.pids}:      false,
		{here.host, ended, "another container"}: false,
	} {
		assert.Equal(t, dead, processOf(p.newOwner()).hasDied(), "%+v", p)
	}
}
