package workflow

import (
	"time"

	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/pause"
	"github.com/toolgate/toolgate/internal/store"
)

// tidy deletes what ended runs no longer need, until the runner is closed.
func (r *Runner) tidy() {
	for interval := time.Duration(0); pause.For(r.life, interval); interval = time.Minute {
		for more := true; more; {
			more = r.forgetOne()
		}
		r.engine.tidy()
	}
}

func (r *Runner) forgetOne() bool {
	var id string
	if due, _ := r.db.Read(r.life).Get(`SELECT id FROM runs WHERE expires_at <= $1 LIMIT 1`, store.Args{time.Now().UnixMilli()}, &id); !due {
		return false // a failure is tried again
	}
	return r.db.Write(r.life, func(tx *store.Tx) error {
		tx.Exec(`DELETE FROM run_data WHERE run = $1`, id)
		tx.Exec(`UPDATE runs SET expires_at = NULL, repeats_until = 0, owner = '' WHERE id = $1`, id)
		return ledger.Forget(tx, id)
	}) == nil
}
