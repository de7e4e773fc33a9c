package toolgate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
)

const maxNameLength = 64

// toolNames names each definition. Policies cite names, so a name never depends
// on the order of definitions: where two want one, neither gets it bare, unless
// it is the very ID of just one of them.
func toolNames(provider string, definitions []Definition) []string {
	type claims struct{ all, exact int }
	names, exact := make([]string, len(definitions)), make([]bool, len(definitions))
	wanted := make(map[string]claims, len(definitions))
	for i, d := range definitions {
		names[i] = plainName(provider, d)
		exact[i] = d.ID != "" && (names[i] == d.ID || names[i] == provider+"_"+d.ID)
		c := wanted[names[i]]
		if c.all++; exact[i] {
			c.exact++
		}
		wanted[names[i]] = c
	}
	var hashed []int
	hashes := map[string]int{}
	for i, d := range definitions {
		if c := wanted[names[i]]; len(names[i]) > maxNameLength || c.all > 1 && (!exact[i] || c.exact > 1) {
			hashed = append(hashed, i)
			hashes[withHash(names[i], d.Method, cmp.Or(d.Path, d.ID))]++
		}
	}
	for _, i := range hashed {
		d := definitions[i]
		name := withHash(names[i], d.Method, cmp.Or(d.Path, d.ID))
		if hashes[name] > 1 {
			name = withHash(names[i], d.Method, d.Path, d.ID, d.File)
		}
		for n := 2; wanted[name].all > 0; n++ {
			name = withHash(names[i], d.Method, d.Path, d.ID, d.File, strconv.Itoa(n))
		}
		names[i], wanted[name] = name, claims{all: 1}
	}
	return names
}

func plainName(provider string, d Definition) string {
	name := d.ID
	if name == "" {
		parts := strings.FieldsFunc(strings.ToLower(d.Method)+"/"+d.Path, func(r rune) bool { return !legalInName(r) })
		name = strings.Join(parts, "_")
	}
	name = legalize(name)
	if prefix := legalize(provider) + "_"; provider != "" && !strings.HasPrefix(name, prefix) {
		name = prefix + name
	}
	if name == "" || name[0] == '-' || name[0] >= '0' && name[0] <= '9' {
		name = "_" + name
	}
	return name
}

func legalize(name string) string {
	return strings.Map(func(r rune) rune {
		if legalInName(r) {
			return r
		}
		return '_'
	}, name)
}

func legalInName(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '-'
}

func withHash(name string, identity ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(identity, " ")))
	suffix := "_" + hex.EncodeToString(sum[:4])
	return name[:min(len(name), maxNameLength-len(suffix))] + suffix
}
