package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/gate/server"
)

type gateService struct {
	configPath, address string
	store               storeFlag
	hosts               []string
}

func (a *app) gateServeCommand() *cobra.Command {
	var s gateService
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the gate's API to agents and reviewers",
		Long: `Serve the gate's API. /healthz answers 200 while the store can be read. Several
processes can share one store: a file on one machine, or PostgreSQL across many.`,
		Example: `  toolgate gate serve --config toolgate.yaml
  toolgate gate serve --config toolgate.yaml --store postgres://db.internal/gate --listen 0.0.0.0:8787`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd.Context(), a) },
	}
	cmd.Flags().StringVar(&s.configPath, "config", "", "the configuration `FILE`, with agents, reviewers and policy")
	cmd.Flags().StringVar(&s.address, "listen", ":8787", "listen at `ADDR`, which is on loopback unless it names a host")
	cmd.Flags().StringArrayVar(&s.hosts, "allow-host", nil, "also answer a local proxy that passes on this host `NAME` (repeatable)")
	s.store.register(cmd)
	return cmd
}

func (s *gateService) run(ctx context.Context, a *app) error {
	file, tools, err := loadGating(ctx, s.configPath, a.logger)
	if err != nil {
		return err
	}
	options, err := file.GateOptions(tools)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(options.Agents, func(agent server.Agent) bool { return agent.Key != "" }) {
		return fmt.Errorf("%s has no agent with a key_env, so nobody could ask this gate; 'toolgate key' makes a key", s.configPath)
	}
	options.Logger = a.logger
	if options.Store, err = s.store.location(); err != nil {
		return err
	}
	listener, public, err := listen(ctx, s.address)
	if err != nil {
		return err
	}
	defer listener.Close()
	gateway, err := server.Open(ctx, options)
	if err != nil {
		return err
	}
	a.logger.Info("serving the gate at http://" + listener.Addr().String())
	handler := http.NewCrossOriginProtection().Handler(gateway)
	if !public {
		handler = s.onlyLocalHosts(handler)
	}
	drain := func(context.Context) error {
		gateway.EndWaits()
		return nil
	}
	if err := errors.Join(serveHTTP(ctx, listener, handler, drain, a.logger), gateway.Close()); err != nil {
		return failure{err}
	}
	return nil
}

// onlyLocalHosts turns away a web page whose own name has been pointed at this machine.
func (s *gateService) onlyLocalHosts(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if address, _ := netip.ParseAddr(host); !address.IsLoopback() && host != "localhost" && !slices.Contains(s.hosts, host) {
			http.Error(w, "this gate does not answer to that host; name it with --allow-host", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
