package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// beginPostgres insists on a durable commit, and has the server end a replica
// that freezes during its turn. It keeps the planner to the indexes, since a plan
// made for an empty table outlives its emptiness. The lock's number spells "toolgate".
const beginPostgres = `BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = %d;
SET LOCAL enable_seqscan = off;
SET LOCAL jit = off;
SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
SELECT pg_advisory_xact_lock(8390047142196114533)`

func openPostgres(_ context.Context, address string) (engine, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil { // its text can hold part of the password
		return engine{}, errors.New("the URL is not like postgres://user:password@host/database?sslmode=verify-full; percent-encode any symbol in the password")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, patience/2)
	return engine{
		pool:  stdlib.OpenDB(*config),
		begin: fmt.Sprintf(beginPostgres, (patience / 2).Milliseconds()),
		types: strings.NewReplacer("INTEGER", "BIGINT", "BLOB", "BYTEA", "WITHOUT ROWID", ""),
		bound: func() (context.Context, context.CancelFunc) {
			return context.WithTimeout(context.Background(), patience)
		},
		intact: func() error { return nil }, lockAlone: lockPostgres,
	}, nil
}
