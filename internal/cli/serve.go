package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/mcpserver"
)

func (a *app) serveCommand() *cobra.Command {
	var sources sourceFlags
	var address, mode string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve tools to an MCP client",
		Long: `Serve tools over the Model Context Protocol: on stdin and stdout, or with --http
at /mcp. On SIGINT or SIGTERM, writes in flight finish first.`,
		Example: `  toolgate serve --spec github=api.github.com.json --bearer-env GITHUB_TOKEN --filter 'github_issues_*'
  toolgate serve --spec openapi.yaml --http :8080`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			tools, err := sources.load(ctx, a.logger)
			if err != nil {
				return err
			}
			server := mcpserver.New(tools, mcpserver.Options{Version: version(), Logger: a.logger})
			if address != "" {
				return serveHTTP(ctx, server, address, a.logger)
			}
			signal.Ignore(syscall.SIGPIPE) // a client that has gone must not end the writes in flight
			err = server.ServeStdio(ctx, cmd.InOrStdin(), cmd.OutOrStdout())
			if err = errors.Join(err, server.Shutdown(context.WithoutCancel(ctx))); err != nil {
				return failure{err}
			}
			return nil
		},
	}
	sources.register(cmd)
	cmd.Flags().StringVar(&address, "http", "", "listen at `ADDR`, such as :8080, which is on loopback")
	choiceFlag(cmd, &mode, "mode", []string{"tools"}, "what the model is given")
	return cmd
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if bound, ok := listener.Addr().(*net.TCPAddr); !ok || !bound.IP.IsLoopback() {
		return nil, errors.Join(fmt.Errorf("anyone who can reach %s could use the tools; listen on 127.0.0.1", address), listener.Close())
	}
	return listener, nil
}

func serveHTTP(ctx context.Context, server *mcpserver.Server, address string, logger *slog.Logger) error {
	listener, err := listen(ctx, address)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("/mcp", server)
	web := &http.Server{
		Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	logger.Info("serving MCP at http://" + listener.Addr().String() + "/mcp")
	stopped := make(chan error, 1)
	go func() { stopped <- web.Serve(listener) }()
	select {
	case err = <-stopped:
	case <-ctx.Done():
	}
	ctx = context.WithoutCancel(ctx)
	err = errors.Join(err, server.Shutdown(ctx))
	// The calls are over: this is only for their answers to be written.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if web.Shutdown(ctx) != nil {
		err = errors.Join(err, web.Close())
	}
	if err != nil {
		return failure{err}
	}
	return nil
}
