package datafile_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/internal/datafile"
	"github.com/toolgate/toolgate/internal/rawjson"
)

var limits = datafile.Limits{Size: 1 << 20, Depth: 20}

func TestYAMLReadsBackAsItWasWritten(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[-0-9a.,e_x ]{0,6}`), rapid.SampledFrom([]string{"<<", "null", "True", "~", "---", "no", "1e999"}))
	rapid.Check(t, func(t *rapid.T) {
		want := rawjson.AppendStrings(rawjson.AppendName([]byte("{"), text.Draw(t, "key")), rapid.SliceOf(text).Draw(t, "texts"))
		want = append(want, `,"others":[1.50,-0,1e400,123456789012345678901234567890,null,true,{},[]]}`...)
		written, err := datafile.AsYAML(rawjson.Trusted(want))
		require.NoError(t, err)
		got, err := datafile.Parse("a.yaml", string(written), limits)
		require.NoError(t, err)
		require.Equal(t, string(want), got.Raw(), "%s", written)
	})
}

func TestLocate(t *testing.T) {
	for name, text := range map[string]string{"a.json": "{\"a\": [\n1,\n{\"b/c\":\n2}]}", "a.yaml": "a:\n- 1\n- b/c:\n    2"} {
		lines, err := datafile.Locate(name, text, limits)
		require.NoError(t, err)
		assert.Equal(t, datafile.Lines{"/a": 1, "/a/0": 2, "/a/1": 3, "/a/1/b~1c": 3}, lines, name)
		assert.Equal(t, 3, lines.Of("/a/1/missing"))
	}
}
