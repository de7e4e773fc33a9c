package datafile

import (
	"bytes"
	"errors"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/toolgate/toolgate/internal/rawjson"
)

// AsYAML writes JSON as YAML that [Parse] reads back to the same value.
func AsYAML(value rawjson.Value) ([]byte, error) {
	var out bytes.Buffer
	dumper, err := yaml.NewDumper(&out, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
	if err != nil {
		return nil, err
	}
	err = errors.Join(dumper.Dump(nodeOf(value)), dumper.Close())
	return out.Bytes(), err
}

func nodeOf(value rawjson.Value) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch value.Kind() {
	case rawjson.Object:
		node.Kind = yaml.MappingNode
		for name, member := range value.Members() {
			node.Content = append(node.Content, textNode(name), nodeOf(member))
		}
	case rawjson.Array:
		node.Kind = yaml.SequenceNode
		for item := range value.Items() {
			node.Content = append(node.Content, nodeOf(item))
		}
	case rawjson.String:
		return textNode(value.Text())
	default:
		node.Value = value.Raw()
	}
	return node
}

// textNode quotes all but plain words, so that every character shows and none is syntax.
func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(" _-.,/", r)
	}
	if scalarLiteral(node) != "" || strings.ContainsFunc(text, special) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
