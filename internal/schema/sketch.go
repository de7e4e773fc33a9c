package schema

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/words"
)

// Sketch writes a shape for a model, as in {data: [{id: string}], next: string|null}, to
// the greatest depth that fits the budget. It takes a fraction of a schema's bytes.
func (s *Shape) Sketch(budget int) string {
	if s == nil {
		return "not documented"
	}
	best := words.Clip(string(s.sketch(nil, 1, budget)), budget)
	for depth := 2; depth <= 8; depth++ {
		deeper := string(s.sketch(nil, depth, budget))
		if len(deeper) > budget && depth == 2 { // a reply's own members are often only an envelope
			return words.Clip(deeper, budget)
		}
		if len(deeper) > budget || deeper == best {
			break
		}
		best = deeper
	}
	return best
}

func (s *Shape) sketch(out []byte, depth, budget int) []byte {
	if s == nil || len(out) > budget {
		return append(out, "any"...)
	}
	switch names, item, values := s.Names(), s.Item(), s.values(); {
	case len(names) > 0 && depth == 0:
		out = append(out, "{...}"...)
	case len(names) > 0:
		out = append(out, '{')
		for i, name := range names {
			if len(out) > budget {
				break
			}
			if i > 0 {
				out = append(out, ", "...)
			}
			member, _ := s.Member(name)
			out = member.sketch(append(out, words.Visible(name)+": "...), depth-1, budget)
		}
		out = append(out, '}')
	case item != nil:
		out = append(item.sketch(append(out, '['), depth, budget), ']')
	case values != nil:
		return append(out, words.Clip(strings.Join(values, "|"), 300)...)
	case len(s.Types) > 0:
		return append(out, strings.Join(s.Types, "|")...)
	default:
		return append(out, "any"...)
	}
	if slices.Contains(s.Types, "null") {
		out = append(out, "|null"...)
	}
	return out
}

func (s *Shape) values() (values []string) {
	for _, part := range s.parts {
		for value := range part.Get("enum").Items() {
			values = append(values, value.Raw())
		}
	}
	return values
}
