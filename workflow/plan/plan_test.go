package plan_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/workflow/plan"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOnboarding(t *testing.T) {
	p := must(plan.Parse("stored", must(plan.Load("testdata/onboard.yaml")).JSON()))
	scope := must(p.NewScope([]byte(`{"since": "2026-01-01"}`)))
	list := must(scope.Items(p.Steps[0]))[0]
	page := must(list.Page(nil, plan.Reply{Number: 1, Args: must(list.Call()).Args, Body: []byte(`{"next": "c2", "data": [
		{"id": 123456789012345678901234, "application_status": {"value": "hired"}, "candidate": {"first_name": "${1}", "last_name": "B"}},
		{"application_status": null}]}`)}))
	if want := `{"filter":{"updated_after":"2026-01-01"},"next":"c2"}`; string(page.Next) != want {
		t.Errorf("next is %s, want %s", page.Next, want)
	}
	must(0, scope.Set("applications", plan.List(page.Items)))
	items := must(scope.Items(p.Steps[1]))
	if call := must(items[0].Call()); call.Once != "123456789012345678901234" || call.Account != "people" || string(call.Args) != `{"first_name":"${1}","last_name":"B"}` {
		t.Errorf("got %+v, %s", call, call.Args)
	}
	if !must(items[1].Call()).Skip {
		t.Error("the second item was not skipped")
	}
	must(0, scope.Set("employees", p.Steps[1].Result([]json.RawMessage{[]byte(`{"n": 1.50}`), nil})))
	if got := string(must(scope.Output())); got != `[{"n":1.50},null]` {
		t.Errorf("the output is %s", got)
	}
}

// first returns the first item of a plan that has this one step.
func first(step, input string) plan.Item {
	p := must(plan.Parse("p.yaml", []byte("inputs: {type: object}\nsteps:\n- {id: s, action: a, "+step+"}")))
	return must(must(p.NewScope([]byte(input))).Items(p.Steps[0]))[0]
}

func expect(t *testing.T, want, got string, err error, about string) {
	t.Helper()
	if cause, fails := strings.CutPrefix(want, "error: "); fails {
		assert.ErrorContains(t, err, cause, about)
	} else if assert.NoError(t, err, about) {
		assert.Equal(t, want, got, about)
	}
}

func TestArguments(t *testing.T) {
	const input = `{"n": 1.50, "text": "${inputs.n}", "none": null, "object": {"z": 1, "a": 2}}`
	for args, want := range map[string]string{
		`{a: "${inputs.n}", b: "n=${inputs.n}", c: 1.10}`:                         `{"a":1.50,"b":"n=1.50","c":1.10}`,
		`{a: "${inputs.text}", b: "<${inputs.text}>"}`:                            `{"a":"${inputs.n}","b":"<${inputs.n}>"}`,
		`{a: "$${HOME} $5 ${'$'}${1}", b: "", c: "${1}${2}"}`:                     `{"a":"${HOME} $5 $1","b":"","c":"12"}`,
		`{a: "${{'}': '${'}['}']}", b: "${\"'}\" + '\\'}'}"}`:                     `{"a":"${","b":"'}'}"}`,
		`{a: "${r'\\' + '''}'}'''}", b: "${1}\n"}`:                                `{"a":"\\}'}","b":1}`,
		`{a: "${inputs.?gone}", b: ["${inputs.?gone}", 1], c: "${inputs.?none}"}`: `{"b":[1],"c":null}`,
		`"${inputs.object}"`:               `{"z":1,"a":2}`,
		`{a: "${inputs.gone}"}`:            `error: args.a: ${inputs.gone}: no such key: gone`,
		`{a: "x${inputs.none}"}`:           `error: gave null, where text`,
		`{a: "x${inputs.object}"}`:         `error: gave object, where text`,
		`{a: ["x${inputs.?gone}"]}`:        `error: args.a[0]: ${inputs.?gone} gave nothing`,
		`"${inputs.text}"`:                 `error: gave string, where a mapping`,
		`{}, once: "${inputs.none}"`:       `error: once: ${inputs.none} gave null`,
		`{}, account: "${''}"`:             `error: account: it is empty`,
		`{}, if: "${inputs.none}"`:         `error: where true or false`,
		`{a: "${inputs.gone}"}, if: false`: ``,
	} {
		call, err := first("args: "+args, input).Call()
		expect(t, want, string(call.Args), err, args)
	}
}

func TestForEachOverNullHasNoItems(t *testing.T) {
	p := must(plan.Parse("p", []byte(`steps: [{id: b, action: a, for_each: "${steps.a}"}, {id: a, action: a, if: false}]`)))
	scope, a, b := must(p.NewScope(nil)), p.Steps[0], p.Steps[1]
	assert.Equal(t, []string{"a"}, b.Needs)
	_, err := scope.Items(b)
	require.ErrorContains(t, err, "step a has no result yet")
	require.NoError(t, scope.Set("a", a.Result([]json.RawMessage{nil})))
	assert.Empty(t, must(scope.Items(b)))
	assert.Equal(t, "[]", string(b.Result(nil)))
	assert.Equal(t, "null", string(must(scope.Output())))
}

