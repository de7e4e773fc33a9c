package stackonetest

import (
	"encoding/json"
	"slices"
)

// Action is one action of a connector.
type Action struct {
	Name        string // with its provider
	Description string
	Schema      string // nested
	Result      string // the action's own JSON

	// Failure, if set, is the whole text of an error that comes inside an HTTP 200.
	Failure string
}

// Actions returns a small connector under a provider's name. That of teamtailor has
// candidates, that of workday has workers, and any other has employees.
func Actions(provider string) []Action {
	thing := map[string]string{"teamtailor": "candidate", "workday": "worker"}[provider]
	if thing == "" {
		thing = "employee"
	}
	const (
		id     = `"path":{"type":"object","properties":{"id":{"type":"string"}},"required":["id"]}`
		person = `"first_name":{"type":"string","minLength":1},"last_name":{"type":"string"},"salary":{"type":"integer","minimum":0}`
		ada    = `{"id":"7","first_name":"Ada","last_name":"Lovelace"}`
	)
	root := func(properties, required string) string {
		return `{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","properties":{` + properties + `},"required":[` + required + `]}`
	}
	return []Action{
		{
			Name: provider + "_list_" + thing + "s", Description: "List " + thing + "s.", Result: `{"data":[` + ada + `],"next":null}`,
			Schema: root(`"query":{"type":"object","properties":{"page_size":{"type":"integer","minimum":1,"maximum":100},"next":{"type":"string"}}}`, ""),
		},
		{
			Name: provider + "_get_" + thing, Description: "Get one " + thing + " by id.", Result: `{"data":` + ada + `}`,
			Schema: root(id+`,"query":{"type":"object","properties":{"fields":{"type":"string"}}}`, `"path"`),
		},
		{
			Name: provider + "_create_" + thing, Description: "Create a new " + thing + ".", Result: `{"data":{"id":"8"}}`,
			Schema: root(`"body":{"type":"object","properties":{`+person+`},"required":["first_name"]}`, `"body"`),
		},
		{
			Name: provider + "_delete_" + thing, Description: "Delete one " + thing + " for good.", Result: `{"data":null}`,
			Schema: root(id, `"path"`),
		},
	}
}

func feedback() Action {
	return Action{
		Name: "stackone_submit_feedback", Description: "Tell StackOne how well its tools worked.", Result: `{"message":"recorded"}`,
		Schema: `{"type":"object","properties":{"rating":{"enum":["positive","negative","neutral"]},"tool_names":{"type":"array","items":{"type":"string"}},` +
			`"feedback":{"type":"string"},"session_id":{"type":"string"}},"required":["rating","tool_names"]}`,
	}
}

func (a Account) actions() []Action {
	if a.Actions == nil {
		return Actions(a.Provider)
	}
	return a.Actions
}

type arguments = map[string]json.RawMessage

// run answers an action's call on an account.
func (s *Service) run(account Account, actions []Action, name string, args arguments) object {
	i := slices.IndexFunc(actions, func(a Action) bool { return a.Name == name })
	if i < 0 {
		return failure(404, "", "no action "+name)
	}
	kept, missing := strip(json.RawMessage(actions[i].Schema), json.RawMessage(encode(args)))
	if missing != "" {
		return failure(400, "INVALID_ARGUMENT", missing+" is required")
	}
	s.ran(Call{account.ID, name, string(kept)})
	if text := actions[i].Failure; text != "" {
		return object{"isError": true, "content": textContent(text)}
	}
	return success(json.RawMessage(actions[i].Result))
}

// strip drops the keys that a schema lacks without a word, as StackOne does.
func strip(schema, value json.RawMessage) (kept json.RawMessage, missing string) {
	var s struct {
		Properties           arguments
		Required             []string
		OneOf, AnyOf, AllOf  json.RawMessage
		AdditionalProperties json.RawMessage
	}
	var members arguments
	if json.Unmarshal(schema, &s) != nil || s.Properties == nil || json.Unmarshal(value, &members) != nil || members == nil {
		return value, ""
	}
	for _, name := range s.Required {
		if members[name] == nil && name != "x-account-id" {
			return nil, name
		}
	}
	open := len(s.OneOf)+len(s.AnyOf)+len(s.AllOf) > 0 || s.AdditionalProperties != nil && string(s.AdditionalProperties) != "false"
	for name, member := range members {
		if s.Properties[name] == nil && !open {
			delete(members, name)
		} else if members[name], missing = strip(s.Properties[name], member); missing != "" {
			return nil, missing
		}
	}
	return json.RawMessage(encode(members)), ""
}

func textContent(text string) []object { return []object{{"type": "text", "text": text}} }

func success(result any) object {
	wrapped := object{"isError": false, "result": result}
	return object{"isError": false, "structuredContent": wrapped, "content": textContent(encode(wrapped))}
}

func failure(status int, code, message string) object {
	return object{"isError": true, "content": textContent(encode(object{"error": message, "status_code": status, "error_code": code}))}
}
