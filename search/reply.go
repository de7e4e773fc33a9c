package search

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/words"
)

type searchReply struct {
	Hits    []json.RawMessage `json:"hits"`
	Closest []mention         `json:"closest,omitempty"`
	Note    string            `json:"note,omitempty"`
}

type mention struct {
	ActionID    string `json:"action_id"`
	Description string `json:"description"`
}

type hitEntry struct {
	mention
	Effect            toolgate.Effect        `json:"effect"`
	InputSchema       json.RawMessage        `json:"input_schema,omitempty"`
	ExampleRequest    json.RawMessage        `json:"example_request,omitempty"`
	AvailableAccounts []toolgate.AccountInfo `json:"available_accounts"`
	MoreAccounts      int                    `json:"more_accounts,omitempty"`
}

const (
	nothingFits = "Nothing fits well. Try other words, as an API would put it, or name the product. If one of closest is right, search for its action_id. " +
		"If nothing is found again, tell the user that no action does this."
	mayNotFit = "These share few words with the query, so check that one really does what you need."
	noteRoom  = 300
)

// replyOf keeps the whole reply within the result budget. Each hit gets an equal
// share of what is left, and the first a double one, and its schema folds to fit.
func replyOf(hits []Hit, byMeaning bool) searchReply {
	const leastShare, mostMentioned = 700, 3
	reply := searchReply{Hits: []json.RawMessage{}}
	fits := slices.ContainsFunc(hits, func(hit Hit) bool { return !hit.Weak })
	if !fits && (!byMeaning || len(hits) == 0) {
		reply.Note = nothingFits
		for _, hit := range hits[:min(len(hits), mostMentioned)] {
			reply.Closest = append(reply.Closest, mention{hit.Tool.Name(), words.Clip(hit.Tool.Description(), 100)})
		}
		return reply
	}
	if !byMeaning {
		hits = slices.DeleteFunc(hits, func(hit Hit) bool { return hit.Weak })
	} else if !fits {
		reply.Note = mayNotFit
	}
	room, left := hits[0].Tool.Limits().ModelResult-noteRoom, 0
	for i, hit := range hits {
		share := room / (len(hits) - i)
		if i == 0 {
			share = 2 * room / (len(hits) + 1)
		}
		if entry := entryOf(hit.Tool, min(max(share, leastShare), room)); entry != nil {
			reply.Hits, room = append(reply.Hits, entry), room-len(entry)-len(",")
		} else {
			left++
		}
	}
	if left > 0 {
		reply.Note = strings.TrimSpace(fmt.Sprintf("%s %d more did not fit in the reply or cannot be used.", reply.Note, left))
	}
	return reply
}

// entryOf returns nil for a tool that is flawed, or cannot be described in so little.
func entryOf(tool *toolgate.Tool, room int) json.RawMessage {
	const mostAccounts, longestDescription = 20, 1000
	accounts := tool.Accounts()
	entry := hitEntry{mention: mention{tool.Name(), words.Clip(tool.Description(), min(longestDescription, room/4))}, Effect: tool.Effect()}
	entry.AvailableAccounts = append([]toolgate.AccountInfo{}, accounts[:min(len(accounts), mostAccounts, max(room/400, 2))]...)
	entry.MoreAccounts = len(accounts) - len(entry.AvailableAccounts)
	if example, err := tool.ExampleRequest(); err == nil && len(example) <= room/2 { // no example is better than a wrong one
		entry.ExampleRequest = example
	}
	rest, err := rawjson.Marshal(entry)
	if err != nil {
		return nil
	}
	if entry.InputSchema, err = tool.RequestSchema(room - len(rest) - len(`,"input_schema":`)); err != nil {
		return nil
	}
	whole, err := rawjson.Marshal(entry)
	if err != nil || len(whole) > room {
		return nil
	}
	return whole
}
