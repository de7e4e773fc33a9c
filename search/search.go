package search

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/toolgate/toolgate"
)

// Query asks for tools.
type Query struct {
	// Phrasings are ways of saying one need. Their rankings are fused.
	Phrasings []string

	// Top is the most hits to return. The default is 10.
	Top int

	// Scope is the indexed set narrowed or bound for one caller. Only its tools are
	// found, as it has them. The default is the indexed set.
	Scope *toolgate.Set
}

// Hit is one tool found.
type Hit struct {
	Tool  *toolgate.Tool
	Score float64 // for comparing the hits of one search

	// Weak marks a hit whose text has little of what any phrasing asked for.
	Weak bool
}

const (
	weakBelow = 0.4 // of the query's words, by rarity
	fused     = 50  // how deep each ranking is read
	fusionLag = 10  // the constant of reciprocal rank fusion
)

// Search returns the best tools, best first. Where nothing matches there are none.
func (x *Index) Search(ctx context.Context, query Query) []Hit {
	top, scope := cmp.Or(max(query.Top, 0), 10), cmp.Or(query.Scope, x.tools)
	var rankings [][]match
	for _, phrasing := range query.Phrasings {
		rankings = append(rankings, x.rank(scope, phrasing, max(top, fused)))
	}
	if s := x.semantic.Load(); s != nil {
		rankings = append(rankings, s.rank(ctx, x, scope, query.Phrasings, max(top, fused))...)
	}
	matches := fuse(rankings)
	hits := make([]Hit, min(len(matches), top))
	for i := range hits {
		m := matches[i]
		hits[i] = Hit{Tool: scope.Lookup(x.entries[m.entry].tool.Name()), Score: float64(m.score), Weak: m.fit < weakBelow}
	}
	return hits
}

// fuse goes by rank, since the scores of different rankings do not compare.
func fuse(rankings [][]match) []match {
	if len(rankings) == 1 {
		return rankings[0]
	}
	all := map[uint32]match{}
	for _, ranking := range rankings {
		for rank, m := range ranking {
			so := all[m.entry]
			all[m.entry] = match{m.entry, so.score + 1/float32(fusionLag+rank), max(so.fit, m.fit)}
		}
	}
	return slices.SortedFunc(maps.Values(all), byScore)
}
