package search

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/toolgate/toolgate/internal/words"
)

const (
	longestQuery  = 2000 // bytes
	synonymWeight = 0.8
	verbWeight    = 0.5 // of a general verb, which the intent accounts for
)

// query is one phrasing, analysed.
type query struct {
	concepts []concept
	intent   intent
	plural   bool              // it asks for several things
	named    map[int32]float32 // by provider, how surely it is named, up to 1
}

// concept is one word of a query, with the terms that count as it.
type concept struct {
	forms   []form
	rarity  float32
	general bool // a verb such as "get", which alone finds nothing in particular
	proper  bool // capitalised, and not merely as the first word
	product bool // part of a provider's name
}

type form struct {
	term   term
	weight float32
}

func (c *concept) weightOf(t term) float32 {
	for _, f := range c.forms {
		if f.term == t {
			return f.weight
		}
	}
	return 0
}

func (x *Index) analyse(text string) *query {
	v, q := theVocabulary(), &query{}
	written := x.queryWords(words.Clip(text, longestQuery))
	seen := map[string]bool{}
	for i, word := range written {
		lower := strings.ToLower(word)
		isVerb := q.intent == noIntent && v.intents[lower] != noIntent && (i == 0 || !v.stop[lower] || i < 3)
		if isVerb {
			q.intent = v.intents[lower]
		}
		q.plural = q.plural || isVerb && lower == "list" || lower == "all"
		own := stem(lower)
		if v.stop[lower] || seen[own] {
			continue
		}
		seen[own] = true
		first, _ := utf8.DecodeRuneInString(word)
		c := concept{general: isVerb && q.intent != toAct, proper: i > 0 && unicode.IsUpper(first)}
		x.addForm(&c, own, 1)
		if i > 0 { // APIs run words together: pullrequests, digitalocean
			x.addForm(&c, stem(strings.ToLower(written[i-1])+lower), 1)
		}
		if i+1 < len(written) {
			x.addForm(&c, stem(lower+strings.ToLower(written[i+1])), 1)
		}
		for _, synonym := range v.synonyms[own] {
			x.addForm(&c, synonym, synonymWeight)
		}
		if len(c.forms) > 0 {
			c.rarity = x.rarity(len(x.postingsOf(c.forms[0].term)))
		} else if c.rarity = x.rarity(0); c.proper || strings.ContainsFunc(word, unicode.IsDigit) {
			continue // a name or an id, which no tool's text should have
		}
		q.concepts = append(q.concepts, c)
	}
	x.findProviders(q)
	return q
}

func (x *Index) addForm(c *concept, stemmed string, weight float32) {
	if t, known := x.terms[stemmed]; known && c.weightOf(t) == 0 {
		c.forms = append(c.forms, form{t, weight})
	}
}

// queryWords splits text as the index does, but keeps a known name such as GitHub
// whole, and drops addresses, whose words are about something else.
func (x *Index) queryWords(text string) (all []string) {
	for chunk := range strings.FieldsSeq(text) {
		if strings.Contains(chunk, "://") || strings.Index(chunk, "@") > 0 {
			continue
		}
		for run := range strings.FieldsFuncSeq(chunk, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			if _, known := x.terms[stem(strings.ToLower(run))]; known {
				all = append(all, run)
			} else {
				all = slices.AppendSeq(all, words.Split(run))
			}
		}
	}
	return all
}

// findProviders takes a word for a product's name if it is capitalised, or is
// rare in other products' tools: "Box" and "stripe" are names, "box" is not.
func (x *Index) findProviders(q *query) {
	if len(x.providers) < 2 {
		return
	}
	q.named = map[int32]float32{}
	for i := range q.concepts {
		c := &q.concepts[i]
		for _, f := range c.forms {
			namers := x.namers[f.term]
			if len(namers) == 0 || f.weight < 1 {
				continue
			}
			sure := float32(1)
			if !c.proper {
				postings, own := x.postingsOf(f.term), 0
				for _, p := range postings {
					if slices.Contains(x.providers[x.entries[p.entry].provider].terms, f.term) {
						own++
					}
				}
				sure = float32(own) / float32(len(postings))
				sure *= sure
			}
			c.product = c.product || sure > 0.5
			for _, id := range namers {
				q.named[id] = min(1, q.named[id]+sure/float32(len(x.providers[id].terms)))
			}
		}
	}
}
