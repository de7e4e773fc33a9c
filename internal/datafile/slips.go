package datafile

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// wideSpaces look like indentation, but to YAML are letters.
const wideSpaces = "\u00a0\u3000"

// explain names the slips behind most syntax errors, which YAML's messages do not.
func explain(text string, err error) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("not valid YAML: %w", err)
	}
	at, n := syntax.Mark.Line, 0
	for line := range strings.Lines(text) {
		n++
		// A line that is further up may be a description's, where anything goes.
		near := n == at || n == at-1
		switch {
		case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
			return fmt.Errorf("line %d: the text is not UTF-8; save it as UTF-8", n)
		case n == at && strings.HasPrefix(line, "```"):
			return fmt.Errorf("line %d: remove the Markdown fence", n)
		case n == at && strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Errorf("line %d: indent with spaces, not tabs", n)
		case near && (strings.Contains(line, ":\u00a0") || beginsWide(strings.TrimLeft(line, " "))):
			return wideSpaceAt(n)
		case n <= at && strings.HasPrefix(line, "//"):
			return fmt.Errorf("line %d: JSON has no comments, and YAML's begin with #", n)
		}
	}
	if at == 0 {
		return fmt.Errorf("not valid YAML: %s", syntax.Message)
	}
	where := fmt.Sprintf("line %d, column %d: %s", at, syntax.Mark.Column, syntax.Message)
	if began := syntax.ContextMark.Line; began > 0 && began != at {
		where += fmt.Sprintf(", %s from line %d", syntax.ContextMsg, began)
	}
	return errors.New("not valid YAML: " + where)
}

// checkIndent refuses a key that only looks indented, and would be read as one at the top.
func checkIndent(root *yaml.Node) error {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		if key := root.Content[i]; key.Style == 0 && beginsWide(key.Value) {
			return wideSpaceAt(key.Line)
		}
	}
	return nil
}

func beginsWide(text string) bool { return strings.TrimLeft(text, wideSpaces) != text }

func wideSpaceAt(line int) error {
	return fmt.Errorf("line %d: replace each non-breaking space or full-width space with a plain one", line)
}
