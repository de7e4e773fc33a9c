package dialect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/caller"
)

// Options configure a [Toolbox]. The zero value works.
type Options struct {
	// Strict turns on OpenAI's strict mode for each tool that can be stated in it. The
	// others, such as those that take a free-form object, stay as they are, and are logged.
	Strict bool

	// MaxTools replaces the most tools that a request may have: 128, or 512 for Gemini.
	MaxTools int

	Logger *slog.Logger // the default is slog.Default()
}

// ErrTooManyTools marks a set that is larger than a model API takes.
var ErrTooManyTools = errors.New("too many tools")

// Toolbox is a set of tools, defined in one format. It is safe for concurrent use.
type Toolbox struct {
	tools       *toolgate.Set
	rules       rules
	definitions []Definition
	byName      map[string]*defined
}

// New defines the tools. It fails if there are too many, or if one is flawed.
func New(format Format, tools *toolgate.Set, options Options) (*Toolbox, error) {
	r, err := format.rules(options)
	if err != nil {
		return nil, err
	}
	if count, most := tools.Len(), cmp.Or(options.MaxTools, r.maxTools); count > most {
		return nil, fmt.Errorf("%w: there are %d, and a request in the format %s takes %d; filter them, "+
			"or use search-and-execute mode (search.Tools), in which a model finds the ones that it needs", ErrTooManyTools, count, format, most)
	}
	b := &Toolbox{tools: tools, rules: r, byName: map[string]*defined{}}
	for tool := range tools.All() {
		d, err := r.define(tool, options)
		if err != nil {
			return nil, fmt.Errorf("%w; to go on without this tool, filter with !%s", err, tool.Name())
		}
		b.definitions, b.byName[d.Name] = append(b.definitions, d.Definition), d
	}
	return b, nil
}

// Definitions returns the tools' definitions, in order. They are shared, and must not be changed.
func (b *Toolbox) Definitions() []Definition { return b.definitions }

// Call is one call that a model made.
type Call struct {
	Name      string
	Arguments json.RawMessage // as the model wrote them, valid or not

	// Fault, if set, is why the call must not run. The model is told it.
	Fault error
}

// Run answers the calls of one turn, with one result for each, in order. See [Turn] for
// how they are run, and [NewTurn] for doubt.
func (b *Toolbox) Run(ctx context.Context, calls []Call, doubt error) []Result {
	turn, results := NewTurn(len(calls), doubt), make([]Result, len(calls))
	var running sync.WaitGroup
	for i, call := range calls {
		running.Go(func() { results[i] = b.RunOne(ctx, turn.Place(i), call) })
	}
	running.Wait()
	return results
}

// RunOne answers one call when its place in a turn comes. It is for frameworks that
// start each call themselves.
func (b *Toolbox) RunOne(ctx context.Context, place Place, call Call) Result {
	d := b.byName[call.Name]
	if d == nil {
		place.Skip()
		_, err := b.tools.Tool(call.Name)
		return b.Present(ctx, nil, err)
	}
	result, err := place.Do(caller.WithSpelling(ctx, b.respell), d.tool, func() (*toolgate.Call, error) {
		if call.Fault != nil {
			return nil, notSent(call.Name, call.Fault)
		}
		shown, own := d.restore(call.Arguments)
		prepared, err := d.tool.Prepare(ctx, own)
		return prepared, d.reword(err, shown)
	})
	return b.Present(ctx, result, err)
}

func (b *Toolbox) respell(tool string, arguments json.RawMessage) json.RawMessage {
	if d := b.byName[tool]; d != nil {
		_, arguments = d.restore(arguments)
	}
	return arguments
}
