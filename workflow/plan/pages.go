package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/expr"
	"github.com/toolgate/toolgate/internal/rawjson"
)

type paging struct {
	items, next, while *template
	link               bool
}

// Reply is one page as the API gave it.
type Reply struct {
	Number int             // of the page, from 1
	Args   json.RawMessage // what asked for it: Call.Args, and then the last Page.Next
	URL    string          // of the prepared call; needed only to follow a link
	Header http.Header
	Body   json.RawMessage
}

// Page is what a reply adds to a paged step.
type Page struct {
	Items []json.RawMessage
	Next  json.RawMessage // all the arguments for the next page; nil after the last
}

// Page reads a reply to the item of a step with pages. It fails if there is more
// after the step's MaxPages. tool is the step's, and needed only to follow a link.
func (i Item) Page(tool *toolgate.Tool, reply Reply) (page Page, err error) {
	body, err := parseReply(reply.Body)
	if err != nil {
		return page, err
	}
	args, err := parseReply(reply.Args)
	if err != nil {
		return page, err
	}
	headers := []byte{'{'}
	for _, name := range slices.Sorted(maps.Keys(reply.Header)) {
		headers = rawjson.AppendString(rawjson.AppendName(headers, strings.ToLower(name)), strings.Join(reply.Header[name], ", "))
	}
	header := rawjson.Trusted(append(headers, '}'))
	vars, pages := i.vars(), i.step.pages
	vars["body"], vars["headers"], vars["args"], vars["page"] = expr.Verbatim(body), expr.Verbatim(header), expr.Verbatim(args), reply.Number

	items, err := pages.items.evalAs(vars, "a list", rawjson.Array, rawjson.Null, rawjson.Absent)
	if err != nil {
		return page, err
	}
	for item := range items.Items() {
		page.Items = append(page.Items, []byte(item.Raw()))
	}
	changes, err := pages.changes(vars, len(page.Items), follower{tool, reply.URL}, header.Get("link").Text())
	if err != nil || !changes.Exists() {
		return page, err
	}
	switch page.Next = merge(nil, args, changes); {
	case string(page.Next) == string(args.Append(nil)):
		return Page{}, errors.New("pages.next: it asks for the same page again; add pages.while to say when there is more")
	case reply.Number >= i.step.MaxPages:
		return Page{}, fmt.Errorf("pages.max: there is more after page %d; raise max, or narrow the arguments", reply.Number)
	}
	return page, nil
}

// changes returns the arguments that differ for the next page, or nothing after the last.
func (p *paging) changes(vars expr.Vars, items int, f follower, linkHeader string) (none rawjson.Value, err error) {
	more, err := p.while.evalAs(vars, "true or false", rawjson.Bool)
	switch {
	case err != nil || more.Exists() && !more.True():
		return none, err
	case p.link && more.True() && nextLink(linkHeader) == "":
		return none, errors.New("pages.next: the reply has no next link, though pages.while says that there is more")
	case p.link:
		return f.follow(nextLink(linkHeader))
	case items == 0 && p.while == nil && !p.next.mentions("body", "headers"):
		return none, nil // where the API gives a cursor, an empty page may have more after it
	}
	for e := range p.next.expressions() {
		var value rawjson.Value
		if !e.program.Lacks(vars) {
			if value, err = e.eval(vars); err != nil {
				return none, err
			}
		}
		if raw := value.Raw(); raw == "" || raw == "null" || raw == `""` {
			if more.True() {
				return none, e.errorf("%s gave nothing, though pages.while says that there is more", e.shown())
			}
			return none, nil
		}
	}
	next, err := p.next.evalAs(vars, "a mapping of arguments or a URL", rawjson.Object, rawjson.String)
	if err == nil && next.Kind() == rawjson.String {
		return f.follow(next.Text())
	}
	return next, err
}

// merge appends base with changes laid over it, member by member. A null removes one.
func merge(out []byte, base, changes rawjson.Value) []byte {
	if changes.Kind() != rawjson.Object {
		return changes.Or(base).Append(out)
	}
	out = append(out, '{')
	for name, value := range base.Members() {
		if change := changes.Get(name); change.Kind() != rawjson.Null {
			out = merge(rawjson.AppendName(out, name), value, change)
		}
	}
	for name, change := range changes.Members() {
		if !base.Get(name).Exists() && change.Kind() != rawjson.Null {
			out = rawjson.AppendMember(out, name, change)
		}
	}
	return append(out, '}')
}
