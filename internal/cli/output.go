package cli

import (
	"fmt"
	"io"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/toolgate/toolgate/internal/words"
)

// deceives reports whether r could command a terminal or reorder the text around it.
func deceives(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || r > unicode.MaxASCII && unicode.Is(unicode.Bidi_Control, r)
}

// inert escapes such characters as JSON would, so that JSON stays JSON.
func inert(text string) string { return words.Escape(text, deceives) }

// printJSON writes one indented value.
func printJSON(w io.Writer, value any) error {
	encoded, err := json.Marshal(value, jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false), jsontext.WithIndent("  "))
	if err == nil {
		_, err = fmt.Fprintln(w, inert(string(encoded)))
	}
	return err
}
