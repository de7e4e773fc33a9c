package toolgate

import (
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Globs selects names. A glob matches a whole name, case included, with *, ?,
// [a-z] and {this,that}. One that begins with ! excludes, and always wins. With
// no glob that includes, every name is included.
type Globs []string

// Check reports the first malformed glob.
func (g Globs) Check() error {
	for _, glob := range g {
		if pattern := strings.TrimPrefix(glob, "!"); pattern == "" || !doublestar.ValidatePattern(pattern) {
			return fmt.Errorf("%q is not a valid glob: it is empty, or a bracket or brace is not closed", glob)
		}
	}
	return nil
}

// Match reports whether name is selected. Call Check first: a malformed
// exclusion excludes nothing.
func (g Globs) Match(name string) bool {
	narrowed, included := false, false
	for _, glob := range g {
		if excluded, ok := strings.CutPrefix(glob, "!"); !ok {
			narrowed, included = true, included || matchGlob(glob, name)
		} else if matchGlob(excluded, name) {
			return false
		}
	}
	return included || !narrowed
}

func matchGlob(glob, name string) bool { return doublestar.MatchUnvalidated(glob, name) }
