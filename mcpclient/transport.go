package mcpclient

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/httpsend"
	"github.com/toolgate/toolgate/internal/rawjson"
)

// exchange carries one call's credentials down through the SDK, and carries back
// what the SDK's errors leave out.
type exchange struct {
	header      http.Header
	refusal     atomic.Pointer[toolgate.Result] // an answer that was not 2xx
	unreachable atomic.Bool
	diverted    []*mcp.Tool
}

type exchangeKey struct{}

func watchExchange(ctx context.Context, header http.Header) (context.Context, *exchange) {
	e := &exchange{header: header}
	return context.WithValue(ctx, exchangeKey{}, e), e
}

// divertTools takes listed tools past the SDK, which would spend two thirds of a listing's
// time looking in their schemas for header annotations that only later revisions have.
func divertTools(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, request)
		page, isPage := result.(*mcp.ListToolsResult)
		if e, watched := ctx.Value(exchangeKey{}).(*exchange); err == nil && isPage && watched {
			e.diverted, page.Tools = page.Tools, nil
		}
		return result, err
	}
}

// transport sends the SDK's requests by the rules of any other call.
type transport struct {
	client *Client
	link   *link
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	e, _ := request.Context().Value(exchangeKey{}).(*exchange)
	// The SDK gives its own later requests the context of the call that caused them.
	if e == nil || request.Method != http.MethodPost || e.header != nil && bytes.Contains(body[:min(len(body), 64)], []byte(`"notifications/`)) {
		e = &exchange{}
	}
	header := request.Header.Clone()
	if e.header != nil {
		maps.Copy(header, e.header)
	} else {
		maps.Copy(header, *t.link.header.Load())
	}
	response, err := httpsend.Do(request.Context(), t.client.http, httpsend.Request{
		Method: request.Method, URL: request.URL.String(), Header: header, Body: body,
		Write: request.Method != http.MethodGet, SameOrigin: true,
	})
	e.unreachable.Store(errors.Is(err, httpsend.ErrNoConnection))
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		refusal := &toolgate.Result{Status: response.StatusCode, Header: response.Header, Body: []byte("null")}
		if t.client.server.Stateless {
			refusal.Body = refusalBody(response)
			e.refusal.Store(refusal)
			return nil, errRefused // given the response, the SDK would end the calls beside this one
		}
		e.refusal.Store(refusal)
	}
	if request.Method == http.MethodPost {
		response.Body = http.MaxBytesReader(nil, response.Body, int64(t.client.settings.Limits.Reply))
	}
	return response, nil
}

var errRefused = errors.New("the server refused the request")

func refusalBody(response *http.Response) []byte {
	data, _ := httpsend.ReadBody(response, 1<<20) // the status says enough without it
	if _, err := rawjson.ParseLoose(string(data), rawjson.DefaultDepth); err != nil {
		return rawjson.AppendString(nil, string(data))
	}
	return bytes.TrimSpace(data)
}
