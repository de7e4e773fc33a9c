package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
)

const largestGroup = 512

var errClosed = errors.New("the store is closed")

// Tx is a turn at writing. Its first failure stops all that follows and is what
// [DB.Write] returns, so Exec has no error to check.
type Tx struct {
	Reader
	conn  *sql.Conn
	head  *Link // the chain's, once read
	wrote bool
	err   error
}

// Exec runs a statement, prepared as a [Reader]'s are.
func (tx *Tx) Exec(query string, args ...any) {
	tx.wrote = true
	stmt, err := tx.prepare(query)
	if err == nil {
		_, err = stmt.ExecContext(tx.ctx, args...)
	}
	tx.fail(err)
}

func (tx *Tx) script(statements string) {
	if tx.err == nil {
		_, tx.err = tx.conn.ExecContext(tx.ctx, statements)
	}
}

type write struct {
	ctx     context.Context
	change  func(*Tx) error
	refusal error
	done    chan error
}

// Write runs change at most once, alone among all writers, and returns when its
// work is durable. change must be quick, and must use the store only through tx.
//
// To refuse, change returns an error before its first Exec; an error after that
// undoes its whole group. An error from the store itself can leave it unknown
// whether the work was committed.
func (db *DB) Write(ctx context.Context, change func(tx *Tx) error) error {
	w := &write{ctx: ctx, change: change, done: make(chan error, 1)}
	select {
	case db.writes <- w:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-db.closing:
		return errClosed
	}
	select { // not on ctx: change may be running, and shares its caller's variables
	case err := <-w.done:
		return err
	case <-db.closed:
		if len(w.done) > 0 {
			return <-w.done
		}
		return errClosed
	}
}

// writer is the one goroutine of a process that writes.
type writer struct {
	engine
	version  int
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
}

func (w *writer) serve(db *DB) {
	defer close(db.closed)
	defer w.disconnect()
	for {
		select {
		case <-db.closing:
			return
		case first := <-db.writes:
			runtime.Gosched() // callers that are ready to run get to join this group
			group := []*write{first}
			for range min(len(db.writes), largestGroup) {
				group = append(group, <-db.writes)
			}
			err := w.apply(group)
			for _, member := range group {
				if err != nil { // even a refusal may rest on what has now been undone
					member.refusal = fmt.Errorf("writing to the store: %w", err)
				}
				member.done <- member.refusal
			}
		}
	}
}

func (w *writer) apply(group []*write) (err error) {
	ctx, cancel := w.bound()
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		if err != nil {
			w.disconnect()
		}
	}()
	tx, err := w.takeTurn(ctx)
	if err != nil {
		return err
	}
	w.checkVersion(tx)
	for _, member := range group {
		if member.refusal = context.Cause(member.ctx); member.refusal != nil || tx.err != nil {
			continue
		}
		tx.wrote = false
		if member.refusal = member.change(tx); member.refusal != nil && tx.wrote {
			// Only the text, or the others would take this refusal for their own.
			tx.fail(errors.New("a change failed halfway: " + member.refusal.Error()))
		}
	}
	return w.commit(tx)
}

func (w *writer) takeTurn(ctx context.Context) (tx *Tx, err error) {
	reused := w.conn != nil
	if !reused {
		if w.conn, err = w.pool.Conn(ctx); err != nil {
			return nil, err
		}
		w.prepared = map[string]*sql.Stmt{}
	}
	tx = &Tx{conn: w.conn}
	tx.Reader = Reader{
		ctx: ctx,
		fail: func(err error) {
			if tx.err == nil {
				tx.err = err
			}
		},
		prepare: func(query string) (stmt *sql.Stmt, err error) {
			if stmt = w.prepared[query]; stmt != nil || tx.err != nil {
				return stmt, tx.err
			}
			if stmt, err = w.conn.PrepareContext(ctx, query); err == nil {
				w.prepared[query] = stmt
			}
			return stmt, err
		},
	}
	if tx.script(w.begin); tx.err != nil && reused { // it may have been closed while idle
		w.disconnect()
		return w.takeTurn(ctx)
	}
	return tx, tx.err
}

func (w *writer) commit(tx *Tx) error {
	if tx.script("COMMIT"); tx.err != nil {
		return tx.err
	}
	return w.intact()
}

// disconnect discards the connection, which undoes its transaction in whatever state that is.
func (w *writer) disconnect() {
	if w.conn == nil {
		return
	}
	for _, stmt := range w.prepared {
		_ = stmt.Close()
	}
	_ = w.conn.Raw(func(any) error { return driver.ErrBadConn })
	w.conn = nil
}
