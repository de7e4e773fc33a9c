package inbox

import (
	"net/http"
	"slices"

	"github.com/toolgate/toolgate/gate"
)

var waitLabels = [len(gate.WaitClasses) + 1]string{"Up to 1 min", "1 to 10 min", "10 min to 1 h", "1 to 8 h", "8 to 24 h", "Over 24 h"}

// overviewPage has lengths as percentages, which SVG attributes take and the content policy allows.
type overviewPage struct {
	Total      gate.Day
	MedianWait string
	Days       []column
	Waits      []bar
}

type column struct {
	gate.Day
	Sum    int
	Top    float64
	Blocks []block
}

type block struct {
	Tone      tone
	Y, Height float64
}

type bar struct {
	Label string
	Count int
	Width float64
}

func showOverview(v *visit) error {
	counts, err := v.reviewer.Browse(v.r.Context(), gate.Browse{})
	if err != nil {
		return err
	}
	overview, err := v.reviewer.Overview(v.r.Context())
	if err != nil {
		return err
	}
	var page overviewPage
	page.chartDays(overview.Days)
	page.chartWaits(overview.Waits[:])
	return v.render(http.StatusOK, "overview", frame{Title: "Overview", Section: "overview", Page: counts, Body: page})
}

func (p *overviewPage) chartDays(days []gate.Day) {
	const tallest = 90 // leaves room for the figure above
	most := 1
	for _, day := range days {
		most = max(most, day.Approved+day.Rejected+day.Expired)
	}
	for _, day := range days {
		c := column{Day: day, Top: 100}
		stack := func(t tone, n int, total *int) {
			height := tallest * float64(n) / float64(most)
			c.Sum, c.Top, *total = c.Sum+n, c.Top-height, *total+n
			c.Blocks = append(c.Blocks, block{t, c.Top, height})
		}
		stack(good, day.Approved, &p.Total.Approved)
		stack(bad, day.Rejected, &p.Total.Rejected)
		stack(quiet, day.Expired, &p.Total.Expired)
		p.Days = append(p.Days, c)
	}
}

func (p *overviewPage) chartWaits(waits []int) {
	most, total, seen := max(slices.Max(waits), 1), 0, 0
	for _, n := range waits {
		total += n
	}
	for i, n := range waits {
		if seen += n; n > 0 && p.MedianWait == "" && 2*seen >= total {
			p.MedianWait = waitLabels[i]
		}
		p.Waits = append(p.Waits, bar{waitLabels[i], n, 100 * float64(n) / float64(most)})
	}
}
