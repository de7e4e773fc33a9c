package config

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate/server"
	"github.com/toolgate/toolgate/internal/httpsend"
)

// Gating is the part of a File that says which calls may run, and who decides.
type Gating struct {
	Reviewers map[string]Reviewer `yaml:"reviewers"`
	Policy    []PolicyEntry       `yaml:"policy"`
	Gate      Gate                `yaml:"gate"`
}

// Reviewer is one entry under reviewers.
type Reviewer struct {
	KeyEnv Variable `yaml:"key_env"`
}

// Webhook is where an agent hears of decisions.
type Webhook struct {
	URL       string   `yaml:"url"`
	SecretEnv Variable `yaml:"secret_env"`
}

// Gate names a gate elsewhere, or adjusts the one here.
type Gate struct {
	URL    string   `yaml:"url"`
	KeyEnv Variable `yaml:"key_env"`

	ReviewExpiry  Period   `yaml:"review_expiry"`
	TokenLifetime Period   `yaml:"token_lifetime"`
	Retention     Period   `yaml:"retention"`
	BodyTimeout   Period   `yaml:"body_timeout"`
	Redact        []string `yaml:"redact"`
}

// Period is a length of time that may also be written in days. It is a flag's value too.
type Period time.Duration

// Set reads a period such as 30s, 24h or 7d.
func (p *Period) Set(text string) error {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if number, ok := strings.CutSuffix(text, "d"); ok {
		days, _ := strconv.ParseUint(number, 10, 32) // zero is refused below
		text = strconv.FormatUint(24*days, 10) + "h"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return errors.New("expected a time with its unit, such as 30s, 24h or 7d")
	}
	*p = Period(duration)
	return nil
}

func (p *Period) String() string { return time.Duration(*p).String() }

// Type names the kind of flag.
func (*Period) Type() string { return "period" }

func (p *Period) decodeFrom(node *yaml.Node, _ func(any)) error { return p.Set(node.Value) }

// Gated reports whether the configuration wants its calls judged.
func (g Gating) Gated() bool { return len(g.Policy) > 0 || g.Gate.URL != "" }

func (f *File) checkGating() error {
	var problems []error
	fail := func(faulty bool, message string, keys ...string) {
		if faulty {
			problems = append(problems, f.errorAt(errors.New(message), keys...))
		}
	}
	if f.Gate.URL != "" {
		problems = append(problems, f.errorAt(httpsend.CheckBaseURL(f.Gate.URL), "gate", "url"))
		fail(len(f.Policy) > 0, "the gate at gate.url applies its own policy, so this one would be ignored; keep one of them", "policy")
	}
	fail((f.Gate.URL == "") != (f.Gate.KeyEnv == ""), "url and key_env go together", "gate")
	for _, name := range keysInOrder(f, f.Reviewers, "reviewers") {
		fail(f.Reviewers[name].KeyEnv == "", "it needs a key_env; 'toolgate key reviewer' makes a key", "reviewers", name)
	}
	for _, name := range keysInOrder(f, f.Agents, "agents") {
		hook := f.Agents[name].Webhook
		fail(hook != nil && (hook.URL == "" || hook.SecretEnv == ""), "it needs a url and a secret_env", "agents", name, "webhook")
	}
	return errors.Join(problems...)
}

// GateOptions reads the secrets and returns all of a gate's options but its store
// and logger. tools are those of the sources, or nil.
func (f *File) GateOptions(tools *toolgate.Set) (server.Options, error) {
	rules, err := f.CompilePolicy(tools)
	options := server.Options{
		Policy: rules, ReviewExpiry: time.Duration(f.Gate.ReviewExpiry), TokenLifetime: time.Duration(f.Gate.TokenLifetime),
		Retention: time.Duration(f.Gate.Retention), BodyTimeout: time.Duration(f.Gate.BodyTimeout), Redact: f.Gate.Redact,
	}
	secrets := secretReader{file: f}
	for _, name := range keysInOrder(f, f.Agents, "agents") {
		written := f.Agents[name]
		agent := server.Agent{Name: name, Key: secrets.read(written.KeyEnv, "agents", name, "key_env"), Scope: written.GateScope(tools)}
		if hook := written.Webhook; hook != nil {
			agent.Webhook = &server.Webhook{URL: hook.URL, Secret: secrets.read(hook.SecretEnv, "agents", name, "webhook", "secret_env")}
		}
		options.Agents = append(options.Agents, agent)
	}
	for _, name := range keysInOrder(f, f.Reviewers, "reviewers") {
		options.Reviewers = append(options.Reviewers, server.Reviewer{Name: name, Key: secrets.read(f.Reviewers[name].KeyEnv, "reviewers", name, "key_env")})
	}
	return options, errors.Join(err, errors.Join(secrets.missing...))
}

// GateScope is Scope for a gate, which is also asked about tools that are in no
// source. Such a tool's provider is told by its prefix.
func (a Agent) GateScope(tools *toolgate.Set) func(tool, account string) bool {
	return func(name, account string) bool {
		provides := func(provider string) bool {
			if tools != nil && tools.Lookup(name) != nil {
				return tools.Lookup(name).Provider() == provider
			}
			return strings.HasPrefix(name, provider+"_")
		}
		return toolgate.Globs(a.Tools).Match(name) && (a.Providers == nil || slices.ContainsFunc(a.Providers, provides)) &&
			(a.Accounts == nil || account == "" || slices.Contains(a.Accounts, account))
	}
}
