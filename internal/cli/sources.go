package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/openapi"
)

// sourceFlags say where a command's tools come from.
type sourceFlags struct {
	specs, filters               []string
	baseURL, bearerEnv, basicEnv string
	apiKeyEnvs, trustedOrigins   []string
	headers, headerEnvs          []string
	pins, pinEnvs                []string
	idempotencyHeader            string
	timeout                      time.Duration
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.specs, "spec", nil, "an OpenAPI document, as `[NAME=]FILE|FOLDER|URL`; NAME prefixes its tools (repeatable)")
	flags.StringArrayVar(&f.filters, "filter", nil, "keep the tools that `GLOB` matches; !GLOB excludes (repeatable)")
	flags.StringVar(&f.baseURL, "base-url", "", "send to this `URL` in place of the document's server")
	flags.StringVar(&f.bearerEnv, "bearer-env", "", "environment `VAR` that holds a bearer token")
	flags.StringVar(&f.basicEnv, "basic-env", "", "environment `VAR` that holds user:password")
	flags.StringArrayVar(&f.apiKeyEnvs, "api-key-env", nil, "environment variable that holds an API key, as `[SCHEME=]VAR` (repeatable)")
	flags.StringArrayVar(&f.headers, "header", nil, "send `'Name: value'` with every request (repeatable)")
	flags.StringArrayVar(&f.headerEnvs, "header-env", nil, "send a secret header, as `Name=VAR` (repeatable)")
	flags.StringArrayVar(&f.pins, "pin", nil, "fix an argument and hide it, as `ARG=text` (repeatable)")
	flags.StringArrayVar(&f.pinEnvs, "pin-env", nil, "fix a secret argument and hide it, as `ARG=VAR` (repeatable)")
	flags.StringArrayVar(&f.trustedOrigins, "trusted-origin", nil, "another `ORIGIN` in the document that may get the credentials (repeatable)")
	flags.StringVar(&f.idempotencyHeader, "idempotency-header", "", "the `HEADER` by which the API recognises a repeated write")
	flags.DurationVar(&f.timeout, "timeout", 0, "limit of one call, retries included (default 3m)")
}

// namedSpec is NAME=LOCATION. A URL's own = comes after characters that no name has.
var namedSpec = regexp.MustCompile(`^([\w.-]+)=(.+)$`)

func (f *sourceFlags) load(ctx context.Context, logger *slog.Logger) (*toolgate.Set, error) {
	if len(f.specs) == 0 {
		return nil, errors.New("name an OpenAPI document with --spec")
	}
	settings, err := f.settings(logger)
	if err != nil {
		return nil, err
	}
	var sets []*toolgate.Set
	for _, location := range f.specs {
		settings.Provider = ""
		if match := namedSpec.FindStringSubmatch(location); match != nil {
			settings.Provider, location = match[1], match[2]
		}
		set, err := openapi.Load(ctx, location, settings)
		if err != nil {
			return nil, err
		}
		sets = append(sets, set)
	}
	all, err := toolgate.Join(sets...)
	if err != nil {
		return nil, fmt.Errorf("%w, as in --spec NAME=FILE", err)
	}
	kept, err := all.Filter(f.filters...)
	if err == nil && kept.Len() == 0 && all.Len() > 0 {
		logger.Warn(fmt.Sprintf("--filter matches none of the %d tools; a glob matches the whole name, case included", all.Len()))
	}
	return kept, err
}

func (f *sourceFlags) settings(logger *slog.Logger) (toolgate.Settings, error) {
	r := flagReader{}
	s := toolgate.Settings{
		BaseURL: f.baseURL, TrustedOrigins: f.trustedOrigins, IdempotencyHeader: f.idempotencyHeader, Timeout: f.timeout, Logger: logger,
		Headers: r.pairs("--header", ":", f.headers),
		Pin:     map[string]any{},
		Auth: toolgate.Auth{
			Bearer:  r.secret("--bearer-env", f.bearerEnv),
			Basic:   r.secret("--basic-env", f.basicEnv),
			Headers: r.secrets("--header-env", f.headerEnvs),
			Pin:     r.secrets("--pin-env", f.pinEnvs),
		},
	}
	for name, value := range r.pairs("--pin", "=", f.pins) {
		s.Pin[name] = value
	}
	var byScheme []string
	for _, variable := range f.apiKeyEnvs {
		if strings.Contains(variable, "=") {
			byScheme = append(byScheme, variable)
		} else if s.Auth.APIKey != "" {
			return s, errors.New("give each of several API keys its scheme's name, as --api-key-env SCHEME=VAR")
		} else {
			s.Auth.APIKey = r.secret("--api-key-env", variable)
		}
	}
	s.Auth.APIKeys = r.secrets("--api-key-env", byScheme)
	if r.sawSecret && len(f.specs) > 1 && f.baseURL == "" {
		return s, errors.New("these credentials would go to the servers of several documents; " +
			"add --base-url, or put documents of one API in a folder and name that")
	}
	return s, r.err
}

// flagReader keeps the first error. No error repeats a flag's value, which may be a misplaced secret.
type flagReader struct {
	err       error
	sawSecret bool
}

func (r *flagReader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

var variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]{0,63}$`)

func (r *flagReader) secret(flag, variable string) string {
	if variable == "" {
		return ""
	}
	r.sawSecret = true
	value := strings.TrimSpace(os.Getenv(variable))
	if value == "" && variableName.MatchString(variable) {
		r.fail("%s: the environment variable %s is not set, or is empty", flag, variable)
	} else if value == "" {
		r.fail("%s takes the name of an environment variable, not the secret itself, and none of that name is set", flag)
	}
	return value
}

func (r *flagReader) pairs(flag, separator string, given []string) map[string]string {
	pairs := map[string]string{}
	for _, pair := range given {
		name, value, ok := strings.Cut(pair, separator)
		if !ok || strings.TrimSpace(name) == "" || separator == "=" && value == "" {
			r.fail("%s takes a name, %q and a value", flag, separator)
		}
		pairs[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return pairs
}

func (r *flagReader) secrets(flag string, given []string) map[string]string {
	secrets := r.pairs(flag, "=", given)
	for name, variable := range secrets {
		secrets[name] = r.secret(flag, variable)
	}
	return secrets
}

// completeTools offers the names of the tools that the flags so far select.
func (f *sourceFlags) completeTools(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	if tools, err := f.load(cmd.Context(), slog.New(slog.DiscardHandler)); err == nil && len(args) == 0 {
		for tool := range tools.All() {
			if strings.HasPrefix(tool.Name(), prefix) {
				names = append(names, cobra.CompletionWithDesc(tool.Name(), headline(tool)))
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
