package policy

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/words"
)

// known yields the name of each tool that is in a source or registered.
func (c *compiler) known(yield func(string) bool) {
	for tool := range c.tools.All() {
		if !yield(tool.Name()) {
			return
		}
	}
	maps.Keys(c.registered)(yield)
}

// matching yields the known tools that globs select, and searches only if it must.
func (c *compiler) matching(globs toolgate.Globs) iter.Seq[string] {
	candidates := slices.Values(globs)
	if slices.ContainsFunc(globs, isGlob) {
		candidates = c.known
	}
	return func(yield func(string) bool) {
		for name := range candidates {
			if globs.Match(name) && (c.tools.Lookup(name) != nil || c.registered[name] != nil) && !yield(name) {
				return
			}
		}
	}
}

// mayBeUnlisted reports whether a name or glob could stand for a tool that cannot be listed now.
func (c *compiler) mayBeUnlisted(name string) bool {
	literal := name[:strings.IndexAny(name+"*", `*?[{\`)]
	return slices.ContainsFunc(c.unlisted, func(prefix string) bool {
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

// checkArgument passes if any of the entry's tools has the argument, or may have it.
func (c *compiler) checkArgument(e *entry, argument string) error {
	var declared []string
	for tool := range c.matching(e.tools) {
		names := c.arguments(tool)
		if len(names) == 0 || slices.Contains(names, argument) {
			return nil
		}
		declared = append(declared, names...)
	}
	// Without sources, a glob or an unregistered name stands for tools that are not known here.
	if declared == nil || slices.ContainsFunc(e.tools, c.mayBeUnlisted) || c.tools.Len() == 0 && slices.ContainsFunc(e.tools, func(name string) bool { return c.registered[name] == nil }) {
		return nil
	}
	slices.Sort(declared)
	declared = slices.Compact(declared)
	return fmt.Errorf("no tool of this entry has the argument %q%s; they have %s",
		argument, words.Suggest(argument, slices.Values(declared)), words.List(declared, 20))
}

// arguments is empty if it cannot list them all.
func (c *compiler) arguments(name string) (names []string) {
	if tool := c.tools.Lookup(name); tool != nil {
		params, _ := tool.MappedParams() // a flawed tool cannot be called
		for _, param := range params {
			names = append(names, param.Name)
		}
		return names
	}
	for keyword, value := range rawjson.Trusted(c.registered[name].schema).Members() {
		switch keyword {
		case "properties":
			for property := range value.Members() {
				names = append(names, property)
			}
		case "$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties":
			return nil
		}
	}
	return names
}
