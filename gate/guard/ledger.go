package guard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/httpsend"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/store"
)

// entry is the record of a step's call. It needs no lease of its own: every change
// but the sender's answer checks, in its transaction, that the run is still this owner's.
type entry struct {
	record
	key, run string
	owner    string // of its run, when it was read
	ended    bool   // its run
}

func loadEntry(reader store.Reader, condition string, value any) (*entry, error) {
	var state []byte
	r := &entry{}
	found, err := reader.Get(`SELECT c.id, run, owner, ended, state FROM run_calls c JOIN runs ON runs.id = run WHERE `+condition,
		store.Args{value}, &r.key, &r.run, &r.owner, &r.ended, &state)
	if !found {
		return nil, err
	}
	if err := r.decode(state); err != nil {
		return nil, err
	}
	return r, nil
}

// abandoned reports whether the call can never be sent, and never was.
func (r *entry) abandoned() bool { return r.ended && r.Answer == nil && !r.Leaving }

func (r *entry) unknown() bool {
	return r.Answer == nil && r.ended && r.Leaving || r.Answer != nil && r.Answer.Outcome == toolgate.Unknown
}

// waiting returns nil if the call has a definite answer.
func (r *entry) waiting() *Waiting {
	w := &Waiting{Key: r.key, Run: r.run, Unknown: r.unknown()}
	switch {
	case r.Answer == nil && w.Unknown:
		w.Cause = errInterrupted.Error()
	case r.Answer == nil:
		w.Thread, w.Cause = r.Thread, "it has not run yet"
	case w.Unknown:
		w.Cause = r.Answer.Cause
	default:
		return nil
	}
	return w
}

// A rotated key and another customer's look alike. To send could double a write, and to
// give the saved result could lose one.
var errOtherCredentials = errors.New("its once key was claimed under other credentials. If they were this same account's, " +
	"as before a rotation, set same_account on the source, or give --same-account. If not, give each account its own name under accounts")

// begin returns the step's own record, which it stores if there is none, or the
// ended one that has its once. It waits a little for one that is in flight.
func (s *stepping) begin(ctx context.Context) (*entry, error) {
	var once []byte
	if s.Once != "" {
		api := cmp.Or(s.call.BaseURL, httpsend.Origin(s.call.URL)) // or a test document's keys would hold for the live one
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", s.call.Tool, s.call.Account, api, s.Once))
		once = sum[:]
	}
	patience, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	for pause := time.Millisecond; ; pause = min(2*pause, othersPoll) {
		r, err := s.claimStep(context.WithoutCancel(ctx), once)
		switch identity := s.identityOf(s.tool, s.call); {
		case err != nil || r.key == s.Key:
			return r, err
		case identity != "" && identity != r.Identity:
			return nil, notSent(s.call, errOtherCredentials)
		case r.Answer != nil:
			return r, nil
		case r.Busy == "" || r.Busy != r.owner || !sleep(patience, pause, nil):
			return nil, r.waiting()
		}
	}
}

func (s *stepping) claimStep(ctx context.Context, once []byte) (r *entry, err error) {
	fresh := s.fresh()
	state, err := rawjson.Marshal(&fresh.record)
	if err != nil {
		return nil, notSent(s.call, err)
	}
	err = s.asOwner(ctx, func(tx *store.Tx) (err error) {
		if r, err = loadEntry(tx.Reader, `c.id = $1`, s.Key); r == nil && err == nil && once != nil {
			r, err = loadEntry(tx.Reader, `once = $1`, once)
		}
		if err != nil || r != nil && !r.abandoned() {
			return err
		}
		if r != nil {
			tx.Exec(`DELETE FROM run_calls WHERE id = $1`, r.key)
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
			return errors.Join(err, ErrNotOwner)
		}
		return change(tx)
	})
	if err != nil && !errors.Is(err, ErrNotOwner) {
		err = passing{err}
	}
	return err
}

var errOvertaken = errors.New("another process has just recorded its outcome")

func (s *stepping) put(ctx context.Context, r *entry) error {
	return s.asOwner(ctx, func(tx *store.Tx) error {
		stored, err := loadEntry(tx.Reader, `c.id = $1`, r.key)
		if stored == nil || stored.Answer != nil {
			return errors.Join(err, errOvertaken)
		}
		return r.update(tx)
	})
}

