package guard

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/pause"
	"github.com/toolgate/toolgate/internal/store"
)

// A lease tells a call that is in flight from one whose process has died. It is not
// what keeps a call from being sent twice: the gate's token and the record's Leaving are.
const (
	leaseTime  = 10 * time.Second
	renewal    = leaseTime / 5
	othersPoll = 100 * time.Millisecond // how often to look at a call that another process has
)

// claim returns the record as it now stands, with the lease if that was free and
// the call has not ended.
func (g *Guard) claim(ctx context.Context, id string) (r *ledger.Record, err error) {
	isFree := func(reader store.Reader) (bool, error) {
		return reader.Get(`SELECT 1 FROM calls WHERE id = $1 AND leased_until <= $2`, store.Args{id, time.Now().UnixMilli()}, new(int))
	}
	if free, err := isFree(g.db.Read(ctx)); !free {
		return nil, err
	}
	if r, err = g.load(g.db.Read(ctx), `id = $2`, id); r == nil || r.Answer != nil {
		return r, err
	}
	holder := rand.Text()
	err = g.db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) (err error) {
		var free bool
		if free, err = isFree(tx.Reader); !free {
			r = nil
		} else if r, err = g.load(tx.Reader, `id = $2`, id); r != nil && r.Answer == nil {
			r.Holder = holder
			tx.Exec(`UPDATE calls SET holder = $2, leased_until = $3 WHERE id = $1`, id, holder, time.Now().Add(leaseTime).UnixMilli())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// hold renews a record's lease until the returned function lets go of it.
func (g *Guard) hold(ctx context.Context, r *ledger.Record) (letGo func()) {
	id, holder := r.ID, r.Holder
	done, stopped := make(chan struct{}), make(chan struct{})
	g.signals.Store(id, done)
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(stopped)
		for pause.For(renewing, renewal) {
			g.exec(ctx, `UPDATE calls SET leased_until = $3 WHERE id = $1 AND holder = $2 AND leased_until > 0`, id, holder, time.Now().Add(leaseTime).UnixMilli())
		}
	}()
	return func() {
		stop()
		if <-stopped; r.Stored && r.Answer == nil {
			g.exec(ctx, `UPDATE calls SET leased_until = 0 WHERE id = $1 AND holder = $2`, id, holder)
		}
		r.Holder = ""
		g.signals.CompareAndDelete(id, done)
		close(done)
	}
}

// acquire waits until it has the record's lease or the call has ended. It returns nil if ctx ends first.
func (g *Guard) acquire(ctx context.Context, id string) (*ledger.Record, error) {
	for {
		r, err := g.claim(context.WithoutCancel(ctx), id)
		if r != nil || err != nil {
			return r, err
		}
		signal, _ := g.signals.Load(id)
		done, _ := signal.(chan struct{})
		if !pause.Until(ctx, done, othersPoll) {
			return nil, nil
		}
	}
}
