package httpsend_test

import (
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"

	"github.com/toolgate/toolgate/internal/httpsend"
)

// resetTwice reads whole requests, and answers the first two as a proxy does whose
// upstream gave a malformed reply. It hangs up on any more.
func resetTwice(conn net.Conn, received *atomic.Int32) {
	defer conn.Close()
	if _, err := io.ReadFull(conn, make([]byte, len(http2.ClientPreface))); err != nil {
		return
	}
	framer := http2.NewFramer(conn, conn)
	for err := framer.WriteSettings(); err == nil; {
		var frame http2.Frame
		frame, err = framer.ReadFrame()
		if part, ok := frame.(interface{ StreamEnded() bool }); ok && part.StreamEnded() {
			if received.Add(1) > 2 {
				return
			}
			err = framer.WriteRSTStream(frame.Header().StreamID, http2.ErrCodeProtocol)
		}
	}
}

func TestAWriteIsNotResentAfterItsHTTP2StreamIsReset(t *testing.T) {
	for method, body := range map[string]string{http.MethodPost: `{"amount":500}`, http.MethodDelete: ""} {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		var received atomic.Int32
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go resetTwice(conn, &received)
			}
		}()
		transport := &http.Transport{Protocols: new(http.Protocols)}
		transport.Protocols.SetUnencryptedHTTP2(true)
		t.Cleanup(transport.CloseIdleConnections)

		_, err = httpsend.Do(t.Context(), httpsend.Client(&http.Client{Transport: transport}), httpsend.Request{ //nolint:bodyclose // there is none
			Method: method, URL: "http://" + listener.Addr().String(), Header: http.Header{}, Body: []byte(body), Write: true,
		})
		assert.EqualValues(t, 1, received.Load(), method)
		require.ErrorContains(t, err, "broke off the request")
		require.NotErrorIs(t, err, httpsend.ErrNoConnection)
	}
}
