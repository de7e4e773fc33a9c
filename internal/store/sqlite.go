package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/cenkalti/backoff/v5"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

func openSQLite(ctx context.Context, path string) (e engine, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return e, err
	}
	pool, original, err := openFile(ctx, path, url.Values{"_pragma": {
		"synchronous(FULL)", "fullfsync(1)", "cache_size(-32768)", "mmap_size(1073741824)", "wal_autocheckpoint(8000)",
	}})
	if err != nil {
		return e, err
	}
	return engine{
		pool: pool, begin: "BEGIN IMMEDIATE", types: strings.NewReplacer(),
		bound: func() (context.Context, context.CancelFunc) { return context.Background(), func() {} },
		intact: func() error { // SQLite goes on writing to a file that has been deleted
			if current, err := os.Stat(path); err != nil || !os.SameFile(original, current) {
				return fmt.Errorf("%s has been removed or replaced; restore it and start again", path)
			}
			return nil
		},
	}, nil
}

// OpenScratch opens a SQLite file for a library's own tables. A power cut may undo its
// last commits. It has one connection, since SQLite makes rival writers sleep and poll.
func OpenScratch(ctx context.Context, path string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	pool, _, err := openFile(ctx, path, url.Values{"_pragma": {"synchronous(NORMAL)"}, "_txlock": {"immediate"}})
	if err == nil {
		pool.SetMaxOpenConns(1)
	}
	return pool, err
}

func openFile(ctx context.Context, path string, settings url.Values) (*sql.DB, fs.FileInfo, error) {
	original, err := createPrivately(path)
	if err != nil {
		return nil, nil, err
	}
	settings["_pragma"] = append(settings["_pragma"], fmt.Sprintf("busy_timeout(%d)", patience.Milliseconds()), "foreign_keys(1)", "journal_size_limit(67108864)")
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: settings.Encode()}
	pool, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, nil, err
	}
	if err := useWAL(ctx, pool); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s: %w", path, err), pool.Close())
	}
	return pool, original, nil
}

// createPrivately never opens a file that exists: closing it would drop the
// locks that this process holds on it.
func createPrivately(path string) (fs.FileInfo, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder; name a file in it", path)
	}
	return info, err
}

// useWAL retries because SQLite does not wait for this lock, and two processes
// that start together both want it.
func useWAL(ctx context.Context, pool *sql.DB) error {
	_, err := backoff.Retry(ctx, func() (sql.Result, error) {
		result, err := pool.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		if cause, ok := errors.AsType[*sqlite.Error](err); err != nil && (!ok || cause.Code()&0xff != sqlite3.SQLITE_BUSY) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(patience/1000)), backoff.WithMaxElapsedTime(patience))
	return err
}
