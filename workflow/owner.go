package workflow

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/pause"
	"github.com/toolgate/toolgate/internal/store"
	"github.com/toolgate/toolgate/workflow/runs"
)

// A lease only says when a run may be taken over. What keeps two processes from both
// moving it on is that every change checks the owner, in its own transaction.

// free reports whether the run can be taken. One who asks for it by name need not sit out its delay.
func (r *row) free(byName bool) bool {
	return r.Status == runs.Ready || r.Status == runs.Running && processOf(r.owner).hasDied() ||
		r.Status == runs.Delayed && (byName || !time.Now().Before(r.due))
}

// claim makes d the run's owner, and reports whether the run was still free.
func (d *driver) claim(ctx context.Context, byName bool) (claimed bool, err error) {
	err = d.db.Write(ctx, func(tx *store.Tx) (err error) {
		if d.row, err = loadRun(tx.Reader, d.id); err != nil || !d.row.free(byName) {
			return err
		}
		claimed = true
		d.row.Status, d.row.Error, d.row.owner, d.row.due = runs.Running, "", d.owner, time.Now().Add(d.options.Lease)
		d.row.save(tx)
		return nil
	})
	return claimed && err == nil, err
}

// snapshot returns a copy of the run as it now stands.
func (d *driver) snapshot() *row {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := *d.row
	now.Passes, now.Steps = maps.Clone(now.Passes), slices.Clone(now.Steps)
	for i := range now.Steps {
		now.Steps[i].Counts = maps.Clone(now.Steps[i].Counts)
	}
	return &now
}

// save stores the run's summary, with a change, and renews the lease. The owner of a
// cancelled run may still record what its last calls came to.
func (d *driver) save(change func(*store.Tx, *row)) error {
	err := d.db.Write(context.Background(), func(tx *store.Tx) error {
		stored, err := loadRun(tx.Reader, d.id)
		if err != nil {
			return err
		}
		if stored.owner != d.owner {
			return ledger.ErrNotOwner
		}
		now := d.snapshot()
		now.Passes, now.due = stored.Passes, time.Now().Add(d.options.Lease)
		if change(tx, now); stored.Status == runs.Cancelled {
			now.cancel(tx, stored.Error)
			if _, left, err := ledger.Survey(tx.Reader, d.id); err == nil && now.owner == "" {
				now.Error = unaccounted(tx, d.id, left)
			}
			d.stop()
		}
		now.save(tx)
		return nil
	})
	if errors.Is(err, ledger.ErrNotOwner) {
		d.lose(err)
	}
	return err
}

// keepAlive renews the lease and reports progress, until ctx ends.
func (d *driver) keepAlive(ctx context.Context, progress func(*runs.Run)) {
	renewal := min(d.options.Lease/4, time.Second)
	for tried, renewed := time.Now(), time.Now(); pause.For(ctx, min(followEvery, renewal)); {
		if progress(&d.snapshot().Run); time.Since(tried) < renewal {
			continue
		}
		tried = time.Now()
		if err := d.save(func(*store.Tx, *row) {}); err == nil {
			renewed = tried
		} else if time.Since(renewed) > d.options.Lease {
			d.lose(err)
		}
	}
}

// letGo stores how the run stands now that nothing more can be done.
func (d *driver) letGo(stopped bool) error {
	var output []byte
	d.mu.Lock()
	asked := d.wait
	d.mu.Unlock()
	status, cause := conclude(d.snapshot().Steps)
	if status == runs.Succeeded {
		var err error
		if output, err = d.scope.Output(); err != nil {
			status, cause = runs.Failed, storable(err.Error())
		}
	}
	return d.save(func(tx *store.Tx, now *row) {
		woken, _ := tx.Get(`SELECT 1 FROM run_items WHERE run = $1 AND status = 'ready' LIMIT 1`, store.Args{d.id}, new(int)) // a failure stops the turn
		delays := now.Delays
		now.Status, now.Error, now.owner, now.due, now.Delays = status, cause, "", time.Time{}, 0
		switch {
		case status.Ended():
			tx.Exec(`UPDATE run_data SET output = $2 WHERE run = $1`, d.id, store.Blob(output))
		case status == runs.Delayed && !stopped:
			now.due, now.Delays = time.Now().Add(max(asked, min(250*time.Millisecond<<min(delays, 10), time.Minute))), delays+1
		case stopped || woken || status == runs.Ready:
			now.Status, now.due = runs.Ready, time.Now()
		}
	})
}

// conclude gives a run the status of its liveliest step, and so fails it only when nothing is left to wait for.
func conclude(steps []runs.Step) (status runs.Status, cause string) {
	for _, status := range []runs.Status{runs.Delayed, runs.Ready, runs.Waiting, runs.Failed} {
		if i := slices.IndexFunc(steps, func(step runs.Step) bool { return step.Status == status }); i >= 0 {
			return status, steps[i].Error
		}
	}
	return runs.Succeeded, ""
}
