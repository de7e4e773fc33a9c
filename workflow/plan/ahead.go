package plan

import (
	"slices"

	"github.com/toolgate/toolgate/internal/expr"
)

// Account returns a step's account if the input alone decides it, and otherwise nothing.
func (s *Scope) Account(step *Step) string {
	account, _ := step.account.evalName(expr.Vars{"inputs": s.inputs}) // it needs an item or a step
	return account
}

// Uses reports whether a step needs another's result, and not only to come after it.
func (s *Step) Uses(id string) bool {
	for e := range s.expressions() {
		if slices.Contains(e.program.Mentions("steps"), id) {
			return true
		}
	}
	return false
}
