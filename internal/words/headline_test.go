package words

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHeadline(t *testing.T) {
	for description, want := range map[string]string{
		"<p>Create a <a href=\"/docs\">refund</a>.</p>\n<p>More.</p>": "Create a refund.",
		"<p>\nList them.<br/></p>":                                    "List them.",
		"Get <id>, if a < b":                                          "Get <id>, if a < b",
	} {
		assert.Equal(t, want, Headline(description, 80))
	}
}
