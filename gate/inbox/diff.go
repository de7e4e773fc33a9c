package inbox

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/words"
)

// revision is how one revision differs from the one before.
type revision struct {
	Number       int
	Asker, Asked string // who requested changes, and their words
	Changes      []change
}

// change has nil for the side on which a thing is absent.
type change struct {
	Name          string
	Before, After *value
}

func revisionsOf(history *gate.History) (revisions []revision) {
	after := &history.Thread
	for _, before := range slices.Backward(history.Earlier) {
		r := revision{Number: after.Revision, Changes: changesOf(&before, after)}
		if before.Status == gate.ChangesRequested {
			r.Asker, r.Asked = before.DecidedBy, before.Message
		}
		revisions, after = append(revisions, r), &before
	}
	return revisions
}

func changesOf(before, after *gate.Thread) []change {
	from, to := targetOf(before), targetOf(after)
	was, is := cmp.Or(from.Request, &toolgate.Preview{}), cmp.Or(to.Request, &toolgate.Preview{})
	arguments := appendMembers(nil, "", rawjson.Trusted(before.RequestPayload), rawjson.Trusted(after.RequestPayload), 0)
	changes := appendChange(nil, "Tool", before.ToolName, after.ToolName)
	changes = appendChange(changes, "Account", from.Account, to.Account)
	changes = appendChange(changes, "Base URL", from.BaseURL, to.BaseURL)
	changes = appendChange(changes, "Effect", string(from.Effect), string(to.Effect))
	changes = append(changes, arguments...)
	changes = appendChange(changes, "Request", strings.TrimSpace(was.Method+" "+was.URL), strings.TrimSpace(is.Method+" "+is.URL))
	changes = appendChange(changes, "Headers", headersOf(was.Headers), headersOf(is.Headers))
	if len(arguments) == 0 { // otherwise it only repeats them
		changes = appendChange(changes, "Body", was.Body, is.Body)
	}
	return changes
}

func appendMembers(changes []change, prefix string, before, after rawjson.Value, depth int) []change {
	const deepest, longestPrefix = 4, 100
	earlier := maps.Collect(before.Members())
	for name, is := range after.Members() {
		was := earlier[name]
		delete(earlier, name)
		switch {
		case was.Kind() == rawjson.Object && is.Kind() == rawjson.Object && depth < deepest:
			changes = appendMembers(changes, words.Clip(prefix+name, longestPrefix)+".", was, is, depth+1)
		case was.Exists():
			changes = appendChange(changes, prefix+name, indented(was), indented(is))
		default:
			changes = appendChange(changes, prefix+name, "", indented(is))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		changes = appendChange(changes, prefix+name, indented(earlier[name]), "")
	}
	return changes
}

func appendChange(changes []change, name, before, after string) []change {
	if before == after {
		return changes
	}
	c := change{Name: name}
	if before != "" {
		c.Before = newValue(before)
	}
	if after != "" {
		c.After = newValue(after)
	}
	return append(changes, c)
}
