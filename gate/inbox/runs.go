package inbox

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/workflow/runs"
)

// Runs is how the inbox reads runs. A *workflow.Runner is one. Its methods are called concurrently.
type Runs interface {
	List(ctx context.Context, filter runs.Filter) ([]*runs.Run, error)
	Get(ctx context.Context, id string) (*runs.Run, error)
	Items(ctx context.Context, id string, limit int) ([]runs.Item, error)
	OfThread(ctx context.Context, thread string) (id string, err error)
}

const (
	runsShown  = 50
	itemsShown = 200
)

func runPath(id string) string { return home + "runs/" + url.PathEscape(id) }

func toneOf(status runs.Status) tone {
	switch status {
	case runs.Succeeded:
		return good
	case runs.Failed:
		return bad
	case runs.Unknown, runs.Delayed:
		return caution
	case runs.Running, runs.Ready, runs.Waiting, runs.Held:
		return open
	default:
		return quiet
	}
}

// reviews reports whether the visitor may see a step's calls.
func (v *visit) reviews(run *runs.Run) func(runs.Step) bool {
	return func(step runs.Step) bool { return v.server.Reviews(v.name, run.Agent, step.Action) }
}

func (v *visit) mayOpen(run *runs.Run) bool { return slices.ContainsFunc(run.Steps, v.reviews(run)) }

func (v *visit) renderRuns(name, title string, body any) error {
	counts, err := v.reviewer.Browse(v.r.Context(), gate.Browse{})
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, name, frame{Title: title, Section: "runs", Page: counts, Body: body})
}

type runList struct {
	Runs          []*runs.Run
	Newest, Older string
}

func showRuns(v *visit) error {
	if v.runs == nil {
		return errNoPage
	}
	filter := runs.Filter{After: v.r.Form.Get("after"), Limit: runsShown + 1, Keep: v.mayOpen}
	found, err := v.runs.List(v.r.Context(), filter)
	if errors.Is(err, runs.ErrNoSuchRun) {
		return errNoPage
	} else if err != nil {
		return err
	}
	page := runList{Runs: found[:min(len(found), runsShown)]}
	if filter.After != "" {
		page.Newest = home + "runs"
	}
	if len(found) > runsShown {
		page.Older = home + "runs?after=" + url.QueryEscape(found[runsShown-1].ID)
	}
	return v.renderRuns("runs", "Runs", page)
}

type runPage struct {
	*runs.Run
	Stages []stage
	Output *value
	Cut    bool // it has more items than are shown
}

// stage is a step, with as much of it as the visitor may see.
type stage struct {
	runs.Step
	Hidden bool
	Calls  []runs.Item
}

func showRun(v *visit) error {
	if v.runs == nil {
		return errNoPage
	}
	run, err := v.runs.Get(v.r.Context(), v.r.PathValue("run"))
	if errors.Is(err, runs.ErrNoSuchRun) || err == nil && !v.mayOpen(run) {
		return errNoPage
	} else if err != nil {
		return err
	}
	items, err := v.runs.Items(v.r.Context(), run.ID, itemsShown)
	if err != nil {
		return err
	}
	page, whole := runPage{Run: run, Cut: len(items) == itemsShown}, true
	for _, step := range run.Steps {
		s := stage{Step: step, Hidden: !v.reviews(run)(step)}
		for _, item := range items {
			ordinary := item.Status == runs.Succeeded && item.Thread == "" && !item.Repeat
			if item.Step == step.ID && !s.Hidden && !ordinary {
				s.Calls = append(s.Calls, item)
			}
		}
		if s.Hidden || len(s.Calls) > 0 { // its items say why
			s.Error = ""
		}
		page.Stages, whole = append(page.Stages, s), whole && !s.Hidden
	}
	if whole && run.Output != nil {
		page.Output = newValue(indented(rawjson.Trusted(run.Output)))
	}
	if !whole || slices.ContainsFunc(run.Steps, func(step runs.Step) bool { return step.Error == run.Error }) {
		run.Error = ""
	}
	return v.renderRuns("run", "Run "+run.ID, page)
}
