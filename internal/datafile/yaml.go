package datafile

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/toolgate/toolgate/internal/rawjson"
)

// YAML returns the root of the one document in text, or nil if there is none. Its
// aliases are safe to follow.
func YAML(text string, limits Limits) (*yaml.Node, error) {
	root, err := loadYAML(text, limits)
	if err != nil || root == nil {
		return nil, err
	}
	if err := checkIndent(root); err != nil {
		return nil, err
	}
	m := measurer{limits: limits, anchors: map[*yaml.Node]extent{}}
	_, err = m.measure(root)
	return root, err
}

func loadYAML(text string, limits Limits) (*yaml.Node, error) {
	loader, err := yaml.NewLoader(strings.NewReader(text), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(limits.Depth))))
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := loader.Load(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explain(text, err)
		case len(document.Content) == 0 || document.Content[0].Kind == yaml.ScalarNode && document.Content[0].Value == "":
			// Nothing follows a stray "---".
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document begins; keep one to a file", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// extent is roughly what a node takes as JSON, with aliases expanded.
type extent struct{ size, depth int }

// measurer refuses an alias bomb before any of it is expanded.
type measurer struct {
	limits  Limits
	anchors map[*yaml.Node]extent // those measured to their end
}

func (m *measurer) measure(node *yaml.Node) (extent, error) {
	if node.Kind == yaml.AliasNode {
		e, finished := m.anchors[node.Alias]
		if !finished {
			return e, fmt.Errorf("line %d: the alias *%s lies inside its own anchor", node.Line, node.Value)
		}
		return e, nil
	}
	e := extent{size: len(node.Value) + len(`"",`)}
	for _, child := range node.Content {
		inner, err := m.measure(child)
		if err != nil {
			return e, err
		}
		e = extent{size: e.size + inner.size, depth: max(e.depth, inner.depth+1)}
		if e.size > m.limits.Size {
			return e, m.limits.tooLarge(fmt.Sprintf("line %d: with its YAML aliases expanded, it is", child.Line))
		}
	}
	if e.depth > m.limits.Depth {
		return e, fmt.Errorf("line %d: nested deeper than the limit of %d levels", node.Line, m.limits.Depth)
	}
	if node.Anchor != "" {
		m.anchors[node] = e
	}
	return e, nil
}

// Follow returns the node that an alias stands for, and any other as it is.
func Follow(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// AppendJSON appends a node as JSON. Decoding into Go values on the way would turn
// dates into times, round numbers and lose the order of keys.
func AppendJSON(dst []byte, node *yaml.Node) []byte {
	switch node = Follow(node); node.Kind {
	case yaml.MappingNode:
		dst = append(dst, '{')
		for key, value := range Members(node) {
			dst = AppendJSON(rawjson.AppendName(dst, key.Value), value)
		}
		return append(dst, '}')
	case yaml.SequenceNode:
		dst = append(dst, '[')
		for _, item := range node.Content {
			dst = AppendJSON(rawjson.AppendComma(dst), item)
		}
		return append(dst, ']')
	default:
		if literal := scalarLiteral(node); literal != "" {
			return append(dst, literal...)
		}
		return rawjson.AppendString(dst, node.Value)
	}
}

func isMergeKey(node *yaml.Node) bool { return node.Value == "<<" && node.Style == 0 }

// Members yields a mapping's own keys, and then those merged into it that no
// nearer mapping has.
func Members(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		var taken map[string]bool
		if slices.ContainsFunc(mapping.Content, isMergeKey) {
			taken = map[string]bool{}
		}
		yieldMembers(mapping, taken, true, yield)
	}
}

func yieldMembers(mapping *yaml.Node, taken map[string]bool, own bool, yield func(key, value *yaml.Node) bool) bool {
	var merged []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := Follow(pair[0]), Follow(pair[1])
		switch {
		case isMergeKey(key) && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case isMergeKey(key):
			merged = append(merged, value)
		case own || !taken[key.Value]:
			if taken != nil {
				taken[key.Value] = true
			}
			if !yield(key, value) {
				return false
			}
		}
	}
	for _, other := range merged {
		if other = Follow(other); other.Kind == yaml.MappingNode && !yieldMembers(other, taken, false, yield) {
			return false
		}
	}
	return true
}

var decimal = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:\+|(-))?(0|[1-9]\d*)?(?:\.(\d*))?([eE][-+]?\d+)?$`)
})

// scalarLiteral returns the JSON of a scalar that YAML 1.2 reads as null, a
// boolean or a number, and nothing for a string. A number with a leading zero
// stays the text that was written: it is more often a code than an amount.
func scalarLiteral(node *yaml.Node) string {
	text, tagged := node.Value, node.Style&yaml.TaggedStyle != 0
	if tagged && node.Tag == "!!str" || !tagged && node.Style != 0 {
		return ""
	}
	switch text {
	case "", "~", "null", "Null", "NULL":
		return "null"
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return strings.ToLower(text)
	}
	if !strings.ContainsRune("+-.0123456789", rune(text[0])) {
		return ""
	}
	if strings.HasPrefix(text, "0x") || strings.HasPrefix(text, "0o") {
		if n, ok := new(big.Int).SetString(text, 0); ok {
			return n.String()
		}
	}
	match := decimal().FindStringSubmatch(text)
	if match == nil || match[2]+match[3] == "" {
		return ""
	}
	sign, whole, fraction, exponent := match[1], match[2], match[3], match[4]
	if whole == "" {
		whole = "0"
	}
	if fraction != "" {
		whole += "." + fraction
	}
	return sign + whole + exponent
}
