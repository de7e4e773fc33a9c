package plan

import "github.com/toolgate/toolgate/internal/expr"

// Account returns a step's account if the input alone decides it, and otherwise nothing.
func (s *Scope) Account(step *Step) string {
	account, _ := step.account.evalName(expr.Vars{"inputs": s.inputs}) // it needs an item or a step
	return account
}