// putAnswer stores what only the sender knows, even if it has lost the run meanwhile.
func (s *stepping) putAnswer(ctx context.Context, r *entry) error {
	err := s.db.Write(ctx, func(tx *store.Tx) error {
		stored, err := loadEntry(tx.Reader, `c.id = $1`, r.key)
		switch {
		case stored == nil, stored.ID != r.ID, stored.waiting() == nil:
			return errors.Join(err, errOvertaken)
		case stored.Sends != r.Sends && r.Answer.Outcome != toolgate.Succeeded: // another attempt may have done better
			return errOvertaken
		}
		return r.update(tx)
	})
	if err != nil {
		return passing{err}
	}
	return nil
}

func (r *entry) update(tx *store.Tx) error {
	state, err := rawjson.Marshal(&r.record)
	if err != nil {
		return err
	}
	tx.Exec(`UPDATE run_calls SET state = $2 WHERE id = $1`, r.key, state)
	if r.waiting() == nil && r.Answer.Outcome != toolgate.Succeeded {
		tx.Exec(`UPDATE run_calls SET once = NULL WHERE id = $1`, r.key)
	}
	return nil
}

// Changed reports whether a step that was left waiting would now get further.
// own says that the call is the step's own.
func (g *Guard) Changed(ctx context.Context, w Waiting, own bool) (bool, error) {
	if own && w.Thread != "" {
		decision, err := g.options.Gate.GetDecision(ctx, gate.Query{ThreadID: w.Thread})
		if gone, ok := errors.AsType[*gate.Error](err); ok && gone.Code == gate.NoSuchThread {
			return true, nil
		}
		return err == nil && decision.Status.Answered(), err
	}
	r, err := loadEntry(g.db.Read(ctx), `c.id = $1`, w.Key)
	return err == nil && (r == nil || r.abandoned() || r.waiting() == nil || r.unknown() != w.Unknown), err
}

// Resolve records a person's word on a step's call whose outcome is unknown: that it
// took effect and gave kept, or if kept is nil, that it may be made anew. It reports
// whether the outcome was still unknown. mayRetry is asked about a sender that has not answered.
func Resolve(tx *store.Tx, key string, kept json.RawMessage, mayRetry func(sender string) error) (bool, error) {
	r, err := loadEntry(tx.Reader, `c.id = $1`, key)
	if r == nil || !r.unknown() {
		return false, err
	}
	if kept == nil {
		if r.Busy != "" {
			if err := mayRetry(r.Busy); err != nil {
				return true, err
			}
		}
		tx.Exec(`DELETE FROM run_calls WHERE id = $1`, key)
		return true, nil
	}
	r.end(&answer{Outcome: toolgate.Succeeded, Reply: keptReply(kept)})
	return true, r.update(tx)
}

// Forget deletes the records of an ended run, but for those that must keep a once from being repeated.
func Forget(tx *store.Tx, run string) error {
	keys, err := store.Column[string](tx.Reader, `SELECT id FROM run_calls WHERE run = $1 AND once IS NOT NULL`, run)
	for _, key := range keys {
		switch r, _ := loadEntry(tx.Reader, `c.id = $1`, key); { // one that cannot be read is kept
		case r == nil || r.Answer != nil:
		case r.abandoned():
			tx.Exec(`DELETE FROM run_calls WHERE id = $1`, key)
		default:
			r.end(&answer{Outcome: toolgate.Unknown, Cause: errInterrupted.Error()})
			err = errors.Join(err, r.update(tx))
		}
	}
	tx.Exec(`DELETE FROM run_calls WHERE run = $1 AND once IS NULL`, run)
	return err
}

// Survey returns the threads on which a run's calls are held, and the keys of those that have left.
func Survey(reader store.Reader, run string) (threads, left []string, err error) {
	var key string
	var state []byte
	err = reader.Each(`SELECT id, state FROM run_calls WHERE run = $1 ORDER BY id`, store.Args{run}, func() bool {
		if r := (record{}); r.decode(state) != nil || r.Leaving {
			left = append(left, key)
		} else if r.Thread != "" && r.Answer == nil {
			threads = append(threads, r.Thread)
		}
		return true
	}, &key, &state)
	return threads, left, err
}
