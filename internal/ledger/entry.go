package ledger

import (
	"encoding/json"
	"errors"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/store"
)

// Entry is the record of a step's call. It needs no lease of its own: every change
// but the sender's answer checks, in its transaction, that the run is still this owner's.
type Entry struct {
	Record
	Key, Run string
	Owner    string // of its run, when it was read
	Ended    bool   // its run
}

// Load returns the entry that a condition on $1 selects, or nil.
func Load(reader store.Reader, condition string, value any) (*Entry, error) {
	var state []byte
	r := &Entry{}
	found, err := reader.Get(`SELECT c.id, run, owner, ended, state FROM run_calls c JOIN runs ON runs.id = run WHERE `+condition,
		store.Args{value}, &r.Key, &r.Run, &r.Owner, &r.Ended, &state)
	if !found {
		return nil, err
	}
	if err := r.Decode(state); err != nil {
		return nil, err
	}
	return r, nil
}

// Abandoned reports whether the call can never be sent, and never was.
func (r *Entry) Abandoned() bool { return r.Ended && r.Answer == nil && !r.Leaving }

// Unknown reports whether the call may or may not have taken effect.
func (r *Entry) Unknown() bool {
	return r.Answer == nil && r.Ended && r.Leaving || r.Answer != nil && r.Answer.Outcome == toolgate.Unknown
}

// Waiting returns nil if the call has a definite answer.
func (r *Entry) Waiting() *Waiting {
	w := &Waiting{Key: r.Key, Run: r.Run, Unknown: r.Unknown()}
	switch {
	case r.Answer == nil && w.Unknown:
		w.Cause = ErrInterrupted.Error()
	case r.Answer == nil:
		w.Thread, w.Cause = r.Thread, "it has not run yet"
	case w.Unknown:
		w.Cause = r.Answer.Cause
	default:
		return nil
	}
	return w
}

// Update stores the entry, and frees its once if it has definitely failed.
func (r *Entry) Update(tx *store.Tx) error {
	state, err := rawjson.Marshal(&r.Record)
	if err != nil {
		return err
	}
	tx.Exec(`UPDATE run_calls SET state = $2 WHERE id = $1`, r.Key, state)
	if r.Waiting() == nil && r.Answer.Outcome != toolgate.Succeeded {
		tx.Exec(`UPDATE run_calls SET once = NULL WHERE id = $1`, r.Key)
	}
	return nil
}

// Resolve records a person's word on a step's call whose outcome is unknown: that it
// took effect and gave kept, or if kept is nil, that it may be made anew. It reports
// whether the outcome was still unknown. mayRetry is asked about a sender that has not answered.
func Resolve(tx *store.Tx, key string, kept json.RawMessage, mayRetry func(sender string) error) (bool, error) {
	r, err := Load(tx.Reader, `c.id = $1`, key)
	if r == nil || !r.Unknown() {
		return false, err
	}
	if kept == nil {
		for _, sender := range append(r.Silent, r.Busy) {
			if sender == "" {
				continue
			}
			if err := mayRetry(sender); err != nil {
				return true, err
			}
		}
		tx.Exec(`DELETE FROM run_calls WHERE id = $1`, key)
		return true, nil
	}
	r.End(&Answer{Outcome: toolgate.Succeeded, Reply: &Reply{Body: kept}})
	return true, r.Update(tx)
}

// Forget deletes the records of an ended run, but for those that must keep a once from being repeated.
func Forget(tx *store.Tx, run string) error {
	keys, err := store.Column[string](tx.Reader, `SELECT id FROM run_calls WHERE run = $1 AND once IS NOT NULL`, run)
	for _, key := range keys {
		switch r, _ := Load(tx.Reader, `c.id = $1`, key); { // one that cannot be read is kept
		case r == nil || r.Answer != nil:
		case r.Abandoned():
			tx.Exec(`DELETE FROM run_calls WHERE id = $1`, key)
		default:
			r.End(&Answer{Outcome: toolgate.Unknown, Cause: ErrInterrupted.Error()})
			err = errors.Join(err, r.Update(tx))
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
		if r := (Record{}); r.Decode(state) != nil || r.Leaving {
			left = append(left, key)
		} else if r.Thread != "" && r.Answer == nil {
			threads = append(threads, r.Thread)
		}
		return true
	}, &key, &state)
	return threads, left, err
}

// ErrInterrupted is why a call that has left has no answer.
var ErrInterrupted = errors.New("the process that was sending it stopped before it recorded the outcome")
