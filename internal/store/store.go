// Package store keeps state in SQLite or PostgreSQL, behind one SQL dialect.
//
// Writes take turns across every process that shares the store, so what a write
// reads cannot change under it. They are committed in groups, and none returns
// before its group is on disk.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

// patience is how long a turn, or a wait for another process's, may last.
const patience = 10 * time.Second

// engine is all that differs between the two databases.
type engine struct {
	pool *sql.DB

	// begin opens a transaction and waits for the turn to write.
	begin string

	// types rewrites the column types of a migration.
	types *strings.Replacer

	// bound limits a group's time. A file needs no limit, and its driver would
	// watch one with a goroutine for each statement.
	bound func() (context.Context, context.CancelFunc)

	// intact reports whether what was just committed can be found again.
	intact func() error

	// lockAlone tries for the lock of [DB.Alone]. A file uses a turn at writing instead.
	lockAlone func(context.Context, *sql.DB) (*sql.Tx, error)
}

// DB is an open store. It is safe for concurrent use.
type DB struct {
	*connections
	close func() error
}

type connections struct {
	engine
	prepared sync.Map // query to *sql.Stmt
	writes   chan *write
	closing  chan struct{}
	closed   chan struct{}
}

// IsURL reports whether location names a server and not a file.
func IsURL(location string) bool { return strings.Contains(location, "://") }

// Open opens a SQLite file, making it if need be, or a postgres:// URL, and
// brings its tables up to date.
func Open(ctx context.Context, location string) (*DB, error) {
	if s, ok := ctx.Value(sharingKey{}).(*sharing); ok {
		return s.join(ctx, location)
	}
	return connect(ctx, location)
}

func connect(ctx context.Context, location string) (*DB, error) {
	open := openSQLite
	switch scheme, _, _ := strings.Cut(location, "://"); {
	case location == "":
		return nil, errors.New("no store is named; give a file or a postgres:// URL")
	case scheme == "postgres" || scheme == "postgresql":
		open = openPostgres
	case IsURL(location):
		return nil, fmt.Errorf("a store is a file or a postgres:// URL, not %s://", scheme)
	}
	e, err := open(ctx, location)
	if err != nil {
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	const poolSize = 9 // the writer holds one
	e.pool.SetMaxOpenConns(poolSize)
	e.pool.SetMaxIdleConns(poolSize)

	db := &DB{connections: &connections{engine: e, writes: make(chan *write, largestGroup), closing: make(chan struct{}), closed: make(chan struct{})}}
	db.close = sync.OnceValue(func() error {
		close(db.closing)
		<-db.closed
		return db.pool.Close()
	})
	w := &writer{engine: e}
	if err := w.migrate(ctx); err != nil {
		w.disconnect()
		return nil, errors.Join(fmt.Errorf("opening the store: %w", err), e.pool.Close())
	}
	go w.serve(db)
	return db, nil
}

// Close lets the group in progress finish, and refuses the rest.
func (db *DB) Close() error { return db.close() }

// Args are a query's values for $1, $2 and so on.
type Args []any

// Reader runs queries. Each query's text is prepared once and kept, so it must
// hold no values.
type Reader struct {
	ctx     context.Context
	prepare func(query string) (*sql.Stmt, error)
	fail    func(error)
}

// Read returns a Reader of what is committed. Each query sees one moment.
func (db *DB) Read(ctx context.Context) Reader {
	return Reader{ctx: ctx, fail: func(error) {}, prepare: func(query string) (*sql.Stmt, error) {
		kept, ok := db.prepared.Load(query)
		if !ok {
			stmt, err := db.pool.PrepareContext(ctx, query)
			if err != nil {
				return nil, err
			}
			if kept, ok = db.prepared.LoadOrStore(query, stmt); ok {
				_ = stmt.Close() // never used
			}
		}
		return kept.(*sql.Stmt), nil //nolint:forcetypeassert // nothing else is stored
	}}
}

// Get scans the first row into dest, and reports whether there was one.
func (r Reader) Get(query string, args Args, dest ...any) (found bool, err error) {
	err = r.Each(query, args, func() bool {
		found = true
		return false
	}, dest...)
	return found, err
}

// Each scans each row into dest and calls more, until that returns false. more
// must not use the store.
func (r Reader) Each(query string, args Args, more func() bool, dest ...any) (err error) {
	defer func() { r.fail(err) }()
	stmt, err := r.prepare(query)
	if err != nil {
		return err
	}
	rows, err := stmt.QueryContext(r.ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if !more() {
			break
		}
	}
	return rows.Err()
}

// Column returns the values of a query that has one column.
func Column[T any](r Reader, query string, args ...any) (values []T, err error) {
	var value T
	err = r.Each(query, args, func() bool {
		values = append(values, value)
		return true
	}, &value)
	return values, err
}

// Ping reports whether the store can be read.
func (db *DB) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := db.Read(ctx).Head()
	return errors.Join(err, db.intact())
}

// Flag is a boolean for an INTEGER column, which is how both databases can hold one.
func Flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

// Text is a value for a column in which empty text stands as NULL.
func Text(text string) sql.NullString { return sql.NullString{String: text, Valid: text != ""} }

// Blob is a value for a column in which nil stands as NULL.
func Blob(data []byte) sql.Null[[]byte] { return sql.Null[[]byte]{V: data, Valid: data != nil} }
