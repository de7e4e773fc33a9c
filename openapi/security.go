package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/rawjson"
)

// scheme is a Security Scheme Object.
type scheme struct {
	id       string
	kind     credentialKind
	in, name string // of an API key
}

type credentialKind uint8

const (
	unsupported credentialKind = iota
	bearer
	basic
	apiKey
)

func (s scheme) carriedBy(in, name string) bool {
	return s.kind == apiKey && s.in == in && (s.name == name || in == "header" && strings.EqualFold(s.name, name))
}

func (d *document) readSecuritySchemes() (schemes []scheme) {
	for id, value := range d.top["components"].Get("securitySchemes").Or(d.top["securityDefinitions"]).Members() {
		object, _ := d.root.with(value).resolve() // one that cannot be read is unsupported
		s := scheme{id: id, in: strings.ToLower(object.Get("in").Text()), name: object.Get("name").Text()}
		kind := strings.ToLower(object.Get("type").Text())
		if kind == "http" {
			kind = strings.ToLower(object.Get("scheme").Text())
		}
		s.kind = map[string]credentialKind{"bearer": bearer, "oauth2": bearer, "openidconnect": bearer, "basic": basic}[kind]
		if kind == "apikey" && s.name != "" && (s.in == "header" || s.in == "query" || s.in == "cookie") {
			s.kind = apiKey
		}
		schemes = append(schemes, s)
	}
	return schemes
}

// security is what one operation asks for.
type security struct {
	public       bool       // it says that it needs nothing
	alternatives [][]scheme // all of any one will do
	keys         []scheme   // every API key scheme of the document
}

func (o *operation) readSecurity() (s security) {
	d := o.file.document
	schemes, own := d.securitySchemes(), o.Get("security")
	s.public = own.Kind() == rawjson.Array && !own.First().Exists()
	s.keys = slices.DeleteFunc(slices.Clone(schemes), func(s scheme) bool { return s.kind != apiKey })
	for requirement := range own.Or(d.top["security"]).Items() {
		var all []scheme
		for id := range requirement.Members() {
			if i := slices.IndexFunc(schemes, func(s scheme) bool { return s.id == id }); i >= 0 {
				all = append(all, schemes[i])
			}
		}
		if len(all) > 0 {
			s.alternatives = append(s.alternatives, all)
		}
	}
	if len(s.alternatives) == 0 && len(s.keys) > 0 { // many documents declare schemes and never apply them
		s.alternatives = [][]scheme{s.keys}
	}
	return s
}

// credential is a scheme with the value to send for it.
type credential struct {
	scheme
	value string
}

// credentials picks the first alternative that the target satisfies. Failing that
// it gives what it has, since documents are often wrong and the API will say.
func (s security) credentials(target toolgate.Target) ([]credential, error) {
	for _, id := range slices.Sorted(maps.Keys(target.APIKeys)) {
		if !slices.ContainsFunc(s.keys, func(k scheme) bool { return k.id == id }) {
			return nil, fmt.Errorf("an API key is set for %q, but the document's API key schemes are: %s", id, schemeIDs(s.keys))
		}
	}
	if s.public {
		return nil, nil
	}
	var best []credential
	for _, all := range s.alternatives {
		found := satisfy(all, target)
		if len(found) == len(all) {
			return found, nil
		}
		if len(found) > len(best) {
			best = found
		}
	}
	if !slices.ContainsFunc(best, func(c credential) bool { return c.kind != apiKey }) {
		fallback := satisfy([]scheme{{kind: bearer}, {kind: basic}}, target)
		best = append(best, fallback[:min(len(fallback), 1)]...)
	}
	if len(best) > 0 || target.APIKey == "" {
		return best, nil
	}
	if len(s.keys) == 0 {
		return nil, errors.New("an API key is set, but the document does not say where one goes; send it as a secret header (--header-env) instead")
	}
	if len(s.keys) > 1 {
		return nil, fmt.Errorf("one API key is set, but the document has several kinds; give each by its scheme's name (--api-key-env SCHEME=VAR): %s", schemeIDs(s.keys))
	}
	return satisfy(s.keys, target), nil
}

// withNamedKeys adds those of keys that the target has by name. Trello's document offers
// its key and its token as alternatives, but requires both as parameters.
func withNamedKeys(chosen []credential, keys []scheme, target toolgate.Target) []credential {
	for _, k := range keys {
		taken := slices.ContainsFunc(chosen, func(c credential) bool { return k.carriedBy(c.in, c.name) })
		if value := target.APIKeys[k.id]; value != "" && !taken {
			chosen = append(chosen, credential{k, value})
		}
	}
	return chosen
}

func satisfy(schemes []scheme, target toolgate.Target) (found []credential) {
	unnamed := 0 // the key without a name serves only where it cannot be the wrong one
	for _, s := range schemes {
		if s.kind == apiKey && target.APIKeys[s.id] == "" {
			unnamed++
		}
	}
	for _, s := range schemes {
		c := credential{scheme: s}
		switch {
		case s.kind == bearer && target.Bearer != "":
			c.in, c.name, c.value = "header", "Authorization", "Bearer "+target.Bearer
		case s.kind == basic && target.Basic != "":
			c.in, c.name, c.value = "header", "Authorization", "Basic "+target.Basic
		case s.kind == apiKey && unnamed == 1:
			c.value = cmp.Or(target.APIKeys[s.id], target.APIKey)
		case s.kind == apiKey:
			c.value = target.APIKeys[s.id]
		}
		if c.value != "" {
			found = append(found, c)
		}
	}
	return found
}

func schemeIDs(schemes []scheme) string {
	var ids []string
	for _, s := range schemes {
		ids = append(ids, s.id)
	}
	return cmp.Or(strings.Join(ids, ", "), "none")
}
