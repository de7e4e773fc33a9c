// Command toyaml writes a JSON document as block YAML, in the same order.
package main

import (
	"log"
	"os"

	"go.yaml.in/yaml/v4"

	"github.com/toolgate/toolgate/internal/rawjson"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: toyaml JSON YAML")
	}
	data, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	root, err := rawjson.Parse(data)
	if err == nil {
		data, err = yaml.Dump(nodeOf(root), yaml.WithIndent(2), yaml.WithLineWidth(-1))
	}
	if err == nil {
		err = os.WriteFile(os.Args[2], data, 0o600)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func nodeOf(value rawjson.Value) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch value.Kind() {
	case rawjson.Object:
		node.Kind = yaml.MappingNode
		for name, member := range value.Members() {
			node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name}, nodeOf(member))
		}
	case rawjson.Array:
		node.Kind = yaml.SequenceNode
		for item := range value.Items() {
			node.Content = append(node.Content, nodeOf(item))
		}
	case rawjson.String:
		node.Tag, node.Value = "!!str", value.Text()
	default:
		node.Value = value.Raw()
	}
	return node
}
