// Package adktools gives tools to agents of Google's Agent Development Kit. Put a [Toolset]
// in the agent's configuration, and its [Toolset.Plugin] in the runner's.
package adktools

import (
	"cmp"
	"errors"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/plugin"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/toolutils"
	"google.golang.org/genai"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/adapter/internal/genaiwire"
	"github.com/toolgate/toolgate/dialect"
	"github.com/toolgate/toolgate/gate/guard"
)

// Options configure a [Toolset]. The zero value works.
type Options struct {
	// Name is the toolset's and the plugin's. The default is "toolgate".
	Name string

	// Guard, if set, protects the tools and adds resume_call. A call that it holds pauses the run.
	Guard *guard.Guard

	// GateOthers names the agent's other tools that Guard is to protect too, each as a write.
	GateOthers toolgate.Globs

	// Workflows are tools from workflow.Runner.Tool, and Resumer is from the same runner. With
	// a Guard they belong here and not among the tools, since it judges each of their steps.
	Workflows []*toolgate.Tool
	Resumer   guard.Resumer

	// MaxTools replaces the most tools that there may be, which is Gemini's 512.
	MaxTools int
}

// Toolset is a set of tools as a tool.Toolset. It is safe for concurrent use.
type Toolset struct {
	options Options
	set     *toolgate.Set
	box     *dialect.Toolbox
	tools   []tool.Tool
	plugin  *plugin.Plugin
	tickets *lru.Cache[callKey, ticket]
	streams *lru.Cache[callKey, struct{}] // the turns that are arriving in parts
	close   func() error
}

var _ tool.Toolset = (*Toolset)(nil)

// New defines the tools. It fails if there are none or too many, or if one is flawed.
func New(tools *toolgate.Set, options Options) (_ *Toolset, err error) {
	options.Name = cmp.Or(options.Name, "toolgate")
	switch {
	case len(options.GateOthers) > 0 && options.Guard == nil:
		return nil, errors.New("GateOthers needs a Guard")
	case len(options.Workflows) > 0 && (options.Guard == nil || options.Resumer == nil || tools.Len() == 0):
		return nil, errors.New("workflows need a Guard, a Resumer, and the tools of their steps")
	case len(options.GateOthers) == 0 && tools.Len() == 0:
		return nil, errors.New("there are no tools; check the filters and the accounts")
	case options.Guard != nil && tools.Lookup("resume_call") != nil:
		return nil, errors.New("a Guard protects the tools and adds resume_call, which they already have; give it the plain tools")
	}
	if err := options.GateOthers.Check(); err != nil {
		return nil, err
	}
	if options.Guard != nil && tools.Len() > 0 {
		if tools, err = options.protect(tools); err != nil {
			return nil, err
		}
	}
	s := &Toolset{options: options, set: tools, close: func() error { return nil }}
	if s.box, err = dialect.New(dialect.Gemini, tools, dialect.Options{MaxTools: options.MaxTools}); err != nil {
		return nil, err
	}
	for _, d := range s.box.Definitions() {
		s.tools = append(s.tools, &ownTool{s, d})
	}
	s.tickets, _ = lru.New[callKey, ticket](mostTickets) // only a size below 1 fails
	s.streams, _ = lru.New[callKey, struct{}](mostTickets)
	s.plugin, err = plugin.New(plugin.Config{
		Name: options.Name, CloseFunc: s.Close,
		BeforeRunCallback: s.seeConfirmations, BeforeModelCallback: s.wrapOthers, AfterModelCallback: s.seeTurn,
		BeforeToolCallback: s.catchOthers, AfterToolCallback: s.afterTool, OnToolErrorCallback: s.afterToolError,
	})
	return s, err
}

// Name implements tool.Toolset.
func (s *Toolset) Name() string { return s.options.Name }

// Tools implements tool.Toolset. They are the same for every context, nil included.
func (s *Toolset) Tools(agent.ReadonlyContext) ([]tool.Tool, error) {
	return slices.Clone(s.tools), nil
}

// Plugin returns what belongs first in the runner's PluginConfig. ADK shows only a plugin a
// model's whole turn, so without it no write runs: it could be out of order, or cut short.
func (s *Toolset) Plugin() *plugin.Plugin { return s.plugin }

// Close ends the connections of a toolset that made its own. The guard stays open.
func (s *Toolset) Close() error { return s.close() }

type ownTool struct {
	toolset    *Toolset
	definition dialect.Definition
}

func (t *ownTool) Name() string        { return t.definition.Name }
func (t *ownTool) Description() string { return t.definition.Description }
func (t *ownTool) IsLongRunning() bool { return false }

func (t *ownTool) Declaration() *genai.FunctionDeclaration {
	return genaiwire.Declaration(t.definition)
}

func (t *ownTool) ProcessRequest(_ agent.Context, request *model.LLMRequest) error {
	return toolutils.PackTool(request, t)
}

func (t *ownTool) Run(ctx agent.Context, args any) (map[string]any, error) {
	s := t.toolset
	return s.answer(ctx, s.set, func(place dialect.Place) dialect.Result {
		result := s.box.RunOne(ctx, place, genaiwire.Call(t.Name(), args))
		if result.Held != nil && slices.Contains(s.options.Workflows, s.set.Lookup(t.Name())) {
			result.Held = &toolgate.Held{Status: toolgate.Unfinished, ThreadID: result.Held.ThreadID} // see resumeRun
		}
		return result
	})
}
