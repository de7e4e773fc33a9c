package catalog

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
)

// Scope is the part of a catalog that one caller may see and run. All of its
// fields must hold, and one that is empty narrows nothing.
type Scope struct {
	Providers []string // in any case
	Tools     toolgate.Globs
	Accounts  []string // see Set.OnlyAccounts
}

// Apply returns the tools within the scope.
func (s Scope) Apply(tools *toolgate.Set) (*toolgate.Set, error) {
	tools, err := tools.Filter(s.Tools...)
	if err != nil {
		return nil, err
	}
	if len(s.Providers) > 0 {
		tools = tools.Where(func(tool *toolgate.Tool) bool {
			return slices.ContainsFunc(s.Providers, func(provider string) bool { return strings.EqualFold(provider, tool.Provider()) })
		})
	}
	if len(s.Accounts) > 0 {
		tools = tools.OnlyAccounts(s.Accounts...)
	}
	return tools, nil
}
