package stackone_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/stackone"
)

func TestTheKeyDoesNotPrint(t *testing.T) {
	options := stackone.Options{APIKey: "SECRET", BaseURL: "http://127.0.0.1"}
	client, err := stackone.New(options)
	require.NoError(t, err)
	var out strings.Builder
	fmt.Fprintf(&out, "%+v %+v", options, client)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "options", options)
	assert.NotContains(t, out.String(), "SECRET")
}
