package toolgate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/toolgate/toolgate/internal/shape"
)

// Auth holds credentials. Set as many as the API needs: each operation is sent
// those that its security schemes ask for. Auth prints as "[redacted]".
type Auth struct {
	// Bearer is a token for bearer, OAuth 2 and OpenID Connect schemes. Like
	// Basic, it is sent even if the document declares no scheme.
	Bearer string

	// Tokens supplies the bearer token instead. It is asked before every request,
	// concurrently, so it should cache as oauth2.ReuseTokenSource does.
	Tokens oauth2.TokenSource

	// Basic is "user:password".
	Basic string

	// APIKey goes to the header, query parameter or cookie that the scheme names.
	APIKey string

	// APIKeys are keys by the name of their scheme, where several are needed at once.
	APIKeys map[string]string

	// Headers and Pin are the secret kinds of Settings.Headers and Settings.Pin.
	Headers map[string]string
	Pin     map[string]string
}

// Format keeps the credentials out of anything that fmt prints.
func (Auth) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, shape.Redacted) }

// MarshalText keeps the credentials out of logs and JSON.
func (Auth) MarshalText() ([]byte, error) { return []byte(shape.Redacted), nil }

func (a Auth) hasToken() bool {
	return a.Bearer != "" || a.Tokens != nil || a.Basic != "" || a.APIKey != "" || len(a.APIKeys) > 0
}

func (a Auth) isSet() bool { return a.hasToken() || len(a.Headers)+len(a.Pin) > 0 }

func (a Auth) check() error {
	switch {
	case a.Bearer != "" && a.Tokens != nil:
		return errors.New("both a bearer token and a token source are set; keep one")
	case a.Basic != "" && !strings.Contains(a.Basic, ":"):
		return errors.New(`basic credentials must be "user:password"; end them in ":" if there is no password`)
	case strings.ContainsAny(a.Bearer+a.APIKey, "\r\n\x00"):
		return errors.New("a credential holds a line break; remove it")
	}
	return checkHeaders(a.Headers)
}

// bearer does not outwait ctx, although a TokenSource takes none.
func (a Auth) bearer(ctx context.Context) (string, error) {
	if a.Tokens == nil {
		return a.Bearer, nil
	}
	var token *oauth2.Token
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() { // no caller could recover on this goroutine
			if cause := recover(); cause != nil {
				err = fmt.Errorf("the token source panicked: %v", cause)
			}
			done <- err
		}()
		token, err = a.Tokens.Token()
	}()
	select {
	case <-ctx.Done():
		return "", fmt.Errorf("getting an access token: %w", context.Cause(ctx))
	case err := <-done:
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.Response != nil {
			// Its own text quotes the reply, which may repeat the client's secret.
			return "", fmt.Errorf("getting an access token: the token endpoint answered %s %s", refused.Response.Status, refused.ErrorCode)
		}
		if err != nil {
			return "", fmt.Errorf("getting an access token: %w", err)
		}
		if token == nil || token.AccessToken == "" {
			return "", errors.New("getting an access token: the token source gave none")
		}
		return token.AccessToken, nil
	}
}

// ClientCredentials describes an OAuth 2 client-credentials grant.
type ClientCredentials struct {
	TokenURL     string
	ClientID     string
	ClientSecret string
	Scopes       []string
	Params       url.Values // further form fields, such as "audience"
	SecretInBody bool       // for servers that refuse basic authentication
}

// Format keeps the secret out of anything that fmt prints.
func (ClientCredentials) Format(state fmt.State, verb rune) { Auth{}.Format(state, verb) }

// MarshalText keeps the secret out of logs and JSON.
func (ClientCredentials) MarshalText() ([]byte, error) { return Auth{}.MarshalText() }

// Tokens returns a source for Auth.Tokens that fetches a token when one is first
// needed, and again when it expires.
func (c ClientCredentials) Tokens() oauth2.TokenSource {
	config := clientcredentials.Config{
		TokenURL: c.TokenURL, ClientID: c.ClientID, ClientSecret: c.ClientSecret,
		Scopes: c.Scopes, EndpointParams: c.Params, AuthStyle: oauth2.AuthStyleInHeader,
	}
	if c.SecretInBody {
		config.AuthStyle = oauth2.AuthStyleInParams
	}
	client := &http.Client{
		Timeout:       30 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return config.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, client))
}
