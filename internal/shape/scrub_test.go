package shape

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func knowing(n int) Masker {
	secrets := make([]string, n)
	for i := range secrets {
		secrets[i] = fmt.Sprintf("key/%08d", i)
	}
	return Masker{}.Knowing(secrets)
}

func TestFewSecretsAndManyAreScrubbedAlike(t *testing.T) {
	for _, n := range []int{2, 1000} {
		require.Equal(t, "a [redacted], ?k=[redacted] key/99999999", knowing(n).Scrub("a key/00000001, ?k=key%2F00000000 key/99999999"))
	}
	require.Equal(t, "key/00000001", knowing(1000).Knowing(nil).Scrub("key/00000001"))
}

func BenchmarkScrub(b *testing.B) {
	for _, n := range []int{2, 10_000} {
		masker := knowing(n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				masker.Scrub("The customer asked for a refund of order o-1001.")
			}
		})
	}
}
