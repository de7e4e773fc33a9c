package stackone

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/flatname"
	"github.com/toolgate/toolgate/internal/rawjson"
)

// signature is an action's nested schemas as one set of flat arguments. It takes what
// any of its accounts takes, and demands what all of them demand.
type signature struct {
	variants []*served
	params   []toolgate.Param
	placeOf  map[string]place
	schema   []byte
}

func flatten(schemas []string) *signature {
	s := &signature{placeOf: map[string]place{}}
	var places []place
	var rules []string
	for _, text := range schemas {
		variant := readServed(text)
		s.variants = append(s.variants, variant)
		places, rules = appendNew(places, variant.places...), appendNew(rules, variant.rules...)
	}
	s.params = make([]toolgate.Param, len(places))
	unnamed := make([]*toolgate.Param, len(places))
	for i, at := range places {
		optional := func(v *served) bool { return v.fields[at] == nil || !v.fields[at].required }
		s.params[i], unnamed[i] = toolgate.Param{In: at.in(), Key: at.key, Required: !slices.ContainsFunc(s.variants, optional)}, &s.params[i]
		if at.location == "" {
			s.params[i].In = "top" // for its name only, since a field of the body may have its key
		}
	}
	flatname.Assign(unnamed)
	for i, p := range s.params {
		s.placeOf[p.Name], s.params[i].In = places[i], places[i].in()
	}
	s.schema = s.flatSchema(strings.Join(rules, " "))
	return s
}

func appendNew[T comparable](all []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// in is the location by toolgate's name for it.
func (p place) in() string {
	switch p.location {
	case "":
		return "body"
	case "headers":
		return "header"
	}
	return p.location
}

func (s *signature) flatSchema(description string) []byte {
	defs := definitions{names: map[reference]string{}, taken: map[string]bool{}}
	out := []byte(`{"type":"object","properties":{`)
	var required []string
	for _, p := range s.params {
		var choices []string
		for _, variant := range s.variants {
			if f := variant.fields[s.placeOf[p.Name]]; f != nil {
				for _, property := range f.schemas {
					choices = appendNew(choices, string(defs.write(nil, variant, property)))
				}
			}
		}
		switch out = rawjson.AppendName(out, p.Name); len(choices) {
		case 0:
			out = append(out, "{}"...)
		case 1:
			out = append(out, choices[0]...)
		default:
			out = fmt.Appendf(out, `{"anyOf":[%s]}`, strings.Join(choices, ","))
		}
		if p.Required {
			required = append(required, p.Name)
		}
	}
	if out = append(out, '}'); len(required) > 0 {
		out = rawjson.AppendStrings(rawjson.AppendName(out, "required"), required)
	}
	if description != "" {
		out = rawjson.AppendString(rawjson.AppendName(out, "description"), description)
	}
	return append(defs.appendAll(out), '}')
}

// definitions gives whatever a served schema refers to a place in the flat one's
// $defs. It may lie anywhere, even under a location, and two variants may use one name.
type definitions struct {
	pending []reference
	names   map[reference]string
	taken   map[string]bool
}

type reference struct {
	from *served
	ref  string
}

func (d *definitions) write(dst []byte, from *served, part rawjson.Value) []byte {
	inner := func(dst []byte, part rawjson.Value) []byte { return d.write(dst, from, part) }
	return rewrite(dst, part, inner, func(dst []byte, keyword string, value rawjson.Value) ([]byte, bool) {
		if keyword != "$ref" {
			return dst, false
		}
		return rawjson.AppendString(dst, "#/$defs/"+d.name(reference{from, value.Text()})), true
	})
}

func (d *definitions) name(r reference) string {
	if d.names[r] == "" {
		stem := strings.Join(strings.FieldsFunc(r.ref[strings.LastIndexByte(r.ref, '/')+1:], flatname.Illegal), "_")
		name := stem
		for n := 2; name == "" || d.taken[name]; n++ {
			name = stem + "_" + strconv.Itoa(n)
		}
		d.names[r], d.taken[name], d.pending = name, true, append(d.pending, r)
	}
	return d.names[r]
}

func (d *definitions) appendAll(dst []byte) []byte {
	if len(d.pending) == 0 {
		return dst
	}
	dst = append(dst, `,"$defs":{`...)
	for i := 0; i < len(d.pending); i++ { // writing one may add others
		r := d.pending[i]
		dst = d.write(rawjson.AppendName(dst, d.names[r]), r.from, r.from.resolve(r.ref).Or(rawjson.Trusted([]byte("{}"))))
	}
	return append(dst, '}')
}

// nest puts flat arguments where one variant has them.
func (s *signature) nest(args rawjson.Value, variant *served) ([]byte, error) {
	nested, parts := []byte{'{'}, map[string][]byte{}
	for _, location := range variant.always {
		parts[location] = []byte{'{'}
	}
	for name, value := range args.Members() {
		switch at := s.placeOf[name]; {
		case variant.fields[at] == nil:
			return nil, fmt.Errorf("%s: this account's action does not take it", name)
		case at.location == "" || at.key == "":
			nested = rawjson.AppendMember(nested, at.location+at.key, value)
		case parts[at.location] == nil:
			parts[at.location] = rawjson.AppendMember([]byte{'{'}, at.key, value)
		default:
			parts[at.location] = rawjson.AppendMember(parts[at.location], at.key, value)
		}
	}
	for _, location := range locations {
		if part := parts[location]; part != nil {
			nested = append(append(rawjson.AppendName(nested, location), part...), '}')
		}
	}
	return append(nested, '}'), nil
}
