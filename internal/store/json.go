package store

import (
	"database/sql/driver"
	"fmt"

	"github.com/go-json-experiment/json"
)

// Document is a Go value in a column of JSON, as an argument or as a destination.
type Document struct {
	value any
	size  int // in bytes, of the last one scanned
}

// JSON wraps a value, which for scanning must be a pointer.
func JSON(value any) *Document { return &Document{value: value} }

// Value implements [driver.Valuer].
func (d *Document) Value() (driver.Value, error) { return json.Marshal(d.value) }

// Scan implements [database/sql.Scanner].
func (d *Document) Scan(column any) error {
	encoded, ok := column.([]byte)
	if !ok {
		return fmt.Errorf("expected JSON in the store, found %T", column)
	}
	d.size = len(encoded)
	return json.Unmarshal(encoded, d.value)
}

// Documents decodes the one column of a query's rows. It stops after the row that
// takes it past budget bytes, and then reports that it was cut short.
func Documents[T any](r Reader, budget int, query string, args ...any) (values []*T, cut bool, err error) {
	var value *T
	document := JSON(&value)
	err = r.Each(query, args, func() bool {
		values, value = append(values, value), nil
		budget -= document.size
		return budget >= 0
	}, document)
	return values, budget < 0, err
}
