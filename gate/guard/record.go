package guard

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/store"
)

const (
	recordVersion = 1
	never         = math.MaxInt64

	// longestFlight keeps a short Options.Retention from forgetting a call that has not ended.
	longestFlight = 24 * time.Hour
)

// record is a call on its way through the gate, as it is stored.
type record struct {
	Version int    `json:"version"` // of this format
	ID      string `json:"id"`
	Task    string `json:"task"`
	Unasked bool   `json:"unasked,omitempty"` // the gate has no say in it

	version

	// Revised is a revision that the gate may or may not have taken.
	Revised *version `json:"revised,omitempty"`

	Thread string `json:"thread,omitempty"`

	// Leaving is stored before the call is sent. If no answer follows, nobody knows what happened.
	Leaving bool    `json:"leaving,omitempty"`
	Answer  *answer `json:"answer,omitempty"`

	// For a step of a run: when it first left, how often it has, and the owner of the
	// run while that one is at work on it, or has begun to send it and stored no answer.
	Since int64  `json:"since,omitempty"`
	Sends int    `json:"sends,omitempty"`
	Busy  string `json:"busy,omitempty"`

	// Fingerprint stands for the arguments once the call has ended.
	Fingerprint []byte `json:"fingerprint,omitempty"`

	stored bool
	holder string // set while this copy has the lease
}

// end drops the arguments, which may hold files and secrets, and are needed no more.
func (r *record) end(a *answer) {
	r.Answer, r.Revised, r.Call = a, nil, &toolgate.Call{
		Tool: r.Call.Tool, Account: r.Call.Account, BaseURL: r.Call.BaseURL, Effect: r.Call.Effect,
		Select: r.Call.Select, SelectArgument: r.Call.SelectArgument,
	}
}

// answer is how a call ended. Its reply is masked, since it outlives the caller's need of any secret.
type answer struct {
	Outcome toolgate.Outcome `json:"outcome"`
	Cause   string           `json:"cause,omitempty"`
	Refused bool             `json:"refused,omitempty"`
	Reply   *reply           `json:"reply,omitempty"`
}

type reply struct {
	Status      int                   `json:"status"`
	ContentType string                `json:"content_type"`
	Body        json.RawMessage       `json:"body,omitempty"`
	Bytes       []byte                `json:"bytes,omitempty"`
	Attachments []toolgate.Attachment `json:"attachments,omitempty"`
	Structured  bool                  `json:"structured,omitempty"`
	IsError     bool                  `json:"is_error,omitempty"`
}

func answerOf(result *toolgate.Result, err error) *answer {
	a := &answer{Outcome: toolgate.OutcomeOf(err), Refused: errors.Is(err, ErrRefused)}
	if failure, ok := errors.AsType[*toolgate.Error](err); ok {
		a.Cause, result = fmt.Sprint(failure.Err), failure.Reply
	} else if err != nil {
		a.Cause = err.Error()
	}
	if result != nil {
		m := result.Masked()
		a.Reply = &reply{m.Status, m.ContentType, m.Body, m.Bytes, m.Attachments, m.Structured, m.IsError}
	}
	return a
}

func (a *answer) give(tool string) (result *toolgate.Result, err error) {
	if r := a.Reply; r != nil {
		result = &toolgate.Result{Status: r.Status, ContentType: r.ContentType, Body: r.Body, Bytes: r.Bytes, Attachments: r.Attachments, Structured: r.Structured, IsError: r.IsError}
	}
	if a.Outcome == toolgate.Succeeded {
		return result, nil
	}
	cause := errors.New(a.Cause)
	if a.Refused {
		cause = refusal(a.Cause)
	}
	return nil, &toolgate.Error{Tool: tool, Outcome: a.Outcome, Reply: result, Err: cause}
}

// refusal is the gate's reason, in words for a model.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return ErrRefused }

func (g *Guard) newRecord(ctx context.Context, tool *toolgate.Tool, call *toolgate.Call, asked bool) (*record, error) {
	if tool == nil {
		return nil, errors.New("the guard must be added to a tool or a set, with Protect or With")
	}
	r := g.recordOf(tool, call, asked)
	task, _ := ctx.Value(taskKey{}).(string)
	r.Task = cmp.Or(task, r.ID)
	return &r, nil
}

func (g *Guard) recordOf(tool *toolgate.Tool, call *toolgate.Call, asked bool) record {
	return record{Version: recordVersion, ID: "call-" + rand.Text(), Unasked: !asked, version: g.versionOf(tool, call, asked)}
}

func (g *Guard) identityOf(tool *toolgate.Tool, call *toolgate.Call) string {
	if g.options.Identity == nil {
		return ""
	}
	return g.options.Identity(tool, call)
}

// fingerprint is the same for calls that ask the same, however their arguments are ordered.
// It ignores transformers, since one that adds a time or an id would make a retry look new.
func (g *Guard) fingerprint(r *record) []byte {
	if r.Fingerprint != nil {
		return r.Fingerprint
	}
	args, _ := jsontext.AppendFormat(nil, []byte(r.Call.OriginalArgs), jsontext.ReorderRawObjects(true)) // they have been validated
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q %q %q ", g.options.Agent, r.Identity, r.Call.Tool, r.Call.Account, r.Call.BaseURL)
	hash.Write(args)
	fmt.Fprint(hash, r.Call.Files) // a file that has changed under one path is another call
	return hash.Sum(nil)
}

