// Package digits keeps a large number that passed through a float64, in an SDK or a client
// written in JavaScript, from being sent as if it were the one that the model wrote.
package digits

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/words"
)

const (
	firstInexact = 1 << 53 // 2^53+1 rounds to it
	leastDigits  = len("9007199254740992")
	exactPrefix  = "exact:"
)

// Restore refuses arguments with a number from 2^53 on that is written just as a float64
// would be. The error tells the model to give it as a marked string, which Restore turns into
// a number. Text that is no JSON is returned as it is.
func Restore(arguments []byte) ([]byte, error) {
	if !mayHaveLargeNumber(arguments) {
		return arguments, nil
	}
	parsed, err := rawjson.Parse(arguments)
	if err != nil {
		return arguments, nil //nolint:nilerr // the tool says what is wrong with it
	}
	restored, fault := restore(make([]byte, 0, len(arguments)), parsed)
	if fault != "" {
		return nil, fmt.Errorf("%s: a number this large may lose digits on its way here; make the call again with it as a string, "+
			"%q followed by all its digits, and it will be sent as a number", words.Clip(strings.Trim(fault, ".="), 200), exactPrefix)
	}
	return restored, nil
}

func mayHaveLargeNumber(text []byte) bool {
	run := 0
	for _, c := range text {
		if run++; c < '0' || c > '9' {
			run = 0
		} else if run == leastDigits {
			return true
		}
	}
	return bytes.Contains(text, []byte("e+"))
}

// restore appends a value, or returns the path to a rounded number, ending in "=".
func restore(dst []byte, value rawjson.Value) (_ []byte, fault string) {
	switch value.Kind() {
	case rawjson.Object:
		dst = append(dst, '{')
		for name, member := range value.Members() {
			if dst, fault = restore(rawjson.AppendName(dst, name), member); fault != "" {
				return nil, "." + name + fault
			}
		}
		return append(dst, '}'), ""
	case rawjson.Array:
		i := 0
		dst = append(dst, '[')
		for item := range value.Items() {
			if dst, fault = restore(rawjson.AppendComma(dst), item); fault != "" {
				return nil, "[" + strconv.Itoa(i) + "]" + fault
			}
			i++
		}
		return append(dst, ']'), ""
	case rawjson.Number:
		if looksRounded(value.Raw()) {
			return nil, "="
		}
	case rawjson.String:
		if number, marked := strings.CutPrefix(value.Raw(), `"`+exactPrefix); marked && isLargeInteger(number[:len(number)-1]) {
			return append(dst, number[:len(number)-1]...), ""
		}
	default:
	}
	return value.Append(dst), ""
}

func looksRounded(number string) bool {
	float, err := strconv.ParseFloat(number, 64)
	if err != nil || math.Abs(float) < firstInexact {
		return false
	}
	written, _ := json.Marshal(float) // it is finite, and Go writes it as JavaScript does
	return string(written) == number
}

func isLargeInteger(text string) bool {
	digits := strings.TrimPrefix(text, "-")
	return len(digits) >= leastDigits && digits[0] != '0' && strings.Trim(digits, "0123456789") == ""
}
