package mcpclient_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/mcpclient"
)

func TestCredentialsDoNotPrint(t *testing.T) {
	server := mcpclient.Server{Command: []string{"server"}, Env: mcpclient.Env{Secret: map[string]string{"KEY": "SECRET"}}}
	client, err := mcpclient.New(server, toolgate.Settings{})
	require.NoError(t, err)
	var out strings.Builder
	fmt.Fprintf(&out, "%+v %+v", server, client)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "server", server)
	assert.NotContains(t, out.String(), "SECRET")
}
