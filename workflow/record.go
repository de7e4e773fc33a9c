package workflow

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"time"

	"github.com/toolgate/toolgate/internal/store"
	"github.com/toolgate/toolgate/internal/words"
	"github.com/toolgate/toolgate/workflow/runs"
)

// formatVersion covers a run's summary, its terms, its items and its passes.
const formatVersion = 1

// row is a run as it is stored, without its terms and results.
type row struct {
	runs.Run

	Version   int            `json:"version"`
	Digest    []byte         `json:"digest"` // of the plan and the input
	Nonce     string         `json:"nonce"`  // keeps its passes apart from those of a deleted store
	Passes    map[string]int `json:"passes"` // by step, how many have been recorded
	Delays    int            `json:"delays"` // in a row
	Retention int64          `json:"retention_ms"`

	owner string
	due   time.Time // zero if it waits or has ended
}

// statusAt is a run's status at the time $1: one whose owner has fallen silent is ready.
const statusAt = `CASE WHEN due_at <= $1 AND status <> 'delayed' THEN 'ready' ELSE status END`

func loadRun(reader store.Reader, id string) (*row, error) {
	var status runs.Status
	var due sql.NullInt64
	r := &row{}
	found, err := false, error(nil)
	if checkID(id) == nil {
		found, err = reader.Get(`SELECT `+statusAt+`, owner, due_at, summary FROM runs WHERE id = $2`,
			store.Args{time.Now().UnixMilli(), id}, &status, &r.owner, &due, store.JSON(r))
	}
	switch {
	case err != nil:
		return nil, err
	case !found:
		return nil, fmt.Errorf("%w as %q", runs.ErrNoSuchRun, words.Clip(id, 128))
	case r.Version != formatVersion:
		return nil, fmt.Errorf("the run %s has format version %d, and this toolgate reads version %d", id, r.Version, formatVersion)
	}
	if r.Status = status; due.Valid {
		r.due = time.UnixMilli(due.Int64)
	}
	return r, nil
}

func (r *row) save(tx *store.Tx) {
	r.UpdatedAt = time.Now().UTC().Truncate(time.Millisecond)
	ended := r.Status.Ended()
	tx.Exec(`UPDATE runs SET status = $2, ended = $3, owner = $4, due_at = $5, expires_at = $6, summary = $7 WHERE id = $1`,
		r.ID, string(r.Status), store.Flag(ended), r.owner, sql.NullInt64{Int64: r.due.UnixMilli(), Valid: !ended && !r.due.IsZero()},
		sql.NullInt64{Int64: r.UpdatedAt.UnixMilli() + r.Retention, Valid: ended}, store.JSON(r))
}

// Get returns a run with its output. Its error may be [runs.ErrNoSuchRun].
func (r *Runner) Get(ctx context.Context, id string) (*runs.Run, error) {
	stored, err := loadRun(r.db.Read(ctx), id)
	if err != nil {
		return nil, err
	}
	if stored.Status == runs.Succeeded {
		_, err = r.db.Read(ctx).Get(`SELECT output FROM run_data WHERE run = $1`, store.Args{id}, (*[]byte)(&stored.Output))
	}
	return &stored.Run, err
}

// List returns runs without their outputs.
func (r *Runner) List(ctx context.Context, filter runs.Filter) (list []*runs.Run, err error) {
	before := int64(math.MaxInt64)
	if filter.After != "" {
		last, err := loadRun(r.db.Read(ctx), filter.After)
		if err != nil {
			return nil, err
		}
		before = last.CreatedAt.UnixMilli()
	}
	limit := cmp.Or(filter.Limit, 50)
	read := limit
	if filter.Keep != nil {
		read = math.MaxInt32
	}
	var status runs.Status
	var run *runs.Run
	err = r.db.Read(ctx).Each(`SELECT `+statusAt+`, summary FROM runs WHERE (created_at, id) < ($2, $3) AND $4 IN ('', `+statusAt+`)
		ORDER BY created_at DESC, id DESC LIMIT $5`,
		store.Args{time.Now().UnixMilli(), before, filter.After, string(filter.Status), read}, func() bool {
			if run.Status = status; filter.Keep == nil || filter.Keep(run) {
				list = append(list, run)
			}
			run = nil
			return len(list) < limit
		}, &status, store.JSON(&run))
	return list, err
}

// Items returns up to limit of a run's items, without the skipped. Those that need attention come first.
func (r *Runner) Items(ctx context.Context, id string, limit int) (items []runs.Item, err error) {
	var item runs.Item
	var status runs.Status
	var thread sql.NullString
	err = r.db.Read(ctx).Each(`SELECT status, thread, state FROM run_items WHERE run = $1 ORDER BY
		CASE status WHEN 'unknown' THEN 0 WHEN 'failed' THEN 1 WHEN 'succeeded' THEN 3 ELSE 2 END, step, item LIMIT $2`,
		store.Args{id, limit}, func() bool {
			item.Status, item.Thread = status, thread.String
			items, item = append(items, item), runs.Item{}
			return true
		}, &status, &thread, store.JSON(&item))
	return items, err
}

// OfThread returns the id of the run whose step was held on a thread, or nothing.
func (r *Runner) OfThread(ctx context.Context, thread string) (id string, err error) {
	_, err = r.db.Read(ctx).Get(`SELECT run FROM run_items WHERE thread = $1`, store.Args{words.Visible(words.Clip(thread, 200))}, &id)
	return id, err
}
