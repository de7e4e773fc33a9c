// Command libopenapi prints one tool per operation of an OpenAPI document, using
// libopenapi with the work that this job does not need switched off. It does not
// follow external references.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/pb33f/libopenapi"
	"github.com/pb33f/libopenapi/datamodel"
	"github.com/pb33f/libopenapi/datamodel/high/base"
	v3 "github.com/pb33f/libopenapi/datamodel/high/v3"

	"github.com/toolgate/toolgate/bench/peers/toolset"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: libopenapi DOCUMENT")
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
	doc, err := libopenapi.NewDocumentWithConfiguration(data, &datamodel.DocumentConfiguration{
		SkipCircularReferenceCheck: true,
		SkipJSONConversion:         true,
		SkipMetadataCollection:     true,
	})
	if err != nil {
		return err
	}
	built, err := doc.BuildV3Model()
	if err != nil {
		return err
	}
	model := built.Model
	out := toolset.NewWriter(func(name string) ([]byte, error) {
		if model.Components == nil || model.Components.Schemas.GetOrZero(name) == nil {
			return nil, fmt.Errorf("no schema %q", name)
		}
		return render(model.Components.Schemas.GetOrZero(name))
	})
	if model.Paths == nil {
		return out.Close()
	}
	for path, item := range model.Paths.PathItems.FromOldest() {
		for method, op := range item.GetOperations().FromOldest() {
			in, err := inputs(item, op)
			if err != nil {
				return err
			}
			if err := out.Write(toolset.Tool{
				Name:        cmp.Or(op.OperationId, toolset.FallbackName(method, path)),
				Description: cmp.Or(op.Description, op.Summary),
				Inputs:      in,
			}); err != nil {
				return err
			}
		}
	}
	return out.Close()
}

func inputs(item *v3.PathItem, op *v3.Operation) ([]toolset.Input, error) {
	var in []toolset.Input
	for _, p := range slices.Concat(op.Parameters, item.Parameters) {
		schema, err := render(p.Schema)
		if err != nil {
			return nil, err
		}
		in = append(in, toolset.Input{Name: p.Name, Description: p.Description, Required: isTrue(p.Required), Schema: schema})
	}
	body := op.RequestBody
	if body == nil || body.Content == nil {
		return in, nil
	}
	media := body.Content.GetOrZero(toolset.MediaType(slices.Collect(body.Content.KeysFromOldest())))
	if media == nil {
		return in, nil
	}
	schema, err := render(media.Schema)
	return append(in, toolset.Input{Name: "body", Required: isTrue(body.Required), Schema: schema}), err
}

func render(proxy *base.SchemaProxy) ([]byte, error) {
	if proxy == nil {
		return nil, nil
	}
	if proxy.IsReference() {
		return json.Marshal(map[string]string{"$ref": proxy.GetReference()})
	}
	schema, err := proxy.BuildSchema()
	if err != nil {
		return nil, err
	}
	return schema.MarshalJSON()
}

func isTrue(b *bool) bool { return b != nil && *b }
