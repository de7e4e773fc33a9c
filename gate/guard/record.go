package guard

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/pause"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/store"
)

const (
	never = math.MaxInt64

	// longestFlight keeps a short Options.Retention from forgetting a call that has not ended.
	longestFlight = 24 * time.Hour
)

func (g *Guard) newRecord(ctx context.Context, tool *toolgate.Tool, call *toolgate.Call, asked bool) (*ledger.Record, error) {
	if tool == nil {
		return nil, errors.New("the guard must be added to a tool or a set, with Protect or With")
	}
	r := g.recordOf(tool, call, asked)
	task, _ := ctx.Value(taskKey{}).(string)
	r.Task = cmp.Or(task, r.ID)
	return &r, nil
}

func (g *Guard) recordOf(tool *toolgate.Tool, call *toolgate.Call, asked bool) ledger.Record {
	return ledger.Record{Version: ledger.Version, ID: "call-" + rand.Text(), Unasked: !asked, Revision: g.revisionOf(tool, call, asked)}
}

func (g *Guard) identityOf(tool *toolgate.Tool, call *toolgate.Call) string {
	if g.options.Identity == nil {
		return ""
	}
	return g.options.Identity(tool, call)
}

// fingerprint is the same for calls that ask the same, however their arguments are ordered.
// It ignores transformers, since one that adds a time or an id would make a retry look new.
func (g *Guard) fingerprint(r *ledger.Record) []byte {
	if r.Fingerprint != nil {
		return r.Fingerprint
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q %q %q ", g.options.Agent, r.Identity, r.Call.Tool, r.Call.Account, r.Call.BaseURL)
	hash.Write(rawjson.Canonical(r.Call.OriginalArgs))
	fmt.Fprint(hash, r.Call.Files) // a file that has changed under one path is another call
	return hash.Sum(nil)
}

// load returns the agent's record that a condition on $2 and on selects, or nil.
func (g *Guard) load(reader store.Reader, condition string, args ...any) (*ledger.Record, error) {
	var state []byte
	found, err := reader.Get(`SELECT state FROM calls WHERE agent = $1 AND `+condition, append(store.Args{g.options.Agent}, args...), &state)
	if !found {
		return nil, err
	}
	r := &ledger.Record{}
	if err := r.Decode(state); err != nil {
		return nil, err
	}
	return r, nil
}

// begin returns the record of an identical call whose answer is still owed. If there
// is none, it stores fresh, with its lease, and returns that.
func (g *Guard) begin(ctx context.Context, fresh *ledger.Record) (twin *ledger.Record, err error) {
	findTwin := func(reader store.Reader) (*ledger.Record, error) {
		return g.load(reader, `fingerprint = $2 AND repeats_until > $3`, g.fingerprint(fresh), time.Now().UnixMilli())
	}
	fresh.Holder = rand.Text()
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
	fresh.Stored = true
	return cmp.Or(twin, fresh), err
}

var errLeaseLost = errors.New("another process has taken the call over")

// save stores a record whose lease this copy holds.
func (g *Guard) save(ctx context.Context, r *ledger.Record) error {
	if !r.Stored && r.Thread == "" {
		return nil
	}
	state, err := rawjson.Marshal(r)
	if err != nil {
		return err
	}
	err = g.db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		holder := r.Holder
		if _, err := tx.Get(`SELECT holder FROM calls WHERE id = $1`, store.Args{r.ID}, &holder); err != nil {
			return err
		}
		// Only the sender knows a sent call's answer, so that is kept even if it comes late.
		if holder != r.Holder && (r.Answer == nil || !r.Leaving) {
			return errLeaseLost
		}
		g.write(tx, r, state)
		return nil
	})
	r.Stored = r.Stored || err == nil
	return err
}

func (g *Guard) write(tx *store.Tx, r *ledger.Record, state []byte) {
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
		r.ID, g.options.Agent, g.fingerprint(r), store.Text(r.Thread), store.Flag(held), expiry, lease, r.Holder, state)
}

// reported notes that the caller has been given its answer. Once the doubt that it
// arrived has passed, an identical call is a new one.
func (g *Guard) reported(ctx context.Context, r *ledger.Record, doubt time.Duration) {
	var until int64
	if doubt > 0 {
		until = time.Now().Add(doubt).UnixMilli()
	}
	if r.Stored {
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
	for interval := time.Duration(0); pause.For(g.life, interval); {
		now := time.Now().UnixMilli()
		if due, _ := g.db.Read(g.life).Get(`SELECT 1`+expired+` LIMIT 1`, store.Args{now}, new(int)); due { // a failure is tried again
			g.exec(g.life, `DELETE FROM calls WHERE id IN (SELECT id`+expired+` LIMIT 1000)`, now)
			interval = 100 * time.Millisecond
		} else {
			interval = min(time.Minute, g.options.Retention)
		}
	}
}