// load returns the agent's record that a condition on $2 and on selects, or nil.
func (g *Guard) load(reader store.Reader, condition string, args ...any) (*record, error) {
	var state []byte
	found, err := reader.Get(`SELECT state FROM calls WHERE agent = $1 AND `+condition, append(store.Args{g.options.Agent}, args...), &state)
	if !found {
		return nil, err
	}
	r := &record{}
	if err := r.decode(state); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *record) decode(state []byte) error {
	if err := json.Unmarshal(state, r); err != nil {
		return fmt.Errorf("a stored call cannot be read: %w", err)
	}
	if r.Version != recordVersion || r.Call == nil {
		return fmt.Errorf("a stored call has format version %d, and this toolgate reads version %d", r.Version, recordVersion)
	}
	r.stored = true
	return nil
}

// begin returns the record of an identical call whose answer is still owed. If there
// is none, it stores fresh, with its lease, and returns that.
func (g *Guard) begin(ctx context.Context, fresh *record) (twin *record, err error) {
	findTwin := func(reader store.Reader) (*record, error) {
		return g.load(reader, `fingerprint = $2 AND repeats_until > $3`, g.fingerprint(fresh), time.Now().UnixMilli())
	}
	fresh.holder = rand.Text()
	if fresh.Call.Effect == toolgate.Read { // it is stored only if it comes to be held
		twin, err = findTwin(g.db.Read(ctx))
		return cmp.Or(twin, fresh), err
	}
	state, err := rawjson.Marshal(fresh)
	if err != nil {
		return nil, err
	}
	err = g.db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) (err error) {
		if twin, err = findTwin(tx.Reader); twin == nil && err == nil {
			g.write(tx, fresh, state)
		}
		return err
	})
	fresh.stored = true
	return cmp.Or(twin, fresh), err
}

var errLeaseLost = errors.New("another process has taken the call over")

// save stores a record whose lease this copy holds.
func (g *Guard) save(ctx context.Context, r *record) error {
	if !r.stored && r.Thread == "" {
		return nil
	}
	state, err := rawjson.Marshal(r)
	if err != nil {
		return err
	}
	err = g.db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		holder := r.holder
		if _, err := tx.Get(`SELECT holder FROM calls WHERE id = $1`, store.Args{r.ID}, &holder); err != nil {
			return err
		}
		// Only the sender knows a sent call's answer, so that is kept even if it comes late.
		if holder != r.holder && (r.Answer == nil || !r.Leaving) {
			return errLeaseLost
		}
		g.write(tx, r, state)
		return nil
	})
	r.stored = r.stored || err == nil
	return err
}

func (g *Guard) write(tx *store.Tx, r *record, state []byte) {
	now := time.Now()
	held := r.Thread != "" && r.Answer == nil
	expiry, lease := now.Add(g.options.Retention).UnixMilli(), now.Add(leaseTime).UnixMilli()
	switch {
	case r.Answer != nil:
		lease = 0
	case held:
		expiry = never // it ends when its thread does
	default:
		expiry = max(expiry, now.Add(longestFlight).UnixMilli())
	}
	tx.Exec(`INSERT INTO calls VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $6, $9) ON CONFLICT (id) DO UPDATE SET
		fingerprint = $3, thread = $4, held = $5, repeats_until = $6, leased_until = $7, holder = $8, expires_at = $6, state = $9`,
		r.ID, g.options.Agent, g.fingerprint(r), store.Text(r.Thread), store.Flag(held), expiry, lease, r.holder, state)
}

// reported notes that the caller has been given its answer. Once the doubt that it
// arrived has passed, an identical call is a new one.
func (g *Guard) reported(ctx context.Context, r *record, doubt time.Duration) {
	var until int64
	if doubt > 0 {
		until = time.Now().Add(doubt).UnixMilli()
	}
	if r.stored {
		g.exec(ctx, `UPDATE calls SET repeats_until = $2 WHERE id = $1 AND repeats_until > $2`, r.ID, until)
	}
}

// exec makes a change that is safe to lose.
func (g *Guard) exec(ctx context.Context, statement string, args ...any) {
	if err := g.db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		tx.Exec(statement, args...)
		return nil
	}); err != nil {
		g.options.Logger.Warn("the guard could not write to its store", "reason", err.Error())
	}
}

func (g *Guard) forgetOld() {
	const expired = ` FROM calls WHERE expires_at <= $1`
	for pause := time.Duration(0); sleep(g.life, pause, nil); {
		now := time.Now().UnixMilli()
		if due, _ := g.db.Read(g.life).Get(`SELECT 1`+expired+` LIMIT 1`, store.Args{now}, new(int)); due { // a failure is tried again
			g.exec(g.life, `DELETE FROM calls WHERE id IN (SELECT id`+expired+` LIMIT 1000)`, now)
			pause = 100 * time.Millisecond
		} else {
			pause = min(time.Minute, g.options.Retention)
		}
	}
}

// sleep waits for the time to pass or for a signal, and reports whether ctx still lasts.
func sleep(ctx context.Context, duration time.Duration, signal <-chan struct{}) bool {
	select {
	case <-time.After(duration):
	case <-signal:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
