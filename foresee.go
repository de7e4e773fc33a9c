package toolgate

import "context"

// This file is for checking a call whose arguments are not all known yet.

// CheckAccount reports why a call could not run as this account, or with none named
// if id is empty. What only Settings.ResolveAccount could tell counts as right.
func (t *Tool) CheckAccount(id string) error {
	if id != "" {
		if err := t.checkAccount(id); err != nil {
			return err
		}
	}
	if t.source.ResolveAccount != nil && (id != "" || t.bound || len(t.source.accounts) == 0) {
		return nil
	}
	_, err := t.chooseAccount(context.Background(), id) // it has nothing to resolve
	return err
}

// Pins reports whether the source or an account pins a field of this name, so that
// a body need not have it.
func (t *Tool) Pins(name string) bool { return t.source.pinned[name] }
