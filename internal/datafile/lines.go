package datafile

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// Lines holds the line of each key and list item in a file, by its JSON pointer.
type Lines map[jsontext.Pointer]int

// Of returns the line of a place, or of the nearest around it that the file has.
func (l Lines) Of(at jsontext.Pointer) int {
	for ; at != ""; at = at.Parent() {
		if line, ok := l[at]; ok {
			return line
		}
	}
	return 1
}

// Locate finds the lines in text that [Parse] has accepted. It refuses a repeated
// key, of which Parse would keep only the last.
func Locate(name, text string, limits Limits) (Lines, error) {
	l := &locator{Lines{}, 16 * limits.Size}
	if isJSON(name, text) {
		return l.lines, l.addJSON(text)
	}
	root, err := YAML(text, limits)
	if err != nil || root == nil {
		return l.lines, err
	}
	return l.lines, l.addYAML("", root)
}

// LineOf returns the line that an error of this package speaks of, or 0.
func LineOf(err error) (line int) {
	if _, rest, found := strings.Cut(err.Error(), "line "); found {
		_, _ = fmt.Sscanf(rest, "%d", &line) // or it stays 0
	}
	return line
}

type locator struct {
	lines Lines
	room  int // for pointers, each of which repeats all the keys above it
}

func (l *locator) add(at jsontext.Pointer, line int) error {
	if l.room -= len(at); l.room < 0 {
		return fmt.Errorf("line %d: the keys are too long for all that is nested under them", line)
	}
	if _, seen := l.lines[at]; seen {
		return fmt.Errorf("line %d: the key %q is there twice; keep one", line, at.LastToken())
	}
	l.lines[at] = line
	return nil
}

func (l *locator) addYAML(at jsontext.Pointer, node *yaml.Node) error {
	switch node = Follow(node); node.Kind {
	case yaml.MappingNode:
		for key, value := range Members(node) {
			inner := at.AppendToken(key.Value)
			if err := l.add(inner, key.Line); err != nil {
				return err
			}
			if err := l.addYAML(inner, value); err != nil {
				return err
			}
		}
	case yaml.SequenceNode:
		for i, item := range node.Content {
			inner := at.AppendToken(strconv.Itoa(i))
			if err := l.add(inner, item.Line); err != nil {
				return err
			}
			if err := l.addYAML(inner, item); err != nil {
				return err
			}
		}
	default:
	}
	return nil
}

func (l *locator) addJSON(text string) error {
	tokens := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true))
	for line, counted := 1, 0; ; {
		depth := tokens.StackDepth()
		within, before := tokens.StackIndex(depth)
		token, err := tokens.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		}
		end := int(tokens.InputOffset())
		line, counted = line+strings.Count(text[counted:end], "\n"), end
		closes := token.Kind() == '}' || token.Kind() == ']'
		if err == nil && !closes && (within == '[' || within == '{' && before%2 == 0) {
			err = l.add(tokens.StackPointer(), line)
		}
		if err != nil {
			return err
		}
	}
}
