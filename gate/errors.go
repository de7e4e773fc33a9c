package gate

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Causes that callers can test for with errors.Is. After any error, a call must not run.
var (
	ErrNotSupported = errors.New("not supported by this gate")
	ErrTooLarge     = errors.New("the call is larger than the 1 MiB that a gate can review")
	ErrMismatch     = errors.New("the gate holds another call than this one")
	ErrAlreadyUsed  = errors.New("permission for this call was already given out")
)

// Error is a refusal by the gate's API, as opposed to a decision against a call.
type Error struct {
	Status  int    `json:"-"` // the HTTP status
	Code    string `json:"code"`
	Message string `json:"error"`
}

func (e *Error) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the gate answered %d %s: %s", e.Status, http.StatusText(e.Status), e.Message), ": ")
}

// NoSuchThread is the Code of the 404 for a thread, as opposed to that for a path.
const NoSuchThread = "no_such_thread"

// optional marks the error that says a gate lacks the path.
func optional(what string, err error) error {
	if e, ok := errors.AsType[*Error](err); ok && e.Code != NoSuchThread &&
		(e.Status == http.StatusNotFound || e.Status == http.StatusMethodNotAllowed) {
		return fmt.Errorf("%s is %w: %w", what, ErrNotSupported, err)
	}
	return err
}

// WaitError is a wait that ended before the answer came. The thread stays open.
type WaitError struct {
	ThreadID string
	Err      error
}

func (e *WaitError) Error() string {
	return fmt.Sprintf("stopped waiting for thread %s, which stays open: %v", e.ThreadID, e.Err)
}

func (e *WaitError) Unwrap() error { return e.Err }
