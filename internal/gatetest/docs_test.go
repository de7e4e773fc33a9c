//go:build unix

package gatetest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	threadID  = regexp.MustCompile(`THR-\w+`)
	varying   = regexp.MustCompile(`THR-\w+|\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f]{24,}`)
)

func manual() string { return string(must(os.ReadFile("../../docs/gate.md"))) }

// TestTheManual runs the page's session in one shell, since it leaves a server running.
func TestTheManual(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("install curl to run this")
	}
	s := newShell(t, "")
	free := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	require.NoError(t, free.Close())
	_, port, _ := net.SplitHostPort(free.Addr().String())
	var script, want strings.Builder
	for _, block := range codeBlock.FindAllStringSubmatch(strings.ReplaceAll(manual(), ":8787", ":"+port), -1) {
		switch block[1] {
		case "yaml":
			fmt.Fprintf(&script, "cat > toolgate.yaml <<'END'\n%sEND\n", block[2])
		case "shellsession":
			for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", "")) {
				command, typed := strings.CutPrefix(line, "$ ")
				command = threadID.ReplaceAllLiteralString(command, `$(toolgate gate list --status all | awk 'NR == 2 {print $1}')`)
				if !typed {
					want.WriteString(line)
				} else if command, serves := strings.CutSuffix(command, "&\n"); serves {
					fmt.Fprintf(&script, "%s --listen :%s &\ntrap \"kill $!\" EXIT\n", command, port)
					fmt.Fprintf(&script, "curl -so /dev/null --retry 30 --retry-delay 1 --retry-connrefused 127.0.0.1:%s/healthz\n", port)
				} else {
					script.WriteString(command)
				}
			}
		}
	}
	require.NotZero(t, want.Len())
	assert.Equal(t, varying.ReplaceAllString(want.String(), "…"), varying.ReplaceAllString(s.run(0, script.String()+"true"), "…"))
}

func TestTheManualCitesTestsThatExist(t *testing.T) {
	t.Parallel()
	var tests strings.Builder
	for _, pattern := range []string{"*_test.go", "../store/*_test.go", "../../gate/*_test.go", "../../gate/*/*_test.go", "../../workflow/*_test.go", "../../cmd/*/*_test.go"} {
		for _, file := range must(filepath.Glob(pattern)) {
			tests.Write(must(os.ReadFile(file)))
		}
	}
	for _, name := range regexp.MustCompile(`\bTest[A-Z]\w+`).FindAllString(manual(), -1) {
		assert.True(t, strings.Contains(tests.String(), "func "+name+"("), name)
	}
}
