package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
)

var reference = regexp.MustCompile(`"#/components/\w+/|"operationId":\s*"`)

// writeDocuments repeats a document within real.json, where no two copies share a
// component, and ten times as often among the sources of sources.yaml.
func writeDocuments(file string, copies int) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	type members = map[string]json.RawMessage
	var whole struct {
		OpenAPI    string             `json:"openapi"`
		Info       members            `json:"info"`
		Paths      members            `json:"paths"`
		Components map[string]members `json:"components"`
	}
	if err := json.Unmarshal([]byte(api(get("/ok", "read"))), &whole); err != nil {
		return err
	}
	whole.Components = map[string]members{}
	for i := range copies {
		prefix, part := fmt.Sprint("c", i), whole
		part.Paths, part.Components = nil, nil
		if err := json.Unmarshal(reference.ReplaceAll(text, []byte("${0}"+prefix)), &part); err != nil {
			return err
		}
		whole.OpenAPI = part.OpenAPI
		for path, item := range part.Paths {
			whole.Paths["/"+prefix+path] = item
		}
		for kind, named := range part.Components {
			if whole.Components[kind] == nil {
				whole.Components[kind] = members{}
			}
			for name, component := range named {
				whole.Components[kind][prefix+name] = component
			}
		}
	}
	joined, err := json.Marshal(whole)
	if err != nil {
		return err
	}
	sources := "sources:\n" + repeat(10*copies, fmt.Sprintf("  s#: {openapi: %q}\n", file), "")
	if err := os.WriteFile("sources.yaml", []byte(sources), 0o600); err != nil {
		return err
	}
	return os.WriteFile("real.json", joined, 0o600)
}
