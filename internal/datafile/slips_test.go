package datafile

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASlipIsNamedWithItsLine(t *testing.T) {
	for _, c := range []struct {
		text, want string
		line       int
	}{
		{"a:\n\tb: 1", "not tabs", 2},
		{"```yaml\na: 1\n```", "Markdown fence", 1},
		{"a: 1\nb: caf\xe9 noir", "save it as UTF-8", 2},
		{"a\x00:\x00 \x001\x00", "save it as UTF-8", 1},
		{"a:\u00a01\nb: 2", "non-breaking space", 1},
		{"a:\n\u00a0\u00a0b: 1", "non-breaking space", 2},
		{"a:\n\u3000b: 1", "full-width space", 2},
		{"// note\n{\n\"a\": 1}", "JSON has no comments", 1},
		{"a: 1\nb: c: d", "not valid YAML: line 2, column 5: mapping values", 2},
	} {
		_, err := Parse("file", c.text, Limits{Size: 1 << 10, Depth: 10})
		require.ErrorContains(t, err, c.want, "%q", c.text)
		assert.Equal(t, c.line, LineOf(err), "%q", c.text)
	}
}

func TestWideSpacesInTextAreKept(t *testing.T) {
	value, err := Parse("file", "a: |\n  \u3000返金:\u00a0oui\n", Limits{Size: 1 << 10, Depth: 10})
	require.NoError(t, err)
	assert.Equal(t, "\u3000返金:\u00a0oui\n", value.Get("a").Text())
}
