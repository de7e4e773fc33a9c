// Package search finds the right tool among tens of thousands, offline, and gives
// a model three tools in place of them all: see [Index.Tools].
package search

import (
	"cmp"
	"iter"
	"math"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/words"
)

// field is one part of a tool's text.
type field uint8

const (
	inPath field = iota
	inSummary
	inName
	inProvider
	inTags
	inLead // the description's first sentence
	inParameters
	inRest
	fields
)

// Words are scored by BM25F.
var fieldWeights = [fields]float32{inPath: 2, inSummary: 2, inName: 1, inProvider: 1, inTags: 0.5, inLead: 0.5, inParameters: 0.3, inRest: 0.25}

const (
	saturation   = 0.8 // BM25's k1
	lengthEffect = 0.5 // and its b
	longestText  = 600 // bytes of a description; beyond them are tables and notes
)

type term = uint32

// Index ranks the tools of one set. It is safe for concurrent use.
type Index struct {
	tools     *toolgate.Set
	entries   []entry
	terms     map[string]term
	starts    []uint32 // by term, where its postings begin
	postings  []posting
	providers []provider
	namers    map[term][]int32 // the providers whose name has a term
	scratch   sync.Pool
	semantic  atomic.Pointer[semantic]
}

type posting struct {
	entry  uint32
	weight float32 // saturated, and not yet multiplied by the term's rarity
}

// entry is what ranking needs of one tool beside its postings.
type entry struct {
	tool       *toolgate.Tool
	verb       term   // the summary's first word
	title      []term // of the summary, or else the name
	path       []term // of the path's fixed segments
	last       uint8  // where in path the last such segment begins
	provider   int32
	intent     intent
	single     bool // the path ends in a parameter
	deprecated bool
}

type provider struct{ terms []term }

// NewIndex indexes the tools' text. It converts no schema.
func NewIndex(tools *toolgate.Set) *Index {
	x := &Index{tools: tools, entries: make([]entry, 0, tools.Len()), terms: map[string]term{}, namers: map[term][]int32{}}
	for tool := range tools.All() {
		x.entries = append(x.entries, entry{tool: tool})
	}
	texts := make([][]token, len(x.entries))
	apis := make([]string, len(x.entries))
	var dictionary sync.Mutex
	var next atomic.Int64
	var readers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		readers.Go(func() {
			const stride = 256
			r := reader{index: x, dictionary: &dictionary, seen: map[string]term{}}
			for from := int(next.Add(stride)) - stride; from < len(texts); from = int(next.Add(stride)) - stride {
				for i := from; i < min(from+stride, len(texts)); i++ {
					texts[i], apis[i] = r.read(&x.entries[i])
				}
			}
		})
	}
	readers.Wait()
	x.nameProviders(apis, &reader{index: x, dictionary: &dictionary, seen: map[string]term{}})
	x.invert(texts)
	return x
}

// token is a term and the field that it is in.
type token uint32

func (t token) term() term   { return term(t >> 3) }
func (t token) field() field { return field(t & 7) }

// reader turns tools into tokens, on one goroutine.
type reader struct {
	index      *Index
	dictionary *sync.Mutex
	seen       map[string]term // by word as written
	tokens     []token
}

const ignored = term(math.MaxUint32)

func (r *reader) termOf(word string) term {
	t, seen := r.seen[word]
	if seen {
		return t
	}
	lower := strings.ToLower(word)
	if t = ignored; !theVocabulary().stop[lower] && len(lower) <= longestWord {
		stemmed := strings.Clone(stem(lower))
		r.dictionary.Lock()
		if t, seen = r.index.terms[stemmed]; !seen {
			t = term(len(r.index.terms))
			r.index.terms[stemmed] = t
		}
		r.dictionary.Unlock()
	}
	r.seen[strings.Clone(word)] = t
	return t
}

const longestWord = 40

func (r *reader) add(in field, text string) {
	for word := range words.Split(text) {
		if t := r.termOf(word); t != ignored {
			r.tokens = append(r.tokens, token(t<<3)|token(in))
		}
	}
}

// addDistinct adds text and returns its terms, each once.
func (r *reader) addDistinct(to []term, in field, text string) []term {
	from := len(r.tokens)
	r.add(in, text)
	for _, t := range r.tokens[from:] {
		if !slices.Contains(to, t.term()) && len(to) < math.MaxUint8 {
			to = append(to, t.term())
		}
	}
	return to
}

