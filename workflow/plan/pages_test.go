package plan_test

import (
	"cmp"
	"net/http"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/openapi"
	"github.com/toolgate/toolgate/workflow/plan"
)

const issues = `
openapi: 3.1.0
servers: [{url: "https://api.example.com/v1"}]
paths:
  /repos/{repo}/issues:
    get:
      operationId: list
      parameters:
        - {name: repo, in: path, required: true, schema: {type: string}}
        - {name: page, in: query, schema: {type: integer}}
        - {name: after, in: query, schema: {type: string}}
        - {name: label, in: query, schema: {type: array, items: {type: string}}}
        - {name: by, in: query, style: deepObject, schema: {type: object, properties: {a: {type: string}, from: {type: integer}}}}
`

func TestPages(t *testing.T) {
	tool := must(openapi.Parse([]byte(issues), toolgate.Settings{})).Lookup("list")
	const cursor, link = `next: {after: "${body.meta.next}"}`, `next: link`
	for _, c := range []struct{ pages, args, body, link, want string }{
		{pages: cursor, body: `{"data": [], "meta": {"next": "b"}}`, want: `{"repo":"r","after":"b"}`},
		{pages: cursor, body: `{"data": [1], "meta": {"next": null}}`},
		{pages: cursor, body: `{"data": [1], "meta": {"next": ""}}`},
		{pages: cursor, body: `{"data": [1], "meta": null}`},
		{pages: cursor, body: `{"data": null}`},
		{pages: cursor, body: `{"data": [1], "meta": "b"}`, want: `error: pages.next.after`},
		{pages: cursor, body: `{"error": "busy"}`, want: `error: no such key: data`},
		{pages: cursor, body: `{"data": {}}`, want: `error: where a list is needed`},
		{pages: cursor + `, max: 1`, body: `{"data": [1]}`},
		{pages: cursor + `, max: 1`, body: `{"data": [1], "meta": {"next": "b"}}`, want: `error: there is more after page 1`},
		{pages: cursor, args: `{"repo":"r","after":"b"}`, body: `{"data": [1], "meta": {"next": "b"}}`, want: `error: same page again`},
		{pages: cursor + `, while: "${body.more}"`, body: `{"data": [1], "more": true}`, want: `error: says that there is more`},
		{pages: `next: {after: "${body.data.last().id}"}, while: "${body.more}"`, body: `{"data": [{"id": "a"}], "more": true}`, want: `{"repo":"r","after":"a"}`},
		{pages: `next: {after: "${body.data.last().id}"}, while: "${body.more}"`, body: `{"data": [{"id": "a"}], "more": false}`},
		{pages: `next: {after: "${body.data.last().id}"}`, body: `{"data": []}`},
		{pages: `next: {page: "${page + 1}"}`, want: `{"repo":"r","page":2}`},
		{pages: `next: {page: "${page + 1}"}`, body: `{"data": []}`},
		{pages: `next: {by: {from: "${args.by.from + 5}"}}`, args: `{"repo":"r","by":{"a":"x","from":5}}`, want: `{"repo":"r","by":{"a":"x","from":10}}`},
		{pages: `next: {after: "${headers['link']}"}`, link: `b`, want: `{"repo":"r","after":"b"}`},
		{pages: `next: {after: "${headers['link']}"}`},
		{pages: `next: "${body.url}"`, body: `{"data": [1], "url": "?page=2"}`, want: `{"repo":"r","page":2}`},

		{pages: link},
		{pages: link, link: `<?page=1>; rel="prev"; title="a, <b>; rel=next"`},
		{pages: link, link: `<?page=9>; rel=last, <https://api.example.com:443/v1/repos/r/issues?page=2&after=007>; REL="x Next"`, want: `{"repo":"r","after":"007","page":2}`},
		{pages: link, link: `</v1/repositories/7/issues?page=2>; rel=next`, want: `{"repo":"r","page":2}`},
		{pages: link, args: `{"repo":"r","page":1,"by":{"a":"x"}}`, link: `<?by[a]=x&by[from]=3&label=b>; rel=next`, want: `{"repo":"r","by":{"a":"x","from":3},"label":["b"]}`},
		{pages: link, link: `<https://other.example.com/v1/repos/r/issues?page=2>; rel=next`, want: `error: another origin`},
		{pages: link, link: `<http://api.example.com/v1/repos/r/issues?page=2>; rel=next`, want: `error: another origin`},
		{pages: link, link: `</v1/repos/other/issues?page=2>; rel=next`, want: `error: another path`},
		{pages: link, link: `</v1/users?page=2>; rel=next`, want: `error: another path`},
		{pages: link, link: `<?token=2>; rel=next`, want: `error: "token", which is no argument of list`},
	} {
		args := []byte(cmp.Or(c.args, `{"repo":"r"}`))
		reply := plan.Reply{Number: 1, Args: args, URL: must(tool.Prepare(t.Context(), args)).URL, Body: []byte(cmp.Or(c.body, `{"data": [1]}`))}
		if c.link != "" {
			reply.Header = http.Header{"Link": {c.link}}
		}
		page, err := first(`pages: {items: "${body.data}", `+c.pages+`}`, "").Page(tool, reply)
		expect(t, c.want, string(page.Next), err, c.pages+" "+c.body+" "+c.link)
	}
}
