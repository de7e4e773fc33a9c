package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/catalog"
	"github.com/toolgate/toolgate/internal/words"
)

// Agent is one entry under agents: a caller, and what it may reach.
type Agent struct {
	KeyEnv    Variable `yaml:"key_env"`
	Providers []string `yaml:"providers"`
	Tools     []string `yaml:"tools"`
	Accounts  []string `yaml:"accounts"`
	Webhook   *Webhook `yaml:"webhook"`
}

// Scope returns what the agent may reach.
func (a Agent) Scope() catalog.Scope {
	return catalog.Scope{Providers: a.Providers, Tools: a.Tools, Accounts: a.Accounts}
}

// AccountIDs returns the ids of every source's accounts.
func (f *File) AccountIDs() map[string]bool {
	ids := map[string]bool{}
	for _, source := range f.Sources {
		for id := range source.Accounts {
			ids[id] = true
		}
	}
	return ids
}

func (f *File) checkAgents() error {
	var problems []error
	accounts := f.AccountIDs()
	for _, name := range keysInOrder(f, f.Agents, "agents") {
		a := f.Agents[name]
		fail := func(err error, key string) { problems = append(problems, f.errorAt(err, "agents", name, key)) }
		fail(checkGlobs(a.Tools), "tools")
		if len(f.Sources) > 0 { // a gate alone knows no sources
			fail(CheckNames("source", a.Providers, f.Sources), "providers")
			fail(CheckNames("account", a.Accounts, accounts), "accounts")
		}
	}
	return errors.Join(problems...)
}

// CheckNames reports the first of names that is not among the known.
func CheckNames[V any](kind string, names []string, known map[string]V) error {
	if names != nil && len(names) == 0 {
		return errEmptyList
	}
	for _, name := range names {
		if _, ok := known[name]; !ok {
			all := slices.Sorted(maps.Keys(known))
			hint := words.Suggest(name, slices.Values(all))
			if hint == "" && len(all) > 0 {
				hint = "; there are: " + words.List(all, 20)
			}
			return fmt.Errorf("there is no %s %q%s", kind, name, hint)
		}
	}
	return nil
}

// KeyHash is the SHA-256 of a caller's key. Looking one up takes the same time for any key.
type KeyHash [sha256.Size]byte

// HashKey hashes a key.
func HashKey(key string) KeyHash { return sha256.Sum256([]byte(strings.TrimSpace(key))) }

// AgentKeys returns the name of each agent that has a key.
func (f *File) AgentKeys() (map[KeyHash]string, error) {
	agents := map[KeyHash]string{}
	for _, name := range keysInOrder(f, f.Agents, "agents") {
		key, err := f.Agents[name].KeyEnv.Value()
		if other, taken := agents[HashKey(key)]; taken {
			err = fmt.Errorf("the agent %s has the same key; give each its own", other)
		}
		if err != nil {
			return nil, f.errorAt(err, "agents", name, "key_env")
		}
		if key != "" {
			agents[HashKey(key)] = name
		}
	}
	return agents, nil
}
