package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/words"
)

// Finding is one fault in a plan, or one doubt about it.
type Finding struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Step    string `json:"step,omitempty"`
	Field   string `json:"field,omitempty"` // within the step or the plan, such as args.filter
	Message string `json:"message"`
	Warning bool   `json:"warning,omitempty"` // the plan may run all the same
}

// String is one line that is safe to print on a terminal.
func (f Finding) String() string {
	text := f.File
	if f.Line > 0 {
		text += fmt.Sprint(":", f.Line)
	}
	text += ": "
	if f.Warning {
		text += "warning: "
	}
	if f.Step != "" {
		text += "step " + f.Step + ": "
	}
	if f.Field != "" {
		text += f.Field + ": "
	}
	return words.Visible(text + f.Message)
}

// Findings are in the order of their lines.
type Findings []Finding

// Err returns the findings as an error, unless all are warnings.
func (f Findings) Err() error {
	if slices.ContainsFunc(f, func(finding Finding) bool { return !finding.Warning }) {
		return f
	}
	return nil
}

// Error has one finding on each line.
func (f Findings) Error() string {
	lines := make([]string, len(f))
	for i, finding := range f {
		lines[i] = finding.String()
	}
	return strings.Join(lines, "\n")
}

// place is a part of a plan.
type place struct {
	pointer     jsontext.Pointer
	step, field string
}

func (p place) in(key string) place {
	return place{p.pointer.AppendToken(key), p.step, strings.TrimPrefix(p.field+"."+words.Clip(key, 80), ".")}
}

func (p place) item(index int) place {
	return place{p.pointer.AppendToken(fmt.Sprint(index)), p.step, fmt.Sprintf("%s[%d]", p.field, index)}
}

// report gathers the findings on a plan.
type report struct {
	*Plan
	findings Findings
}

func (r *report) fail(at place, format string, args ...any) {
	r.findings = append(r.findings, Finding{
		File: r.file, Line: r.lines.Of(at.pointer), Step: at.step, Field: at.field, Message: fmt.Sprintf(format, args...),
	})
}

func (r *report) warn(at place, format string, args ...any) {
	r.fail(at, format, args...)
	r.findings[len(r.findings)-1].Warning = true
}

func (r *report) sorted() Findings {
	slices.SortStableFunc(r.findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return slices.Compact(r.findings)
}
