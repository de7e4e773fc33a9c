// Package storetest gives tests an empty store of each kind.
package storetest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Variable holds the URL of a PostgreSQL on which tests may create databases.
const Variable = "TOOLGATE_TEST_POSTGRES"

// Each runs test on an empty SQLite store and on an empty PostgreSQL one.
func Each(t *testing.T, test func(t *testing.T, location string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// SQLite names a file that does not exist yet.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "store.db") }

// Postgres creates a database for the length of the test. Without a server it
// skips the test, or in CI fails it.
func Postgres(t testing.TB) string {
	t.Helper()
	if os.Getenv(Variable) == "" {
		if os.Getenv("CI") == "true" {
			t.Fatalf("%s must be set in CI", Variable)
		}
		t.Skipf("set %s to a postgres:// URL to run this", Variable)
	}
	address, err := url.Parse(os.Getenv(Variable))
	if err != nil {
		t.Fatal(err)
	}
	name := "toolgate_test_" + strings.ToLower(rand.Text())
	administer(t, "CREATE DATABASE "+name)
	address.Path = "/" + name
	t.Cleanup(func() { Destroy(t, address.String()) })
	return address.String()
}

// Destroy takes a store away from under whoever is using it.
func Destroy(t testing.TB, location string) {
	t.Helper()
	if address, err := url.Parse(location); err == nil && address.Scheme != "" {
		administer(t, "DROP DATABASE IF EXISTS "+address.Path[1:]+" WITH (FORCE)")
	} else if err := os.Remove(location); err != nil {
		t.Fatal(err)
	}
}

func administer(t testing.TB, statement string) {
	t.Helper()
	ctx := context.Background() // the test's own has ended by the time of its cleanup
	conn, err := pgx.Connect(ctx, os.Getenv(Variable))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, statement); err != nil {
		t.Fatal(err)
	}
}
