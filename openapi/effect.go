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
		case words.Changes, words.MayChange:
			return toolgate.Write
		default:
			return toolgate.Read
		}
	case http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return toolgate.Read
	}
	return toolgate.Write
}

func ownVerb(path, id string) words.Verb {
	named := words.OwnVerb(strings.TrimPrefix(id, "GET_")) // AWS lists each action under GET and POST
	// An id that merely repeats the method and path says nothing of its own, so the
	// path can overrule it, but only with a word that is never a noun.
	last := strings.TrimRight(path, "/")
	last = last[strings.LastIndexAny(last, "/=}")+1:]
	if routed := words.OwnVerb(last); routed >= words.Changes && (named != words.Reads || endsIn(id, last)) {
		return max(routed, named)
	}
	return named
}

// endsIn reports whether an id ends in a path's last segment, as getUserDelete does in /user/delete.
func endsIn(id, segment string) bool {
	return strings.HasSuffix(string(words.AppendSquashed(nil, id)), string(words.AppendSquashed(nil, segment)))
}
