package main

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

var methods = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace", "query"}

// countOperations shares no code with toolgate's reader.
func countOperations(path string) (count int, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	var document map[string]any
	if filepath.Ext(path) == ".json" {
		err = json.Unmarshal(data, &document)
	} else {
		err = yaml.Unmarshal(data, &document)
	}
	for name, item := range object(document["paths"]) {
		if strings.HasPrefix(name, "x-") {
			continue
		}
		found := map[string]bool{}
		for hops := 0; item != nil && hops < 10; hops++ {
			for key := range object(item) {
				if slices.Contains(methods, key) {
					found[key] = true
				}
			}
			for key := range object(object(item)["additionalOperations"]) {
				found[key] = true
			}
			item = referent(document, object(item)["$ref"])
		}
		count += len(found)
	}
	return count, err
}

func object(value any) map[string]any {
	members, _ := value.(map[string]any)
	return members
}

func referent(value, ref any) any {
	text, _ := ref.(string)
	pointer, local := strings.CutPrefix(text, "#/")
	if !local {
		return nil
	}
	for step := range strings.SplitSeq(pointer, "/") {
		if decoded, err := url.PathUnescape(step); err == nil {
			step = decoded
		}
		value = object(value)[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
	}
	return value
}
