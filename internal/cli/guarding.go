package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/gate/server"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/store"
	"github.com/toolgate/toolgate/workflow"
)

// localAgent is the caller who has no name in the configuration.
const localAgent = "(local)"

// guardFlags say how a command's calls reach a gate.
type guardFlags struct {
	store storeFlag
	allow toolgate.Globs
	wait  time.Duration
	lease time.Duration // of runs

	remote bool // the gate is elsewhere; set by open
}

func (f *guardFlags) registerLease(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&f.lease, "lease", 10*time.Second, "how long this process keeps a run after it falls silent")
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
	others sync.Map         // guards of agents who cannot call here, but whose runs can go on
	runner *workflow.Runner // nil until it is opened
}

func (g *guarding) guardOf(agent string) *guard.Guard {
	if own := g.guards[agent]; own != nil {
		return own
	}
	other, made := g.others.Load(agent)
	if !made {
		options := g.first.Options()
		options.Agent = agent
		options.Gate, _ = g.clientOf(agent, options.Gate) // the gate has accepted the configuration's names
		other, _ = g.others.LoadOrStore(agent, g.first.For(options))
	}
	return other.(*guard.Guard) //nolint:forcetypeassert // nothing else is stored
}

func (g *guarding) openRunner(ctx context.Context, options workflow.Options) (err error) {
	options.Store, options.Logger = g.first.Options().Store, g.first.Options().Logger
	g.runner, err = workflow.Open(ctx, options)
	return err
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
	if f.remote = l.config.Gate.URL != ""; f.remote {
		options.Ask = func(call *toolgate.Call) bool { return !allowed(call) }
		options.Gate, err = l.config.RemoteGate()
	} else {
		var named func(tool string) bool
		g.gate, named, err = openLocalGate(ctx, l, options.Store, inbox)
		options.Ask = func(call *toolgate.Call) bool {
			return named(call.Tool) || call.Effect != toolgate.Read && !allowed(call)
		}
		// A run keeps its --allow. Whoever could forge that in the store could as well approve there.
		options.Insist = func(call *toolgate.Call) bool { return named(call.Tool) }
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
	options, err := l.config.GateOptions(l.catalog.Tools(), cmp.Or(inbox, defaultInboxURL), inbox != "")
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
	inbox, where := cmp.Or(settings.InboxURL, inbox), f.store.repeated()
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

// reviewAdvice is howToReview for a person at a terminal.
func (f *guardFlags) reviewAdvice(thread string) string {
	if f.remote {
		return "Review in the gate's inbox.\n"
	}
	return fmt.Sprintf("Review with 'toolgate inbox%[1]s', or 'toolgate gate show|approve|reject%[1]s %s'.\n", f.store.repeated(), thread)
}

// repeated is the flag as another command would need it.
func (f *storeFlag) repeated() string {
	if *f == "" || store.IsURL(string(*f)) { // a URL may hold a password
		return ""
	}
	return fmt.Sprintf(" --store %q", string(*f))
}

// close only warns: a failure here says nothing about a call that has been sent.
func (g *guarding) close(logger *slog.Logger) {
	var err error
	if g.runner != nil {
		err = g.runner.Close()
	}
	if g.first != nil {
		err = errors.Join(err, g.first.Close())
	}
	if g.gate != nil {
		err = errors.Join(err, g.gate.Close())
	}
	if err != nil {
		logger.Warn("the store did not close cleanly", "reason", err.Error())
	}
}
