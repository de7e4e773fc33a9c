package openapi

import (
	"net/http"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/words"
)

// effectOf goes by the method, except that RPC-style APIs change state by GET.
func effectOf(method, path, id string) toolgate.Effect {
	switch method {
	case http.MethodDelete:
		return toolgate.Destructive
	case http.MethodGet:
		switch ownVerb(path, id) {
		case words.Destroys:
			return toolgate.Destructive
		case words.Changes, words.LikelyChanges, words.MayChange:
			return toolgate.Write
		default:
			return toolgate.Read
		}
	case http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return toolgate.Read
	}
	return toolgate.Write
}

// ownVerb weighs the operation's id against the end of its path.
func ownVerb(path, id string) words.Verb {
	last := strings.TrimRight(path, "/")
	last = last[strings.LastIndexAny(last, "/=}")+1:]
	routed := words.OwnVerb(last)
	if strings.Contains(path, "Action=") && routed != words.Reads {
		return max(routed, words.Changes) // the method says nothing where one endpoint takes every action
	}
	named := words.OwnVerb(strings.TrimPrefix(id, "GET_")) // AWS lists each action under GET and POST
	switch {
	case routed >= words.Changes && (named != words.Reads || endsIn(id, last)):
		return max(routed, named)
	case id == "" && strings.Contains(last, ".") && routed != words.NotVerb:
		return routed
	case named == words.MayChange && routed != words.MayChange: // purchaseOrdersOne at /purchase-orders/{id}
		return words.NotVerb
	}
	return named
}

// endsIn reports whether an id ends in a path's last segment, as getUserDelete does in /user/delete.
func endsIn(id, segment string) bool {
	return strings.HasSuffix(string(words.AppendSquashed(nil, id)), string(words.AppendSquashed(nil, segment)))
}
