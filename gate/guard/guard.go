// Package guard puts a gate in the call path. A guarded call runs only if the gate
// lets it; one that must wait for a person is stored whole, and can be sent later
// by any process that shares the store.
package guard

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/caller"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/store"
)

// Options configure a Guard. Store, Gate and Agent are required.
type Options struct {
	// Store is a SQLite file or a postgres:// URL. It may be the gate's own.
	Store string

	Gate *gate.Client

	// Agent names whose calls these are. Guards of one name on one store are one caller.
	Agent string

	// Ask reports whether the gate must be asked about a call. By default it is asked
	// about everything but reads. A write that it is not asked about is still not repeated.
	Ask func(*toolgate.Call) bool

	// Insist takes the place of Ask for a step of a run, if the guard that started the run
	// would not have asked about the step's tool. The default is Ask, so that nothing in
	// the store can let a call skip the gate.
	Insist func(*toolgate.Call) bool

	// Wait is how long a call waits for a person before it returns a *toolgate.Held.
	// The default is not at all.
	Wait time.Duration

	// HowToReview tells a model how a person can answer a thread.
	HowToReview func(thread string) string

	// Identity tells apart calls that look alike but would be sent with different
	// credentials. A stored call is resumed only where it gives the same text, and a
	// plan's once key is honoured only where it gives the same text or none.
	Identity func(*toolgate.Tool, *toolgate.Call) string

	// Retention is how long an answer is kept, with its secrets masked. The default is 24 hours.
	Retention time.Duration

	Logger *slog.Logger // the default is slog.Default()
}

// Guard is one agent's way through a gate. It is safe for concurrent use.
type Guard struct {
	options  Options
	unlisted atomic.Bool // the gate cannot list its unspent approvals
	*keeper
	door
}

// keeper is what the guards of one process share.
type keeper struct {
	db      *store.DB
	life    context.Context // ends when closing begins
	end     context.CancelFunc
	running sync.RWMutex // read-locked by each call
	signals sync.Map     // by call id, a channel that is closed when this process lets go of it
	chores  sync.WaitGroup
	rota    rota

	clientPatience time.Duration
}

// Open opens the store. ctx bounds only the opening.
func Open(ctx context.Context, options Options) (*Guard, error) {
	if options.Gate == nil || options.Agent == "" {
		return nil, errors.New("a guard needs a gate and an agent's name")
	}
	db, err := store.Open(ctx, options.Store)
	if err != nil {
		return nil, err
	}
	k := &keeper{db: db, clientPatience: caller.Patience}
	k.life, k.end = context.WithCancel(context.WithoutCancel(ctx))
	g := (&Guard{keeper: k}).For(options)
	k.chores.Go(g.forgetOld)
	return g, nil
}

// For returns a guard with other options, as for another agent, on this one's
// store. Closing either closes both.
func (g *Guard) For(options Options) *Guard {
	options.Retention = cmp.Or(options.Retention, 24*time.Hour)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.Ask == nil {
		options.Ask = func(call *toolgate.Call) bool { return call.Effect != toolgate.Read }
	}
	if options.Insist == nil {
		options.Insist = options.Ask
	}
	other := &Guard{options: options, keeper: g.keeper}
	other.door = ledger.DoorTo(steps{other})
	return other
}

// Options returns the guard's options, with their defaults filled in.
func (g *Guard) Options() Options { return g.options }

// Ping reports whether the store can be read.
func (g *Guard) Ping(ctx context.Context) error { return g.db.Ping(ctx) }

// Close ends all waiting, lets the calls in flight finish, and closes the store.
func (g *Guard) Close() error {
	g.end()
	g.chores.Wait()
	g.running.Lock()
	defer g.running.Unlock()
	return g.db.Close()
}

// enter reports whether the guard is still open, in which case leave must follow.
func (k *keeper) enter() bool {
	if !k.running.TryRLock() {
		return false
	}
	if k.life.Err() != nil {
		k.running.RUnlock()
		return false
	}
	return true
}

func (k *keeper) leave() { k.running.RUnlock() }

var errClosed = errors.New("the guard is closing; try again")

// Protect returns the tools with the guard around each.
func (g *Guard) Protect(tools *toolgate.Set) *toolgate.Set { return tools.With(g.Middleware) }

// permitted marks, in a context, the one call that the gate has let through.
type permitted struct{ *keeper }

func (g *Guard) permit(ctx context.Context, call *toolgate.Call, thread string) context.Context {
	return context.WithValue(caller.WithThread(caller.WithAgent(ctx, g.options.Agent), thread), permitted{g.keeper}, call)
}

// Middleware is the guard as a toolgate.Middleware.
func (g *Guard) Middleware(next toolgate.Handler) toolgate.Handler {
	return func(ctx context.Context, call *toolgate.Call) (*toolgate.Result, error) {
		if ctx.Value(permitted{g.keeper}) == call {
			return next(ctx, call)
		}
		asked := g.options.Ask(call)
		if !asked && call.Effect == toolgate.Read {
			return next(ctx, call)
		}
		if ctx.Err() != nil { // from here on, a write goes ahead without its caller
			return nil, notSent(call, context.Cause(ctx))
		}
		if !g.enter() {
			return nil, notSent(call, errClosed)
		}
		defer g.leave()
		fresh, err := g.newRecord(ctx, toolgate.ToolOf(ctx), call, asked)
		if err != nil {
			return nil, notSent(call, err)
		}
		r, err := g.begin(ctx, fresh)
		if err != nil {
			return nil, notSent(call, err)
		}
		if r == fresh {
			return g.see(ctx, r, next, g.options.Wait)
		}
		return g.repeat(ctx, r, next)
	}
}

// repeat answers a call with its twin's answer. If the twin never got as far as a
// thread or the API, as when the gate was down, this call is in effect the first.
func (g *Guard) repeat(ctx context.Context, twin *ledger.Record, send toolgate.Handler) (*toolgate.Result, error) {
	first := false
	result, err := g.see(ctx, twin, func(ctx context.Context, call *toolgate.Call) (*toolgate.Result, error) {
		first = twin.Thread == ""
		return send(ctx, call)
	}, g.options.Wait)
	if first || errors.Is(err, ErrGateUnavailable) {
		return result, err
	}
	return markRepeat(result, err)
}

func notSent(call *toolgate.Call, cause error) *toolgate.Error {
	return &toolgate.Error{Tool: call.Tool, Outcome: toolgate.NotSent, Err: cause}
}

func markRepeat(result *toolgate.Result, err error) (*toolgate.Result, error) {
	if failure, ok := errors.AsType[*toolgate.Error](err); ok {
		failure.Repeat = true
	} else if result != nil {
		result.Repeat = true
	}
	return result, err
}

type taskKey struct{}

// WithTask groups the calls made with the returned context under one task, whose
// timeline a reviewer sees. Without it, each call is a task of its own.
func WithTask(ctx context.Context, task string) context.Context {
	return context.WithValue(ctx, taskKey{}, task)
}
