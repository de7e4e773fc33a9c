package plan_test

import (
	"encoding/json"
	"testing"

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
