package adktools

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/genai"

	"github.com/toolgate/toolgate/adapter/internal/genaiwire"
	"github.com/toolgate/toolgate/dialect"
)

// ADK starts all of a turn's calls at once, and tells none of the others. So the plugin, which
// sees the turn, leaves a ticket for each.

// mostTickets bounds those of runs that ended between a turn and its calls.
const mostTickets = 1 << 16

// patience is how long a call waits for an earlier one that ADK has neither started nor reported.
const patience = 30 * time.Second

type callKey struct{ app, user, session, call string }

type ticket struct {
	place   dialect.Place
	earlier []dialect.Place
	thread  string // set if the call comes back with a confirmation, having been held
}

func keyOf(ctx agent.Context, call string) callKey {
	return callKey{ctx.AppName(), ctx.UserID(), ctx.SessionID(), call}
}

// issue leaves tickets for the calls that are the toolset's concern. threads is by call id.
func (s *Toolset) issue(key callKey, calls []*genai.FunctionCall, threads map[string]string, doubt error) {
	calls = slices.DeleteFunc(calls, func(call *genai.FunctionCall) bool { return s.set.Lookup(call.Name) == nil && !s.gates(call.Name) })
	turn, places := dialect.NewTurn(len(calls), doubt), make([]dialect.Place, len(calls))
	for i, call := range calls {
		key.call, places[i] = call.ID, turn.Place(i)
		s.tickets.Add(key, ticket{places[i], places[:i], threads[call.ID]})
	}
}

func (s *Toolset) seeTurn(ctx agent.Context, response *model.LLMResponse, _ error) (*model.LLMResponse, error) {
	if response == nil {
		return nil, nil
	}
	stream := keyOf(ctx, ctx.InvocationID()+" "+ctx.Branch()+" "+ctx.AgentName())
	if response.Partial {
		s.streams.Add(stream, struct{}{})
		return nil, nil
	}
	doubt := genaiwire.CutShort(response.FinishReason)
	if s.streams.Remove(stream) && response.FinishReason == "" { // ADK makes calls even of the arguments that have come so far
		doubt = dialect.CutShort("its stream ended with no finish reason")
	}
	calls := callsIn(response.Content)
	tellApart(calls)
	s.issue(keyOf(ctx, ""), calls, nil, doubt)
	return nil, nil
}

// tellApart changes an id that a model gave twice, since tickets and ADK's confirmations go by it.
func tellApart(calls []*genai.FunctionCall) {
	seen := map[string]bool{}
	for i, call := range calls {
		for seen[call.ID] {
			call.ID += "_" + strconv.Itoa(i)
		}
		seen[call.ID] = true
	}
}

func callsIn(content *genai.Content) (calls []*genai.FunctionCall) {
	if content == nil {
		return nil
	}
	for _, part := range content.Parts {
		if part != nil && part.FunctionCall != nil {
			calls = append(calls, part.FunctionCall)
		}
	}
	return calls
}

var errUnseen = errors.New("the program that runs this agent must put the toolset's Plugin first in the runner's PluginConfig before any write can run")

// take returns a call's ticket, and a function to call when the call has ended.
func (s *Toolset) take(ctx agent.Context) (_ ticket, done func()) {
	t, issued := s.tickets.Peek(keyOf(ctx, ctx.FunctionCallID()))
	if !issued {
		t.place = dialect.NewTurn(1, errUnseen).Place(0)
	}
	giveUp := time.AfterFunc(patience, func() {
		for _, place := range t.earlier {
			place.Skip()
		}
	})
	return t, func() {
		giveUp.Stop()
		s.release(ctx)
	}
}

// release lets later calls pass one that has ended, or that a callback answered in its stead.
func (s *Toolset) release(ctx agent.Context) {
	key := keyOf(ctx, ctx.FunctionCallID())
	if t, issued := s.tickets.Peek(key); issued {
		t.place.Skip()
		s.tickets.Remove(key)
	}
}

func (s *Toolset) afterTool(ctx agent.Context, _ tool.Tool, _, _ map[string]any, _ error) (map[string]any, error) {
	s.release(ctx)
	return nil, nil
}

func (s *Toolset) afterToolError(ctx agent.Context, t tool.Tool, args map[string]any, err error) (map[string]any, error) {
	return s.afterTool(ctx, t, args, nil, err)
}
