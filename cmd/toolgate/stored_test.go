//go:build unix

package main

import (
	"bytes"
	"compress/gzip"
	"flag"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/sandbox"
)

var freeze = flag.String("freeze", "", "first save what this build stores, as testdata/stored/`NAME`.db.gz")

// A stored call names its API, so the sandbox is reached as a proxy for a name that never changes.
const lastingConfiguration = `
sources:
  shop: {openapi: shop.yaml, base_url: "http://sandbox.test", accounts: {eu: {bearer_env: SHOP_KEY}}}
  ats: {openapi: ats.yaml, base_url: "http://sandbox.test"}
  hris: {openapi: hris.yaml, base_url: "http://sandbox.test"}
gate: {review_expiry: 36500d, token_lifetime: 36500d, reply_retention: 36500d}
policy:
  - {tool: hris_createTask, default: review}
  - tool: shop_createRefund
    rules: [{when: args.amount > 100, then: review}]
    limits: [{name: total, sum: args.amount, max: 1000, per: 36500d, then: reject}]
    default: allow
  - {tool: hris_createEmployee, default: allow}
`

// installation is a folder with that configuration, and a sandbox of its own.
type installation struct {
	*testing.T
	*sandbox.Sandbox
	dir, proxy string
}

func install(t *testing.T) *installation {
	in := &installation{T: t, Sandbox: sandbox.New(), dir: t.TempDir()}
	api := httptest.NewServer(in.Sandbox)
	t.Cleanup(api.Close)
	in.proxy = api.URL
	for name, text := range map[string][]byte{"shop": sandbox.Shop, "ats": sandbox.ATS, "hris": sandbox.HRIS, "onboard": sandbox.Onboard, "toolgate": []byte(lastingConfiguration)} {
		write(t, filepath.Join(in.dir, name+".yaml"), string(text))
	}
	return in
}

func (in *installation) toolgate(status int, line string) string {
	in.Helper()
	cmd := exec.CommandContext(in.Context(), "toolgate", strings.Fields(line)...)
	cmd.Dir, cmd.Env = in.dir, append(os.Environ(), "TOOLGATE_HOME="+in.dir, "HTTP_PROXY="+in.proxy, "NO_PROXY=", "no_proxy=", "SHOP_KEY=key", "GORACE=atexit_sleep_ms=0")
	out, _ := cmd.CombinedOutput()
	require.Equal(in, status, cmd.ProcessState.ExitCode(), "%s\n%s", line, out)
	return string(out)
}

func threadsIn(text string) []string { return regexp.MustCompile(`THR-\w+`).FindAllString(text, -1) }

const refundOf = `call --config toolgate.yaml shop_createRefund --args {"id":"o-1001","amount":`

// leaveWork leaves a refund sent, one approved, one waiting, and a run that has created its employee and waits to go on.
func (in *installation) leaveWork() {
	in.toolgate(0, refundOf+`100}`)
	in.toolgate(0, "gate approve "+threadsIn(in.toolgate(3, refundOf+`400}`))[0])
	in.toolgate(3, refundOf+`450}`)
	in.toolgate(3, `run --config toolgate.yaml onboard.yaml --id december --input {"since":"2026-12-10"}`)
}

func TestWhatEachReleaseStoredStillOpens(t *testing.T) {
	t.Parallel()
	if *freeze != "" {
		in := install(t)
		in.leaveWork()
		stored, err := os.ReadFile(filepath.Join(in.dir, "toolgate.db"))
		require.NoError(t, err)
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err = packer.Write(stored)
		require.NoError(t, err)
		require.NoError(t, packer.Close())
		write(t, "testdata/stored/"+*freeze+".db.gz", packed.String())
	}
	releases, err := filepath.Glob("testdata/stored/*.db.gz")
	require.NoError(t, err)
	require.NotEmpty(t, releases)
	for _, release := range releases {
		in := install(t)
		in.toolgate(0, `call --spec hris.yaml --base-url `+in.proxy+` createEmployee --args {"first_name":"a","last_name":"b","email":"five@example.com"}`)
		packed, err := os.ReadFile(release)
		require.NoError(t, err)
		unpacker, err := gzip.NewReader(bytes.NewReader(packed))
		require.NoError(t, err)
		stored, err := io.ReadAll(unpacker)
		require.NoError(t, err)
		write(t, filepath.Join(in.dir, "toolgate.db"), string(stored))

		for _, thread := range threadsIn(in.toolgate(0, "gate list")) {
			in.toolgate(0, "gate approve "+thread)
		}
		for line := range strings.Lines(in.toolgate(0, "gate list --status approved")) {
			if strings.Contains(line, "shop_createRefund") {
				in.toolgate(0, "call --config toolgate.yaml --resume "+threadsIn(line)[0])
			}
		}
		assert.Equal(t, 850, in.Orders()[0].Refunded, release)
		in.toolgate(1, refundOf+`51}`) // the limit remembers the first 100
		in.toolgate(0, "run --config toolgate.yaml --id december")
		in.toolgate(0, `run --config toolgate.yaml onboard.yaml --input {"since":"2026-12-10"}`)
		require.Len(t, in.Employees(), 1, release)
		assert.Len(t, in.Employees()[0].Tasks, 1, release)
		in.toolgate(0, "gate audit verify")
	}
}
