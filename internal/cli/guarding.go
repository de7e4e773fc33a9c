package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/gate/server"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/store"
)

// localAgent is the caller who has no name in the configuration.
const localAgent = "(local)"

// guardFlags say how a command's calls reach a gate.
type guardFlags struct {
	store storeFlag
	allow toolgate.Globs
	wait  time.Duration
}

func (f *guardFlags) register(cmd *cobra.Command) {
	f.store.register(cmd)
	cmd.Flags().StringArrayVar((*[]string)(&f.allow), "allow", nil,
		"run the tools that `GLOB` matches without review, unless a policy entry names them (repeatable)")
}

func (f *guardFlags) check() error {
	if len(f.allow) > 0 && strings.HasPrefix(f.allow[0], "!") {
		return errors.New("begin --allow with what it allows; to allow all but a few, give --allow '*' first")
	}
	return f.allow.Check()
}

// guarding is the way to the gate, for each agent of one configuration.
type guarding struct {
	gate   *server.Server // nil if the gate is elsewhere
	first  *guard.Guard   // closing it closes the others
	guards map[string]*guard.Guard
}

// open starts the configuration's gate, or connects to it. inbox is where this
// process serves reviewers; if it does not, it reads none of their keys.
func (f *guardFlags) open(ctx context.Context, l *loaded, agents []string, inbox string) (_ *guarding, err error) {
	g := &guarding{guards: map[string]*guard.Guard{}}
	defer func() {
		if err != nil {
			g.close(l.logger)
		}
	}()
	options := guard.Options{Wait: f.wait, Identity: l.credentials, Retention: time.Duration(l.config.Gate.ReplyRetention), Logger: l.logger}
	if options.Store, err = f.store.location(); err != nil {
		return nil, err
	}
	options.HowToReview = f.howToReview(l.config.Gate, inbox)
	allowed := func(call *toolgate.Call) bool { return len(f.allow) > 0 && f.allow.Match(call.Tool) }
	if l.config.Gate.URL != "" {
		options.Ask = func(call *toolgate.Call) bool { return !allowed(call) }
		options.Gate, err = l.config.RemoteGate()
	} else {
		var named func(tool string) bool
		g.gate, named, err = openLocalGate(ctx, l, options.Store, inbox)
		options.Ask = func(call *toolgate.Call) bool {
			return named(call.Tool) || call.Effect != toolgate.Read && !allowed(call)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, options.Agent = range agents {
		if options.Gate, err = g.clientOf(options.Agent, options.Gate); err != nil {
			return nil, err
		}
		if g.first == nil {
			if g.first, err = guard.Open(ctx, options); err != nil {
				return nil, err
			}
		}
		g.guards[options.Agent] = g.first.For(options)
	}
	return g, nil
}

func (g *guarding) clientOf(agent string, remote *gate.Client) (*gate.Client, error) {
	if g.gate == nil {
		return remote, nil
	}
	return g.gate.Client(agent)
}

func openLocalGate(ctx context.Context, l *loaded, location, inbox string) (*server.Server, func(tool string) bool, error) {
	options, err := l.config.GateOptions(l.policyTools(), cmp.Or(inbox, defaultInboxURL), inbox != "")
	if err != nil {
		return nil, nil, err
	}
	options.Store, options.Logger = location, l.logger
	options.Agents = append(options.Agents, server.Agent{Name: localAgent})
	local, err := server.Open(ctx, options)
	return local, options.Policy.Names, err
}

func (f *guardFlags) howToReview(settings config.Gate, inbox string) func(thread string) string {
	const next = " Once approved it is sent. Tell the user, and get the outcome with resume_call."
	inbox, where := cmp.Or(settings.InboxURL, inbox), ""
	if f.store != "" && !store.IsURL(string(f.store)) { // a URL may hold a password
		where = fmt.Sprintf(" --store %q", string(f.store))
	}
	return func(thread string) string {
		switch {
		case settings.URL != "" && settings.InboxURL == "":
			return "A person can review it in the gate's inbox." + next
		case inbox != "":
			return "A person can review it at " + inbox + "/threads/" + url.PathEscape(thread) + "." + next
		}
		return fmt.Sprintf("A person can review it with `toolgate inbox%[1]s`, or `toolgate gate show%[1]s %s`.", where, thread) + next
	}
}

// close only warns: a failure here says nothing about a call that has been sent.
func (g *guarding) close(logger *slog.Logger) {
	var err error
	if g.first != nil {
		err = g.first.Close()
	}
	if g.gate != nil {
		err = errors.Join(err, g.gate.Close())
	}
	if err != nil {
		logger.Warn("the store did not close cleanly", "reason", err.Error())
	}
}
