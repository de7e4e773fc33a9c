package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
)

// Migrations are written for SQLite, and applied in the order of their names.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrate applies what is missing in one turn, so that processes which start
// together neither race nor see half of it.
func (w *writer) migrate(ctx context.Context) error {
	names, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	w.version = len(names)
	tx, err := w.takeTurn(ctx)
	if err != nil {
		return err
	}
	tx.script(`CREATE TABLE IF NOT EXISTS toolgate_schema (version INTEGER PRIMARY KEY)`)
	for version := w.checkVersion(tx); version < w.version && tx.err == nil; version++ {
		script, err := migrations.ReadFile(names[version])
		if err != nil {
			return err
		}
		tx.script(w.types.Replace(string(script)))
		tx.Exec(`INSERT INTO toolgate_schema VALUES ($1)`, version+1)
	}
	return w.commit(tx)
}

// checkVersion runs in every turn, since a newer replica may migrate at any time.
func (w *writer) checkVersion(tx *Tx) (version int) {
	if _, err := tx.Get(`SELECT COALESCE(MAX(version), 0) FROM toolgate_schema`, nil, &version); err == nil && version > w.version {
		tx.fail(fmt.Errorf("the store has format version %d, and this toolgate knows only up to %d; upgrade toolgate", version, w.version))
	}
	return version
}
