package guard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/httpsend"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/pause"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/store"
)

// A rotated key and another customer's look alike. To send could double a write, and to
// give the saved result could lose one.
var errOtherCredentials = errors.New("its once key was claimed under other credentials. If they were this same account's, " +
	"as before a rotation, set same_account on the source, or give --same-account. If not, give each account its own name under accounts")

func (s *stepping) foreign(r *ledger.Entry) bool {
	identity := s.identityOf(s.tool, s.call)
	return identity != "" && identity != r.Identity
}

func (s *stepping) onceKey() []byte {
	if s.Once == "" {
		return nil
	}
	api := cmp.Or(s.call.BaseURL, httpsend.Origin(s.call.URL)) // or a test document's keys would hold for the live one
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", s.call.Tool, s.call.Account, api, s.Once))
	return sum[:]
}

func (g steps) Claimed(ctx context.Context, tool *toolgate.Tool, call *toolgate.Call, step ledger.Step) (*toolgate.Result, error) {
	s := &stepping{Guard: g.Guard, Step: step, tool: tool, call: call}
	switch r, err := ledger.Load(g.db.Read(ctx), `once = $1`, store.Blob(s.onceKey())); {
	case r == nil || r.Abandoned():
		return nil, err
	case s.foreign(r):
		return nil, notSent(call, errOtherCredentials)
	case r.Waiting() != nil:
		return nil, r.Waiting()
	default:
		return markRepeat(r.Answer.Give(call.Tool))
	}
}

// begin returns the step's own record, which it stores if there is none, or the
// ended one that has its once. It waits a little for one that is in flight.
func (s *stepping) begin(ctx context.Context) (*ledger.Entry, error) {
	once := s.onceKey()
	patience, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	for interval := time.Millisecond; ; interval = min(2*interval, othersPoll) {
		r, err := s.claimStep(context.WithoutCancel(ctx), once)
		switch {
		case err != nil || r.Key == s.Key:
			return r, err
		case s.foreign(r):
			return nil, notSent(s.call, errOtherCredentials)
		case r.Answer != nil:
			return r, nil
		case r.Busy == "" || r.Busy != r.Owner || !pause.For(patience, interval):
			return nil, r.Waiting()
		}
	}
}

func (s *stepping) claimStep(ctx context.Context, once []byte) (r *ledger.Entry, err error) {
	fresh := s.fresh()
	state, err := rawjson.Marshal(&fresh.Record)
	if err != nil {
		return nil, notSent(s.call, err)
	}
	err = s.asOwner(ctx, func(tx *store.Tx) (err error) {
		if r, err = ledger.Load(tx.Reader, `c.id = $1`, s.Key); r == nil && err == nil && once != nil {
			r, err = ledger.Load(tx.Reader, `once = $1`, once)
		}
		if err != nil || r != nil && !r.Abandoned() {
			return err
		}
		if r != nil {
			tx.Exec(`DELETE FROM run_calls WHERE id = $1`, r.Key)
		}
		r = fresh
		tx.Exec(`INSERT INTO run_calls VALUES ($1, $2, $3, $4)`, s.Key, s.Run, store.Blob(once), state)
		return nil
	})
	return r, err
}

func (s *stepping) asOwner(ctx context.Context, change func(*store.Tx) error) error {
	err := s.db.Write(ctx, func(tx *store.Tx) error {
		if owns, err := tx.Get(`SELECT 1 FROM runs WHERE id = $1 AND owner = $2 AND ended = 0`, store.Args{s.Run, s.Owner}, new(int)); !owns {
			return errors.Join(err, ledger.ErrNotOwner)
		}
		return change(tx)
	})
	if err != nil && !errors.Is(err, ledger.ErrNotOwner) {
		err = passing{err}
	}
	return err
}

var errOvertaken = errors.New("another process has just recorded its outcome")

func (s *stepping) put(ctx context.Context, r *ledger.Entry) error {
	return s.asOwner(ctx, func(tx *store.Tx) error {
		stored, err := ledger.Load(tx.Reader, `c.id = $1`, r.Key)
		if stored == nil || stored.Answer != nil {
			return errors.Join(err, errOvertaken)
		}
		return r.Update(tx)
	})
}

// putAnswer stores what only the sender knows, even if it has lost the run meanwhile.
func (s *stepping) putAnswer(ctx context.Context, r *ledger.Entry) error {
	return s.insist(ctx, func(tx *store.Tx) error {
		stored, err := ledger.Load(tx.Reader, `c.id = $1`, r.Key)
		switch {
		case err != nil:
			return err
		case stored == nil, stored.ID != r.ID, stored.Waiting() == nil:
			return errOvertaken
		case stored.Sends != r.Sends && r.Answer.Outcome != toolgate.Succeeded: // another attempt may have done better
			return errOvertaken
		}
		return r.Update(tx)
	})
}

// retract stores that a call which was marked as leaving took no effect, which also only its sender knows.
func (s *stepping) retract(ctx context.Context, r *ledger.Entry, cause error) error {
	r.Leaving, r.Busy = false, ""
	if err := s.insist(ctx, func(tx *store.Tx) error {
		stored, err := ledger.Load(tx.Reader, `c.id = $1`, r.Key)
		if stored == nil || stored.ID != r.ID || stored.Sends != r.Sends || stored.Busy != s.Owner || stored.Waiting() == nil {
			return err // the mark is not this attempt's, or a person has spoken
		}
		return r.Update(tx)
	}); err != nil {
		return err
	}
	return passing{cause}
}

const longestOutage = time.Minute

// insist waits for a store that is down, since to give up is to leave an outcome unknown.
func (s *stepping) insist(ctx context.Context, change func(*store.Tx) error) error {
	for deadline := time.Now().Add(longestOutage); ; {
		switch err := s.db.Write(ctx, change); {
		case err == nil:
			return nil
		case errors.Is(err, errOvertaken) || time.Now().After(deadline) || !pause.For(s.life, othersPoll):
			return passing{err}
		}
	}
}

func (g steps) Changed(ctx context.Context, w ledger.Waiting, own bool) (bool, error) {
	if own && w.Thread != "" {
		decision, err := g.options.Gate.GetDecision(ctx, gate.Query{ThreadID: w.Thread})
		if gone, ok := errors.AsType[*gate.Error](err); ok && gone.Code == gate.NoSuchThread {
			return true, nil
		}
		return err == nil && decision.Status.Answered(), err
	}
	r, err := ledger.Load(g.db.Read(ctx), `c.id = $1`, w.Key)
	return err == nil && (r == nil || r.Abandoned() || r.Waiting() == nil || r.Unknown() != w.Unknown), err
}
