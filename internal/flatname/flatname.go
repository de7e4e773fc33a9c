// Package flatname names the flat arguments that stand for a request's parts, alike
// for every source, so that one policy rule fits an action wherever it comes from.
package flatname

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate"
)

const longest = 64

// Illegal reports whether some model API refuses r in an argument's name.
func Illegal(r rune) bool {
	legal := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '-' || r == '.'
	return !legal
}

// Legal reports whether every model API takes a name.
func Legal(name string) bool {
	return name != "" && len(name) <= longest && !strings.ContainsFunc(name, Illegal)
}

// Assign sets each Name. It keeps each key that is legal and not shared. The other
// names are made from the location and the key, and never from the order.
func Assign(params []*toolgate.Param) {
	wanted := make(map[string]int, len(params))
	for _, p := range params {
		p.Name = cmp.Or(p.Key, p.In)
		wanted[p.Name]++
	}
	var renamed []*toolgate.Param
	for _, p := range params {
		if wanted[p.Name] > 1 || !Legal(p.Name) {
			renamed = append(renamed, p)
		}
	}
	for _, p := range renamed {
		p.Name = legalName(p, wanted[p.Name] > 1)
	}
	for _, p := range renamed {
		wanted[p.Name]++
	}
	for _, p := range renamed {
		if wanted[p.Name] > 1 || p.Name == "" || len(p.Name) > longest {
			sum := sha256.Sum256([]byte(p.In + " " + p.Key))
			suffix := "_" + hex.EncodeToString(sum[:3])
			p.Name = p.Name[:min(len(p.Name), longest-len(suffix))] + suffix
		}
	}
}

var comparisons = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer("<=", " lte ", ">=", " gte ", "<", " lt ", ">", " gt ", "!", " not ")
})

func legalName(p *toolgate.Param, shared bool) string {
	if p.Key == "" {
		return "request_" + p.In
	}
	parts := strings.FieldsFunc(comparisons().Replace(p.Key), Illegal)
	if shared {
		parts = slices.Insert(parts, 0, p.In)
	}
	return strings.Join(parts, "_")
}
