package stackone

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/words"
)

// effectOf goes by an action's name, since StackOne is not known to annotate its tools.
func effectOf(provider, action string) toolgate.Effect {
	own, _ := strings.CutPrefix(strings.ToLower(action), strings.ToLower(provider)+"_")
	parts := slices.Collect(words.Split(action[max(len(action)-len(own), 0):]))
	for i, part := range parts {
		parts[i] = strings.ToLower(part)
	}
	if slices.ContainsFunc(parts, func(part string) bool { return words.VerbOf(part) == words.Destroys }) {
		return toolgate.Destructive
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "batch" || part == "bulk" })
	// In duplicate_list the list is a thing, so the first word that can be a verb must be the one that reads.
	verb := slices.IndexFunc(parts, func(part string) bool { return !isSubject(part) })
	if verb < 0 || !slices.Contains([]string{"list", "get", "search"}, parts[verb]) {
		return toolgate.Write
	}
	// What is listed is a plural, so in list_archive the list may be the thing.
	if parts[verb] != "get" && len(parts) == verb+2 && words.VerbOf(parts[verb+1]) == words.MayChange {
		return toolgate.Write
	}
	for i := verb + 1; i < len(parts); i++ {
		kind, joined := words.VerbOf(parts[i]), slices.Contains([]string{"and", "or", "then"}, parts[i-1])
		// A word that is as often a noun, as in list_pay_runs, counts only where a second verb would stand.
		if kind >= words.LikelyChanges || joined && kind != words.Reads && (kind == words.MayChange || !isSubject(parts[i])) {
			return toolgate.Write
		}
	}
	return toolgate.Read
}

// isSubject reports whether a word is surely no verb: a plural, or an API as in gong_crm_search_calls.
func isSubject(word string) bool {
	return word == "unified" || slices.Contains(unifiedAPIs, word) || strings.HasSuffix(word, "s") && !strings.HasSuffix(word, "ss")
}
