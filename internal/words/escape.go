package words

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Escape writes the characters that must not stand as JSON would, so that JSON stays JSON.
func Escape(text string, must func(rune) bool) string {
	if !strings.ContainsFunc(text, must) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if !must(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// Visible escapes all that a person could not see, line breaks included. A reviewer
// must see every character that an agent wrote, and none may begin a line of its own.
func Visible(text string) string {
	return Escape(text, func(r rune) bool {
		if r < unicode.MaxASCII {
			return r < ' '
		}
		return !unicode.IsPrint(r) || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
	})
}
