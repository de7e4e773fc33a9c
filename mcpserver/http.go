package mcpserver

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	firstStatelessVersion = "2026-07-28"
	subscribe             = "subscriptions/listen" // the one request that is answered only when it ends
	sessionIdleTime       = 30 * time.Minute
)

// ServeHTTP speaks streamable HTTP. It refuses requests from a browser's other
// origins and, on a loopback address, those for another host. It checks no key.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost && r.Header.Get("Mcp-Method") != subscribe {
		s.due.Add(1)
		defer s.due.Add(-1)
		number := strconv.FormatUint(s.lastPost.Add(1), 36)
		r.Header.Set(postHeader, number)
		s.posts.Store(number, r.Context())
		defer s.posts.Delete(number)
	}
	s.http.ServeHTTP(w, r)
}

// postHeader leads from a call back to its POST. In a session the SDK passes on
// only the headers, and would not tell a call that its client has hung up.
const postHeader = "Toolgate-Post"

// postOf returns the context of the POST that carried a request, or nil on stdio.
func (s *Server) postOf(extra *mcp.RequestExtra) context.Context {
	if extra == nil || extra.Header == nil {
		return nil
	}
	posted, _ := s.posts.Load(extra.Header.Get(postHeader))
	if ctx, inFlight := posted.(context.Context); inFlight {
		return ctx
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return ended
}

// newHTTPHandler keeps a session for clients of the older protocol versions,
// which need one to cancel a call and to hear of changes. A session that it does
// not hold, as after a restart or on another replica, is served without one.
func (s *Server) newHTTPHandler() http.Handler {
	server := func(*http.Request) *mcp.Server { return s.sdk }
	options := mcp.StreamableHTTPOptions{
		JSONResponse: true, MaxRequestBodyBytes: int64(s.options.MaxMessage),
		SessionTimeout: sessionIdleTime, PropagateRequestCancellation: true,
	}
	stateful := mcp.NewStreamableHTTPHandler(server, &options)
	options.Stateless = true
	stateless := mcp.NewStreamableHTTPHandler(server, &options)

	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slices.Contains(s.options.Hosts, (&url.URL{Host: r.Host}).Hostname()) {
			r = r.Clone(r.Context())
			r.Host = "localhost"
		}
		id, version := r.Header.Get("Mcp-Session-Id"), r.Header.Get("Mcp-Protocol-Version")
		if _, held := s.sessions.Load(id); version < firstStatelessVersion && (held || id == "" && version == "") {
			stateful.ServeHTTP(w, r)
		} else {
			stateless.ServeHTTP(w, r)
		}
	}))
}

func (s *Server) track(session *mcp.ServerSession) {
	id := session.ID()
	if id == "" {
		return
	}
	if _, known := s.sessions.LoadOrStore(id, true); !known {
		go func() {
			_ = session.Wait() // however it ended
			s.sessions.Delete(id)
		}()
	}
}
