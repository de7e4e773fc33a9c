package expr_test

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/internal/expr"
	"github.com/toolgate/toolgate/internal/rawjson"
)

var dataEnv = expr.NewDataEnv(map[string]expr.Type{"x": expr.Any})

func data(source, x string) (string, error) {
	program, err := dataEnv.Compile(source, expr.Any)
	if err != nil {
		return "", err
	}
	got, err := program.Data(expr.Vars{"x": expr.Verbatim(rawjson.Trusted([]byte(x)))})
	return string(got), err
}

func TestData(t *testing.T) {
	const long = "123456789012345678901234567890.10"
	for _, c := range []struct{ source, x, want string }{
		{`x`, `{"b": 1.50, "a": [1e2, -0]}`, `{"b":1.50,"a":[1e2,-0]}`},
		{`x.map(i, {"n": [i.n]})`, `[{"n": ` + long + `}]`, `[{"n":[` + long + `]}]`},
		{`x.filter(n, n > 1)`, `[1.0, ` + long + `, 1e999]`, `[` + long + `,1e999]`},
		{`true ? x.?n.orValue(0) : 1`, `{"n": 1e999999999}`, `1e999999999`},
		{`string(x)`, long, `"` + long + `"`},
		{`x.?n`, `{}`, ``},
		{`{?"a": x.?a, "b": [?x.?b]}`, `{}`, `{"b":[]}`},
		{`optional.ofNonZeroValue(x.a)`, `{"a": null}`, ``},
		{`optional.ofNonZeroValue(x)`, `[]`, ``},
		{`x.?a.?b.orValue("none")`, `{"a": null}`, `"none"`},

		{`x * 100`, `19.99`, `1999`},
		{`0.1 + x`, `0.2`, `0.3`},
		{`x + 1`, `9223372036854775807`, `9223372036854775808`},
		{`x * 2 * 1.5 - 1`, `3`, `8`},
		{`[x / 2, x % 2, -x, floor(-x / 2)]`, `7.0`, `[3.5,1,-7,-4]`},
		{`[round(x / 3, 2), round(x + 0.5, 0), round(x, 2), round(-0.001, 1)]`, `10`, `[3.33,11,10.00,0.0]`},
		{`[double(x), int("12")]`, `"` + long + `"`, `[` + long + `,12]`},
		{`x.sum()`, `[0.1, 0.2, 3]`, `3.3`},
		{`[x[0] == 2, 2 == x[0], x == [2], 2 in x, x[0] != null, {"a": x} == {"a": [2]}]`, `[2.0]`, `[true,true,true,true,true,true]`},
		{`[x ? 1 : null, !x ? "a" : null, x ? null : {"a": 1}, x ? 0.5 : 1, size([x]) == 1.0, 2.0 in [2]]`, `true`, `[1,null,null,0.5,true,true]`},
		{`optional.ofNonZeroValue(x)`, `0.00`, ``},
		{`x[size(x) / 2]`, `[1, 2, 3]`, `error: an index must be a whole number`},
		{`x / 3`, `1`, `error: never end`},
		{`x / 0`, `1`, `error: division by zero`},
		{`int(x)`, `19.99`, `error: drop a fraction`},
		{`x + 1`, `1e999999999`, `error: too many digits`},
		{`[1.5, -0.12345678901234567890123]`, `1`, `error: 0.12345678901234567890123 would lose digits`},
		{`["é", -1.5, 1e3, .5]`, `1`, `["é",-1.5,1000,0.5]`},

		{`x.sortBy(i, i.k).map(i, i.v)`, `[{"k": 2.5, "v": 1}, {"k": 2, "v": 2}, {"k": 2.50, "v": 3}]`, `[2,1,3]`},
		{`x.sortBy(i, i.d).last().value().d`, `[{"d": "2026-02"}, {"d": "2026-01"}]`, `"2026-02"`},
		{`x.last().id`, `[]`, ``},
		{`x.flatten().distinct().sort().reverse()`, `[[1.0, 3], [1, 2.5]]`, `[3,2.5,1.0]`},
		{`x.map(k, k) + {"z": 1, "y": 2, "x": x}.map(k, k)`, `{"c": 1, "a": 2, "d": 3, "b": 4}`, `["a","b","c","d","x","y","z"]`},
		{`x.split(" ").slice(1, 3).join("-").upperAscii()`, `"a b c"`, `"B-C"`},
		{`string(timestamp(x) - duration("24h"))`, `"2026-01-02T00:00:00Z"`, `"2026-01-01T00:00:00Z"`},
		{`x.sort()`, `[1, null]`, `error: have no order`},
		{`x + 1`, `"a"`, `error: a number cannot be added to text`},
		{`string(x)`, `null`, `error: null cannot become text`},
		{`dyn(x.?a) == "a"`, `{"a": "a"}`, `error: an optional`},
		{`[x.?a]`, `{}`, `error: absent value`},
		{`x == "1.5"`, `1.5`, `error: a number is compared with text`},
		{`[x]` + strings.Repeat(`.map(a, a + a)`, 40), `[1]`, `error: limit`},
		{`[x]` + strings.Repeat(`.map(a, a + a)`, 40), `"a"`, `error: limit`},
		{`lists.range(x).sortBy(n, -n).distinct().sort().sum()`, `20000`, `199990000`},
	} {
		got, err := data(c.source, c.x)
		if cause, fails := strings.CutPrefix(c.want, "error: "); fails {
			assert.ErrorContains(t, err, cause, c.source)
		} else if assert.NoError(t, err, c.source) {
			assert.Equal(t, c.want, got, c.source)
		}
	}
}

func TestDataIsExact(t *testing.T) {
	number := rapid.StringMatching(`-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE]-?[0-9])?`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		got, err := data(`[[x[0]].map(n, {"n": n})[0].n, x[0] * x[1] - x[0], x[0] < x[1]]`, "["+a+","+b+"]")
		require.NoError(t, err)
		results := rawjson.Trusted([]byte(got)).Texts()
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		computed, _ := new(big.Rat).SetString(results[1])
		require.Equal(t, a, results[0])
		require.Equal(t, fmt.Sprint(x.Cmp(y) < 0), results[2])
		require.Zero(t, computed.Cmp(y.Sub(y.Mul(x, y), x)))
	})
}

func TestMentions(t *testing.T) {
	for source, want := range map[string][]string{
		`x.a + x["b-c"].d + x.?e.value() + x.a`: {"a", "b-c", "e"},
		`x.list.map(x, x.inner)`:                {"list"},
		`[1].map(x, .x.outer)`:                  {"outer"},
		`x[x.a]`:                                {"", "a"},
		`"x.a"`:                                 nil,
	} {
		program, err := dataEnv.Compile(source, expr.Any)
		require.NoError(t, err)
		assert.ElementsMatch(t, want, program.Mentions("x"), source)
	}
}
