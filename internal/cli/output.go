package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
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

// noticeHandler writes a log record as a sentence: "toolgate: message: value: value".
type noticeHandler struct {
	out   io.Writer
	level slog.Level
	attrs []slog.Attr
}

func newNoticeHandler(out io.Writer, verbose bool) noticeHandler {
	if verbose {
		return noticeHandler{out: out, level: slog.LevelDebug}
	}
	return noticeHandler{out: out}
}

func (h noticeHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }
func (h noticeHandler) WithGroup(string) slog.Handler                    { return h }

func (h noticeHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h noticeHandler) Handle(_ context.Context, record slog.Record) error {
	parts := []string{"toolgate", record.Message}
	add := func(attr slog.Attr) bool {
		parts = append(parts, attr.Value.String())
		return true
	}
	slices.Values(h.attrs)(add)
	record.Attrs(add)
	_, err := io.WriteString(h.out, inert(strings.Join(parts, ": "))+"\n")
	return err
}
