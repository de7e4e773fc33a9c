package words

import (
	"regexp"
	"strings"
	"sync"
)

// markup is the HTML that API documents are written in. Other text in angle brackets, such as <id>, is left.
var markup = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`</?(?:p|a|b|i|em|strong|code|span|div|br|ul|ol|li|note|important)(?:\s[^<>]*)?/?>`)
})

// Plain returns a description for a person to read: without HTML tags, and in at most limit bytes.
func Plain(description string, limit int) string {
	if description = Clip(description, 4*limit); strings.Contains(description, "<") {
		description = strings.TrimSpace(markup().ReplaceAllString(description, ""))
	}
	return Clip(description, limit)
}

// Headline is the first line of [Plain].
func Headline(description string, limit int) string {
	first, _, _ := strings.Cut(Plain(description, 4*limit), "\n")
	return Clip(first, limit)
}