func (r *reader) read(e *entry) (tokens []token, api string) {
	tool, doc := e.tool, e.tool.Doc()
	name := strings.TrimPrefix(tool.Name(), tool.Provider()+"_")
	description := words.Clip(doc.Description, longestText)
	lead, rest := firstSentence(description)
	summary := doc.Summary
	if summary == "" {
		summary, lead = lead, ""
	}
	r.tokens = r.tokens[:0]
	for segment := range fixedSegments(tool.Path(), name) {
		before := len(e.path)
		if e.path = r.addDistinct(e.path, inPath, segment); len(e.path) > before {
			e.last = uint8(before)
		}
	}
	e.title = r.addDistinct(nil, inSummary, words.Clip(summary, longestText))
	if e.verb = ignored; len(e.title) > 0 {
		e.verb = e.title[0]
	}
	if named := r.addDistinct(nil, inName, name); len(e.title) == 0 {
		e.title = named
	}
	r.add(inProvider, cmp.Or(tool.Provider(), doc.API))
	for _, tag := range doc.Tags {
		r.add(inTags, tag)
	}
	for _, parameter := range doc.Parameters {
		r.add(inParameters, parameter)
	}
	r.add(inLead, lead)
	r.add(inRest, rest)
	e.intent, e.deprecated = intentOf(tool, summary, name), doc.Deprecated
	e.single = strings.HasSuffix(strings.TrimSuffix(strings.TrimRight(tool.Path(), "/"), ".json"), "}")
	tokens = slices.Clone(r.tokens)
	slices.Sort(tokens)
	return tokens, doc.API
}

func firstSentence(text string) (first, rest string) {
	text = strings.TrimSpace(text)
	first, _, _ = strings.Cut(text, "\n")
	first, _, _ = strings.Cut(first, ". ")
	return first, text[len(first):]
}

// fixedSegments yields a path without its parameters and versions. A tool with no path has its name.
func fixedSegments(path, name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if path == "" {
			yield(name)
		}
		for segment := range strings.SplitSeq(path, "/") {
			if _, after, templated := strings.Cut(segment, "}"); templated {
				segment = after
			}
			segment, _, _ = strings.Cut(strings.TrimSuffix(segment, ".json"), "{")
			version := strings.TrimLeft(segment, "vV")
			if version == "" || version[0] >= '0' && version[0] <= '9' || segment == "api" || segment == "rest" {
				continue
			}
			if !yield(segment) {
				return
			}
		}
	}
}

// intentOf goes by the method, but APIs use POST, PUT and PATCH for anything, and then say what in words.
func intentOf(tool *toolgate.Tool, summary, name string) intent {
	switch {
	case tool.Effect() == toolgate.Read:
		return toRead
	case tool.Method() == http.MethodDelete:
		return toDelete
	}
	for _, text := range []string{summary, name} {
		for word := range words.Split(text) {
			word = strings.ToLower(word)
			own := theVocabulary().intents[word]
			if own == noIntent {
				own = theVocabulary().intents[strings.TrimSuffix(word, "s")]
			}
			if own != noIntent && !theVocabulary().stop[word] && word != strings.ToLower(tool.Method()) {
				return own
			}
			if text == summary { // only its first word is surely a verb
				break
			}
		}
	}
	switch tool.Method() {
	case http.MethodPut, http.MethodPatch:
		return toUpdate
	case http.MethodPost:
		return toCreate
	}
	return noIntent
}

func (x *Index) nameProviders(apis []string, r *reader) {
	known := map[string]int32{}
	for i := range x.entries {
		name := cmp.Or(x.entries[i].tool.Provider(), apis[i])
		id, seen := known[name]
		if !seen {
			id = int32(len(x.providers))
			known[name], x.providers = id, append(x.providers, provider{r.addDistinct(nil, inProvider, name)})
			for _, t := range x.providers[id].terms {
				x.namers[t] = append(x.namers[t], id)
			}
		}
		x.entries[i].provider = id
	}
}

// invert builds the postings from each entry's sorted tokens.
func (x *Index) invert(texts [][]token) {
	var total, filled [fields]float32
	x.starts = make([]uint32, len(x.terms)+1)
	for _, tokens := range texts {
		for f, n := range fieldLengths(tokens) {
			total[f], filled[f] = total[f]+n, filled[f]+min(n, 1)
		}
		for i, t := range tokens {
			if i == 0 || t.term() != tokens[i-1].term() {
				x.starts[t.term()+1]++
			}
		}
	}
	for t := range len(x.terms) {
		x.starts[t+1] += x.starts[t]
	}
	x.postings = make([]posting, x.starts[len(x.terms)])
	next := slices.Clone(x.starts)
	for id, tokens := range texts {
		var worth [fields]float32
		for f, n := range fieldLengths(tokens) {
			worth[f] = fieldWeights[f] / (1 - lengthEffect + lengthEffect*n*filled[f]/max(total[f], 1))
		}
		frequency := float32(0)
		for i, t := range tokens {
			if frequency += worth[t.field()]; i == len(tokens)-1 || t.term() != tokens[i+1].term() {
				x.postings[next[t.term()]] = posting{uint32(id), frequency / (frequency + saturation)}
				next[t.term()]++
				frequency = 0
			}
		}
	}
}

func fieldLengths(tokens []token) (lengths [fields]float32) {
	for _, t := range tokens {
		lengths[t.field()]++
	}
	return lengths
}

func (x *Index) postingsOf(t term) []posting { return x.postings[x.starts[t]:x.starts[t+1]] }

// rarity is BM25's inverse document frequency for a term that n tools have.
func (x *Index) rarity(n int) float32 {
	return float32(math.Log(1 + (float64(len(x.entries)-n)+0.5)/(float64(n)+0.5)))
}
