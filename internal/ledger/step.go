package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/toolgate/toolgate"
)

// Steps is a guard, as a run uses it.
type Steps interface {
	// Send takes a step as far as it can go without waiting for a person, and may be
	// repeated after any crash: the first call given for the step is the one that is sent.
	// An error that is no [*Waiting], [ErrNotOwner] or [ErrTryLater] is a definite failure.
	Send(ctx context.Context, tool *toolgate.Tool, call *toolgate.Call, step Step) (*toolgate.Result, error)

	// Claimed answers as Send would if the step's once has been claimed, and otherwise returns
	// neither a result nor an error. It changes nothing.
	Claimed(ctx context.Context, tool *toolgate.Tool, call *toolgate.Call, step Step) (*toolgate.Result, error)

	// Changed reports whether a step that was left waiting would now get further.
	// own says that the call is the step's own.
	Changed(ctx context.Context, w Waiting, own bool) (bool, error)

	// Approvals yields the threads whose approvals are unspent, if the gate can list them.
	Approvals(ctx context.Context) iter.Seq[string]
}

// Door is embedded in a guard. It gives runs the guard's Steps, and adds nothing to its public methods.
type Door struct{ steps Steps }

// DoorTo returns the door to steps.
func DoorTo(steps Steps) Door { return Door{steps} }

func (d Door) open() Steps { return d.steps }

// StepsOf returns those of a guard.
func StepsOf(guard interface{ open() Steps }) Steps { return guard.open() }

// Step places a call in a run. Such a call is known by its key and not by its arguments,
// its record lasts as long as the run, and nobody but the run's owner can send it.
type Step struct {
	Run, Owner string
	Key        string // unique in the store
	Once       string // see the plan's once
	Unasked    bool   // see the guard's Options.Insist

	Workflow, Label string // for a reviewer

	// Keep turns a successful reply into the body that is stored and returned.
	Keep func(sent *toolgate.Call, reply *toolgate.Result) json.RawMessage
}

var (
	// ErrNotOwner is the cause of a step that stopped because its run has ended or changed hands.
	ErrNotOwner = errors.New("the run has ended, or another process has taken it over")

	// ErrTryLater is the cause of a step that met a passing fault, and is safe to send again.
	ErrTryLater = errors.New("it can be tried again")
)

// Waiting is a step that cannot go on until a person, or another run, has done something.
type Waiting struct {
	Key, Run string // of the call that it waits on, which is another's if they share a once
	Thread   string // if that call is held
	Unknown  bool   // nobody knows whether that call took effect
	Cause    string
}

func (w *Waiting) Error() string { return w.Cause }
