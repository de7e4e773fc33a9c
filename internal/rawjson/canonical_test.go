package rawjson_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolgate/toolgate/internal/rawjson"
)

func TestCanonical(t *testing.T) {
	for written, want := range map[string]string{
		`{"b": "\u0078 \" 1.0", "a": [true, false, null]}`: `{"a":[true,false,null],"b":"x \" 1.0"}`,
		`[200, 200.0, 2e2, 0.2E+3, 20000e-2]`:              `[200,200,200,200,200]`,
		`[-10.50, 5e-3, 0.0500, -0, -0.0e5]`:               `[-10.5,0.005,0.05,0,0]`,
		`[9007199254740993.0, 0.10000000000000000001]`:     `[9007199254740993,0.10000000000000000001]`,
		`[1e9, 1e9, 1e999999999999999999999]`:              `[1000000000,1000000000,1e999999999999999999999]`,
	} {
		assert.Equal(t, want, string(rawjson.Canonical([]byte(written))))
	}
}
