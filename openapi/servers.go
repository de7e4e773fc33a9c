package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/httpsend"
	"github.com/toolgate/toolgate/internal/rawjson"
)

// server returns the URL of the nearest server.
func (o *operation) server() (string, error) {
	d := o.file.document
	if d.swagger {
		return d.swaggerServer(o.Get("schemes").Or(d.top["schemes"]).Texts())
	}
	return d.serverURL(o.Get("servers").First().Or(o.item.servers.First()).Or(d.top["servers"].First()))
}

func (d *document) serverURL(server rawjson.Value) (string, error) {
	text, err := expand(server.Get("url").Text(), nil, func(name string) (string, error) {
		value := server.Get("variables").Get(name).Get("default")
		if !value.Exists() {
			return "", fmt.Errorf("the server's variable {%s} has no default", name)
		}
		return value.Text(), nil
	})
	if err != nil {
		return "", err
	}
	return d.absolute(strings.TrimSpace(text))
}

func (d *document) swaggerServer(schemes []string) (string, error) {
	host, path := d.top["host"].Text(), "/"+strings.TrimPrefix(d.top["basePath"].Text(), "/")
	switch {
	case host == "":
		return d.absolute(path)
	case slices.Contains(schemes, "https"):
		return d.absolute("https://" + host + path)
	case slices.Contains(schemes, "http"):
		return d.absolute("http://" + host + path)
	}
	return d.absolute("//" + host + path)
}

// absolute resolves a server's URL against the document's own.
func (d *document) absolute(server string) (string, error) {
	location := *d.root.file.location
	location.User, location.RawQuery = nil, ""
	switch remote := strings.HasPrefix(location.Scheme, "http"); {
	case remote:
		resolved, err := location.Parse(cmp.Or(server, "/"))
		if err != nil {
			return "", fmt.Errorf("its server's URL is malformed: %w", httpsend.Cause(err))
		}
		server = resolved.String()
	case strings.HasPrefix(server, "//"):
		server = "https:" + server
	case server == "" || server[0] == '/':
		return "", errors.New("the document names no server's host")
	}
	return server, httpsend.CheckBaseURL(server)
}

// trustedOrigins returns where credentials go when no base URL says: to the
// server that the source's documents agree on, and to those that the user named.
func (a *api) trustedOrigins() []string {
	var homes []string
	for _, d := range a.documents {
		if d.first == nil {
			continue
		}
		server, err := d.serverURL(d.top["servers"].First())
		if d.swagger || !d.top["servers"].First().Exists() {
			server, err = d.first.server()
		}
		if err == nil {
			homes = append(homes, httpsend.Origin(server))
		}
	}
	if homes = distinct(homes); len(homes) > 1 {
		homes = nil
	}
	for _, origin := range a.settings.TrustedOrigins {
		homes = append(homes, httpsend.Origin(origin))
	}
	return homes
}

func (p *plan) baseURL(target toolgate.Target) (string, error) {
	switch {
	case target.BaseURL != "":
		return target.BaseURL, nil
	case p.serverErr != nil:
		return "", fmt.Errorf("%w; set a base URL (--base-url)", p.serverErr)
	case target.Secret && !p.trusted:
		return "", fmt.Errorf("its server is %s, which the credentials were not set for; "+
			"if it may have them, make it a trusted origin (--trusted-origin) or the base URL", httpsend.Origin(p.server))
	}
	return p.server, nil
}
