package workflow

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/store"
	"github.com/toolgate/toolgate/internal/words"
	"github.com/toolgate/toolgate/workflow/plan"
)

// terms are what a run was started with. They never change, and hold no credential.
type terms struct {
	Plan   json.RawMessage  `json:"plan"`
	Input  json.RawMessage  `json:"input"`
	Grants map[string]grant `json:"grants"` // by step
}

// grant is all that one step may reach. A process with more than this uses no more.
type grant struct {
	Tool     string   `json:"tool"`
	Accounts []string `json:"accounts"` // one empty id if the source has none
	Identity []byte   `json:"identity"` // of the operation, and each account's address and credentials
	Unasked  bool     `json:"unasked,omitzero"`
}

func newTerms(agent Agent, p *plan.Plan, input json.RawMessage) (*terms, error) {
	if err := p.Check(agent.Tools).Err(); err != nil {
		return nil, err
	}
	scope, err := p.NewScope(input)
	if err != nil {
		return nil, err
	}
	t := &terms{Plan: p.JSON(), Input: input, Grants: map[string]grant{}}
	for _, step := range p.Steps {
		tool, err := agent.Tools.Tool(step.Action)
		if err != nil {
			return nil, err
		}
		g := grant{Tool: step.Action, Accounts: accountsOf(tool, scope, step), Unasked: true}
		if _, err := agent.Tools.ToolFor(&toolgate.Call{Tool: g.Tool}); err != nil && g.Accounts[0] == "" { // no process could take the run
			return nil, fmt.Errorf("step %s: %s needs an account; name one in the step, or bind the tools with WithAccount", step.ID, g.Tool)
		}
		g.Identity = g.identity(agent, tool)
		for _, account := range g.Accounts {
			g.Unasked = g.Unasked && !agent.Guard.Options().Ask(sampleCall(tool, account))
		}
		t.Grants[step.ID] = g
	}
	return t, nil
}

// accountsOf returns the accounts that a step could run as.
func accountsOf(tool *toolgate.Tool, scope *plan.Scope, step *plan.Step) (ids []string) {
	if bound := tool.Account(); bound != "" {
		return []string{bound}
	}
	named := scope.Account(step)
	if named != "" && named == step.Account { // the host's own choice, which may not be listed
		return []string{named}
	}
	for _, account := range tool.Accounts() {
		ids = append(ids, account.ID)
	}
	switch {
	case slices.Contains(ids, named):
		return []string{named}
	case ids == nil:
		return []string{""}
	}
	return ids
}

func sampleCall(tool *toolgate.Tool, account string) *toolgate.Call {
	return &toolgate.Call{
		Tool: tool.Name(), Effect: tool.Effect(), Account: account, BaseURL: tool.WithAccount(account).BaseURL(),
		Args: []byte("{}"), OriginalArgs: []byte("{}"),
	}
}

func (g grant) identity(agent Agent, tool *toolgate.Tool) []byte {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q ", tool.Effect())
	for _, account := range g.Accounts {
		call := sampleCall(tool, account)
		fmt.Fprintf(hash, "%q %q ", account, call.BaseURL)
		if identify := agent.Guard.Options().Identity; identify != nil {
			fmt.Fprintf(hash, "%q ", identify(tool, call))
		}
	}
	return hash.Sum(nil)
}

// bind returns the tool as the account that an item names, which may be none.
func bind(tool *toolgate.Tool, accounts []string, named string) (*toolgate.Tool, error) {
	switch {
	case named == "" && len(accounts) > 1:
		return nil, fmt.Errorf("%s can run on several accounts, so name one: %s", tool.Name(), words.List(accounts, 20))
	case named == "" && accounts[0] == "":
		return tool, nil
	case named == "":
		return tool.WithAccount(accounts[0]), nil
	case !slices.Contains(accounts, named):
		return nil, fmt.Errorf("%s has no account %q in this run", tool.Name(), words.Clip(named, 100))
	}
	return tool.WithAccount(named), nil
}

// ErrOutOfReach marks a run that needs tools, accounts or credentials that an agent lacks.
var ErrOutOfReach = errors.New("the run cannot go on here")

// within reports why an agent cannot take the run.
func (t *terms) within(agent Agent) error {
	for _, g := range t.Grants {
		tool := agent.Tools.Lookup(g.Tool)
		if tool == nil {
			return fmt.Errorf("%w: it needs the tool %s", ErrOutOfReach, g.Tool)
		}
		for _, account := range g.Accounts {
			if _, err := agent.Tools.ToolFor(&toolgate.Call{Tool: g.Tool, Account: account}); err != nil {
				return fmt.Errorf("%w: it needs %s on the account %q", ErrOutOfReach, g.Tool, account)
			}
		}
		if !slices.Equal(g.Identity, g.identity(agent, tool)) {
			return fmt.Errorf("%w: it began with other credentials, another base URL or another effect for %s; "+
				"resume it with the settings that it began with", ErrOutOfReach, g.Tool)
		}
	}
	return nil
}

// surfacing adds the run's tools to a set that reaches them only through execute_action.
func (t *terms) surfacing(tools *toolgate.Set) *toolgate.Set {
	for _, g := range t.Grants {
		call := &toolgate.Call{Tool: g.Tool}
		if len(g.Accounts) > 0 {
			call.Account = g.Accounts[0]
		}
		if tool, err := tools.ToolFor(call); err == nil && tools.Lookup(g.Tool) == nil {
			tools, _ = tools.Add(tool) // the name is free
		}
	}
	return tools
}

// digestOf is the same for the same plan and input, however the input is spelt.
func digestOf(p *plan.Plan, input json.RawMessage) []byte {
	sum := sha256.Sum256(slices.Concat(p.JSON(), rawjson.Canonical(input)))
	return sum[:]
}

// fingerprint stands for who runs which plan and input, on which accounts. It outlasts the terms.
func (t *terms) fingerprint(of *row) ([]byte, error) {
	grants, err := json.Marshal(t.Grants)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %x %s", of.Agent, of.Digest, grants))
	return sum[:], err
}

var errForgotten = errors.New("ended too long ago, and its data is no longer kept")

func loadTerms(reader store.Reader, id string) (*terms, error) {
	t := &terms{}
	found, err := reader.Get(`SELECT terms FROM run_data WHERE run = $1`, store.Args{id}, store.JSON(t))
	if err == nil && !found {
		err = fmt.Errorf("the run %s %w", id, errForgotten)
	}
	return t, err
}

func checkID(id string) error {
	const longest, plain = 128, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if id == "" || len(id) > longest || !strings.Contains(plain, id[:1]) || strings.Trim(id, plain+"_-.:@+") != "" {
		return fmt.Errorf("a run's id is up to %d letters, digits and _-.:@+, and begins with a letter or a digit", longest)
	}
	return nil
}
