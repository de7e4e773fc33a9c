package stackonetest

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// searchEndpoint serves the three tools or, for one account, its pair.
func (s *Service) searchEndpoint(accounts []Account) (e endpoint) {
	prefix, alone := "stackone_", len(accounts) == 1
	if alone {
		if prefix = accounts[0].Provider + "_"; !s.config.PairLacksID {
			prefix += accounts[0].ID + "_"
		}
	}
	e.tools = []Action{
		{Name: prefix + "search_actions", Schema: `{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}`},
		{Name: prefix + "execute_action", Schema: `{"type":"object","properties":{"action_id":{"type":"string"}},"required":["action_id"]}`},
	}
	if !alone {
		e.tools = append(e.tools, Action{Name: prefix + "list_accounts", Schema: `{"type":"object"}`})
	}
	e.call = func(name string, args arguments) object {
		isNull := func(value json.RawMessage) bool { return string(value) == "null" }
		switch {
		case alone && (args["provider"] != nil || args["stackone_account_id"] != nil), slices.ContainsFunc(slices.Collect(maps.Values(args)), isNull):
			return failure(400, "INVALID_ARGUMENT", "an argument is null or not taken")
		case name == prefix+"search_actions":
			return s.search(accounts, args)
		case name == prefix+"execute_action":
			return s.execute(accounts, args)
		case name == prefix+"list_accounts" && !alone:
			var listed []object
			for _, a := range accounts {
				listed = append(listed, object{"id": a.ID, "name": a.Name, "connector": a.Provider})
			}
			return success(object{"accounts": listed})
		}
		return failure(404, "", "no tool "+name)
	}
	return e
}

func text(value json.RawMessage) (s string) {
	_ = json.Unmarshal(value, &s) // anything else is no text
	return s
}

func (s *Service) execute(accounts []Account, args arguments) object {
	action, named, provider := text(args["action_id"]), text(args["stackone_account_id"]), ""
	for _, a := range accounts {
		if strings.HasPrefix(action, a.Provider+"_") && len(a.Provider) > len(provider) {
			provider = a.Provider
		}
	}
	fit := slices.DeleteFunc(slices.Clone(accounts), func(a Account) bool { return a.Provider != provider || named != "" && a.ID != named })
	switch {
	case provider == "":
		return failure(400, "INVALID_ACTION", "no provider has "+action)
	case len(fit) != 1:
		return failure(400, "INVALID_ACCOUNT", "name one account of "+provider)
	}
	return s.run(fit[0], fit[0].actions(), action, args)
}

type hit struct {
	ActionID    string   `json:"action_id"`
	Provider    string   `json:"provider,omitempty"`
	Description string   `json:"description"`
	Score       float64  `json:"similarity_score"`
	Accounts    []object `json:"available_accounts,omitempty"`
	Example     object   `json:"example_request"`
}

func (s *Service) search(all []Account, args arguments) object {
	query, provider, named := text(args["query"]), text(args["provider"]), text(args["stackone_account_id"])
	top := 10
	if args["top_k"] != nil {
		top = number(string(args["top_k"]))
	}
	accounts := slices.DeleteFunc(slices.Clone(all), func(a Account) bool {
		return provider != "" && a.Provider != provider || named != "" && a.ID != named
	})
	if query == "" || top < 1 || top > 50 || len(accounts) == 0 {
		return failure(400, "INVALID_ARGUMENT", "give a query, a top_k of 1 to 50, and an account in scope")
	}
	hits, providers := rank(query, accounts, len(all) > 1)
	if s.config.Rank != nil {
		hits = nil
		for i, id := range s.config.Rank(query) {
			hits = append(hits, &hit{ActionID: id, Score: 1 / float64(i+1), Example: object{}})
		}
	}
	hits = window(append([]*hit{}, hits...), 0, top+1) // StackOne adds related actions
	found := object{"session_id": "session-1", "actions": hits, "total_count": len(hits), "hint": "Execute one by its action_id."}
	if len(all) > 1 {
		found["providers_searched"] = providers
	} else {
		found["provider"] = providers[0]
	}
	return object{"content": textContent(encode(found))}
}

// rank scores an action by the share of the query's words that it has.
func rank(query string, accounts []Account, several bool) (hits []*hit, providers []string) {
	asked, byID := strings.Fields(strings.ToLower(query)), map[string]*hit{}
	for _, a := range accounts {
		if !slices.Contains(providers, a.Provider) {
			providers = append(providers, a.Provider)
		}
		for _, action := range a.actions() {
			about := strings.ToLower(action.Name + " " + action.Description)
			shared := slices.DeleteFunc(slices.Clone(asked), func(word string) bool { return !strings.Contains(about, word) })
			if len(shared) == 0 {
				continue
			}
			h := byID[action.Name]
			if h == nil {
				h = &hit{ActionID: action.Name, Description: action.Description, Score: float64(len(shared)) / float64(len(asked)), Example: object{}}
				byID[action.Name], hits = h, append(hits, h)
			}
			if several {
				h.Provider, h.Accounts = a.Provider, append(h.Accounts, object{"id": a.ID, "name": a.Name})
			}
		}
	}
	slices.SortStableFunc(hits, func(a, b *hit) int { return cmp.Compare(b.Score, a.Score) })
	return hits, providers
}
