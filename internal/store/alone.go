package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/cenkalti/backoff/v5"
)

// longestAlone is how long a process that freezes in [DB.Alone] keeps the others out of it.
const longestAlone = 3 * patience

// Alone runs a library's migration while no other process of the store runs one. work must not use the store.
func (db *DB) Alone(ctx context.Context, work func() error) error {
	if db.lockAlone == nil {
		return db.Write(ctx, func(*Tx) error { return work() })
	}
	lock, err := backoff.Retry(ctx, func() (*sql.Tx, error) { return db.lockAlone(ctx, db.pool) },
		backoff.WithBackOff(backoff.NewConstantBackOff(patience/500)), backoff.WithMaxElapsedTime(2*longestAlone))
	if err != nil {
		return err
	}
	defer lock.Rollback() //nolint:errcheck // the lock ends with its connection too
	return work()
}

// lockPostgres does not wait for the lock, and holds no snapshot once it has it: either
// would deadlock with a migration's CREATE INDEX CONCURRENTLY.
func lockPostgres(ctx context.Context, pool *sql.DB) (*sql.Tx, error) {
	lock, err := pool.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	var locked bool
	if err = lock.QueryRowContext(ctx, `SELECT pg_try_advisory_xact_lock(8390047142196114534)`).Scan(&locked); locked {
		_, err = lock.ExecContext(ctx, fmt.Sprint(`SET LOCAL idle_in_transaction_session_timeout = `, longestAlone.Milliseconds()))
	}
	switch {
	case err != nil:
		return nil, backoff.Permanent(errors.Join(err, lock.Rollback()))
	case !locked:
		return nil, errors.Join(errors.New("another process is still migrating the database"), lock.Rollback())
	}
	return lock, nil
}
