package digits_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/internal/digits"
)

func TestAnIntegerArrivesExactlyOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.StringMatching(`-?[1-9][0-9]{13,24}`).Draw(t, "number")
		want := `{"a":[1,{"b":` + number + `}]}`
		var decoded any
		require.NoError(t, json.Unmarshal([]byte(want), &decoded))
		rounded, _ := json.Marshal(decoded)
		got, err := digits.Restore(rounded)
		if err != nil {
			require.ErrorContains(t, err, "a[1].b: ")
			got, err = digits.Restore(fmt.Appendf(nil, `{"a":[1,{"b":"exact:%s"}]}`, number))
		}
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	})
}

func TestWhatNoFloatWroteIsLeftAlone(t *testing.T) {
	for _, text := range []string{`[9007199254740993,9007199254740991]`, `["9007199254740992","exact:12","exact:1234567890123456x"]`, `{"a":9007199254740992`} {
		got, err := digits.Restore([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, text, string(got))
	}
}

func FuzzRestore(f *testing.F) {
	f.Add(`{"a":["exact:-9007199254740993",1e+21]}`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := digits.Restore([]byte(text))
		require.True(t, err != nil || json.Valid(got) == json.Valid([]byte(text)))
	})
}
