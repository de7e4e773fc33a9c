package mcpclient

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// basics are what programs need to find their files and read text, on Unix and Windows.
var basics = strings.Fields(`HOME LANG LC_ALL LC_CTYPE LOGNAME PATH SHELL TERM TMPDIR TZ USER
	APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE`)

func (c *Client) start(ctx context.Context, client *mcp.Client, l *link) (*mcp.ClientSession, error) {
	const grace = 2 * time.Second
	variables := map[string]string{}
	for _, name := range basics {
		if value, set := os.LookupEnv(name); set {
			variables[name] = value
		}
	}
	var secrets []string
	for _, env := range []Env{c.server.Env, c.server.AccountEnv[l.key.account]} {
		maps.Copy(variables, env.Plain)
		maps.Copy(variables, env.Secret)
		secrets = slices.AppendSeq(secrets, maps.Values(env.Secret))
	}
	l.masker = l.masker.Knowing(secrets)

	var complaints tail
	cmd := exec.Command(c.server.Command[0], c.server.Command[1:]...) //nolint:noctx // it outlives the call that starts it
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = c.server.Dir, []string{}, &complaints, grace
	for name, value := range variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	detach(cmd)
	session, err := client.Connect(ctx, &mcp.CommandTransport{Command: cmd, TerminateDuration: grace, MaxLineLength: c.settings.Limits.Reply}, nil)
	if err == nil {
		return session, nil
	}
	if said := l.masker.Scrub(complaints.String()); said != "" {
		return nil, fmt.Errorf("starting %s: %w; it said: %s", c.server.Command[0], err, said)
	}
	return nil, fmt.Errorf("starting %s: %w", c.server.Command[0], err)
}

// tail keeps the last whole lines written to it.
type tail struct {
	mu   sync.Mutex
	text string
}

func (t *tail) Write(p []byte) (int, error) {
	const most = 2000
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text += string(p); len(t.text) > most {
		_, t.text, _ = strings.Cut(t.text[len(t.text)-most:], "\n") // half a secret would not be masked
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(t.text)
}
