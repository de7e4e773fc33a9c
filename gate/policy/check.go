package policy

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/words"
)

// known yields the name of each tool that is in a source or registered.
func (p *Policy) known(yield func(string) bool) {
	for tool := range p.tools.All() {
		if !yield(tool.Name()) {
			return
		}
	}
	maps.Keys(p.registered)(yield)
}

// matching yields the known tools that globs select, and searches only if it must.
func (p *Policy) matching(globs toolgate.Globs) iter.Seq[string] {
	candidates := slices.Values(globs)
	if slices.ContainsFunc(globs, isGlob) {
		candidates = p.known
	}
	return func(yield func(string) bool) {
		for name := range candidates {
			if globs.Match(name) && (p.tools.Lookup(name) != nil || p.registered[name] != nil) && !yield(name) {
				return
			}
		}
	}
}

// mayBeUnlisted reports whether a name or glob could stand for a tool that cannot be listed now.
func (p *Policy) mayBeUnlisted(name string) bool {
	literal := name[:strings.IndexAny(name+"*", `*?[{\`)]
	return slices.ContainsFunc(p.unlisted, func(prefix string) bool {
		// A name that would begin with a digit gets a _ before it.
		return strings.HasPrefix(literal, prefix) || strings.HasPrefix(literal, "_"+prefix) || literal != name && strings.HasPrefix(prefix, literal)
	})
}

// checkTools finds a name that stands for no tool, even beside others that do.
func (c *compiler) checkTools(e *entry, source string) {
	if c.tools.Len() == 0 {
		return
	}
	for _, name := range e.tools {
		found := name[0] == '!' || c.mayBeUnlisted(name)
		for range c.matching(toolgate.Globs{name}) {
			found = true
			break
		}
		if !found {
			c.fault(source, "tool: %s matches no tool%s; correct it, or register the tool with input_schema", name, words.Suggest(name, c.known))
		}
	}
}
