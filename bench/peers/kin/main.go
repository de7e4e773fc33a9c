// Command kin prints one tool per operation of an OpenAPI document, using
// kin-openapi. It neither validates the document nor follows external references.
package main

import (
	"cmp"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/toolgate/toolgate/bench/peers/toolset"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: kin DOCUMENT")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	doc, err := openapi3.NewLoader().LoadFromData(data)
	if err != nil {
		return err
	}
	out := toolset.NewWriter(func(name string) ([]byte, error) {
		if doc.Components == nil || doc.Components.Schemas[name] == nil {
			return nil, fmt.Errorf("no schema %q", name)
		}
		return render(doc.Components.Schemas[name])
	})
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			in, err := inputs(item, op)
			if err != nil {
				return err
			}
			if err := out.Write(toolset.Tool{
				Name:        cmp.Or(op.OperationID, toolset.FallbackName(method, path)),
				Description: cmp.Or(op.Description, op.Summary),
				Inputs:      in,
			}); err != nil {
				return err
			}
		}
	}
	return out.Close()
}

func inputs(item *openapi3.PathItem, op *openapi3.Operation) ([]toolset.Input, error) {
	var in []toolset.Input
	for _, ref := range slices.Concat(op.Parameters, item.Parameters) {
		p := ref.Value
		schema, err := render(p.Schema)
		if err != nil {
			return nil, err
		}
		in = append(in, toolset.Input{Name: p.Name, Description: p.Description, Required: p.Required, Schema: schema})
	}
	if op.RequestBody == nil {
		return in, nil
	}
	body := op.RequestBody.Value
	media := body.Content[toolset.MediaType(slices.Collect(maps.Keys(body.Content)))]
	if media == nil {
		return in, nil
	}
	schema, err := render(media.Schema)
	return append(in, toolset.Input{Name: "body", Required: body.Required, Schema: schema}), err
}

func render(schema *openapi3.SchemaRef) ([]byte, error) {
	if schema == nil {
		return nil, nil
	}
	return schema.MarshalJSON()
}