func TestInput(t *testing.T) {
	p := must(plan.Parse("p", []byte(`
inputs: {properties: {since: {type: string}, rate: {default: 1.50}, to: {default: {}, properties: {cc: {default: x}}}}, required: [since]}
steps: [{id: a, action: a}]`)))
	for input, want := range map[string]string{
		`{"since": "a"}`: `{"since":"a","rate":1.50,"to":{"cc":"x"}}`,
		`{"since": "a", "rate": null, "to": {"cc": 1}}`: `{"since":"a","rate":null,"to":{"cc":1}}`,
		``:                             `error: since: is required`,
		`{"since": "a", "rat": 1}`:     `error: did you mean "rate"`,
		`{"since": "a", "since": "b"}`: `error: since`,
		`[]`:                           `error: expected a JSON object`,
	} {
		got, err := p.Input([]byte(input))
		expect(t, want, string(got), err, input)
	}
}

func TestJSONIgnoresLayout(t *testing.T) {
	a := must(plan.Parse("a", []byte("\uFEFF# note\r\nsteps:\r\n- action: x\r\n  id: a\r\nkey: k\r\nplanned: {}\r\n")))
	assert.Equal(t, `{"version":1,"key":"k","steps":[{"id":"a","action":"x"}]}`, string(a.JSON()))
	assert.Equal(t, a.JSON(), must(plan.Parse("b", []byte(`{"steps": [{"id": "\u0061", "action": "x"}], "key": "k", "version": 1.0}`))).JSON())
}

func joined(n int) (*plan.Scope, *plan.Step) {
	p := must(plan.Parse("p", []byte(`steps: [{id: a, action: a}, {id: b, action: b, for_each: "${steps.a}", if: "${item.status == 'hired'}",
  once: "${item.id}", args: {id: "${steps.a[index].id}", note: "${item.id} of ${size(steps.a)}"}}]`)))
	records := make([]json.RawMessage, n)
	for i := range records {
		records[i] = fmt.Appendf(nil, `{"id": %d, "status": "hired", "name": "Candidate"}`, i)
	}
	scope := must(p.NewScope(nil))
	must(0, scope.Set("a", plan.List(records)))
	return scope, p.Steps[1]
}

func TestItemsEvaluateConcurrently(t *testing.T) {
	scope, step := joined(200)
	var group sync.WaitGroup
	for i, item := range must(scope.Items(step)) {
		group.Go(func() {
			assert.Equal(t, fmt.Sprintf(`{"id":%d,"note":"%[1]d of 200"}`, i), string(must(item.Call()).Args))
		})
	}
	group.Wait()
}

func BenchmarkItems(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				scope, step := joined(n)
				for _, item := range must(scope.Items(step)) {
					must(item.Call())
				}
			}
		})
	}
}

func BenchmarkFilterAndSort(b *testing.B) {
	p := must(plan.Parse("p.yaml", []byte(`{steps: [{id: a, action: a}], output: "${steps.a.filter(r, r.n >= 0).sortBy(r, -r.n).map(r, r.n).distinct()}"}`)))
	for _, n := range []int{1000, 10_000, 100_000} {
		records := make([]json.RawMessage, n)
		for i := range records {
			records[i] = fmt.Appendf(nil, `{"n": %d}`, i)
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				scope := must(p.NewScope(nil))
				must(0, scope.Set("a", plan.List(records)))
				must(scope.Output())
			}
		})
	}
}

// FuzzParse holds that nothing panics, and that a plan's JSON is the same plan.
func FuzzParse(f *testing.F) {
	for _, name := range []string{"onboard.yaml", "sandbox.yaml", "faulty.yaml"} {
		f.Add(must(os.ReadFile("testdata/" + name)))
	}
	f.Add([]byte(`{"steps": [{"id": "a", "action": "a", "args": {"a": "${{'a': [1.5].sortBy(x, x)}} $${"}}]}`))
	tools := sandboxTools()
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = plan.CheckText("p", text, tools)
		p, err := plan.Parse("p", text)
		if err != nil {
			return
		}
		again, err := plan.Parse("stored", p.JSON())
		require.NoError(t, err)
		require.Equal(t, string(p.JSON()), string(again.JSON()))
		require.Equal(t, p.Describe(tools), again.Describe(tools))
		if scope, err := p.NewScope(nil); err == nil {
			items, _ := scope.Items(p.Steps[0])
			for _, item := range items {
				if call, err := item.Call(); err == nil && !call.Skip {
					require.True(t, json.Valid(call.Args))
				}
			}
		}
	})
}
