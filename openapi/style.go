package openapi

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/schema"
)

// plain writes a value as text. What no style can express goes as JSON.
func plain(value rawjson.Value) string {
	switch value.Kind() {
	case rawjson.Object, rawjson.Array:
		return string(value.Append(nil))
	case rawjson.Number:
		if strings.ContainsAny(value.Raw(), "eE") { // few servers read an exponent outside JSON
			if number, ok := new(big.Rat).SetString(value.Raw()); ok {
				return schema.Decimal(number)
			}
		}
	default:
	}
	return value.Text()
}

// escaper returns a function that percent-encodes all but unreserved characters and those in keep.
func escaper(keep string) func(string) string {
	var bare [256]bool
	for _, c := range []byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~" + keep) {
		bare[c] = true
	}
	const hexDigits = "0123456789ABCDEF"
	isHex := func(c byte) bool { return strings.IndexByte(hexDigits+"abcdef", c) >= 0 }
	return func(text string) string {
		out := make([]byte, 0, len(text))
		for i, c := range []byte(text) {
			if bare[c] && (c != '%' || i+2 < len(text) && isHex(text[i+1]) && isHex(text[i+2])) {
				out = append(out, c)
			} else {
				out = append(out, '%', hexDigits[c>>4], hexDigits[c&15])
			}
		}
		return string(out)
	}
}

var (
	escape = escaper("")
	// allowReserved still escapes what would end the value, or change it to a space.
	escapeReserved = escaper(":/?@!$'()*,=%")
	escapeTemplate = escaper(":/?@!$&'()*+,;=%")
)

func verbatim(text string) string { return text }

// pair is a name and value, each already escaped for where it goes.
type pair struct{ name, value string }

func joinPairs(pairs []pair, separator string) string {
	var out strings.Builder
	for i, p := range pairs {
		if i > 0 {
			out.WriteString(separator)
		}
		out.WriteString(p.name)
		out.WriteByte('=')
		out.WriteString(p.value)
	}
	return out.String()
}

// content applies a parameter's media type, which turns any value into one text.
func (e encoding) content(value rawjson.Value) string {
	if e.contentType != "" && formatOf(e.contentType) == asJSON {
		return string(value.Append(nil))
	}
	return plain(value)
}

// pieces flattens a value to its items, or to its names and values joined by link.
func pieces(value rawjson.Value, link string, escape func(string) string) (out []string) {
	switch value.Kind() {
	case rawjson.Array:
		for item := range value.Items() {
			if item.Kind() != rawjson.Null {
				out = append(out, escape(plain(item)))
			}
		}
	case rawjson.Object:
		for name, member := range value.Members() {
			if member.Kind() != rawjson.Null {
				out = append(out, escape(name)+link+escape(plain(member)))
			}
		}
	case rawjson.Null:
	default:
		out = append(out, escape(plain(value)))
	}
	return out
}

// delimited joins a value's pieces as an unexploded style does.
func (e encoding) delimited(value rawjson.Value, escape func(string) string) (text string, present bool, err error) {
	delimiter := ","
	if other, ok := map[string]string{"spaceDelimited": " ", "pipeDelimited": "|", tabDelimited: "\t"}[e.style]; ok {
		delimiter = escape(other)
		for item := range value.Items() { // escaping cannot tell these from the delimiter
			if strings.Contains(plain(item), other) {
				return "", false, fmt.Errorf("an item holds %q, which separates the items", other)
			}
		}
	}
	link := delimiter
	if e.explode {
		link = "="
	}
	all := pieces(value, link, escape)
	return strings.Join(all, delimiter), len(all) > 0, nil
}

// inline writes a value for a path or a header.
func (e encoding) inline(name string, value rawjson.Value, escape func(string) string) (text string, present bool, err error) {
	if e.contentType != "" {
		return escape(e.content(value)), true, nil
	}
	text, present, err = e.delimited(value, escape)
	switch {
	case err != nil || text == "":
		return "", present, err
	case e.style == "label" && e.explode:
		return "." + strings.Join(pieces(value, "=", escape), "."), true, nil
	case e.style == "label":
		return "." + text, true, nil
	case e.style == "matrix" && e.explode:
		pairs, err := encoding{style: "form", explode: true}.pairs(name, value, escape)
		return ";" + joinPairs(pairs, ";"), true, err
	case e.style == "matrix":
		return ";" + escape(name) + "=" + text, true, nil
	}
	return text, true, nil
}

// pairs writes a value for a query, a cookie or a form.
func (e encoding) pairs(name string, value rawjson.Value, escapeName func(string) string) (out []pair, err error) {
	escapeValue := escapeName
	if e.allowReserved {
		escapeValue = escapeReserved
	}
	repeat := func(name string, value rawjson.Value) {
		if value.Kind() == rawjson.Object {
			out = append(out, pair{escapeName(name), escapeValue(plain(value))})
			return
		}
		for _, text := range pieces(value, "", escapeValue) {
			out = append(out, pair{escapeName(name), text})
		}
	}
	switch {
	case value.Kind() == rawjson.Null:
	case e.style == "deepObject":
		err = nest(name, value, repeat)
	case e.explode && value.Kind() == rawjson.Object:
		for key, member := range value.Members() {
			repeat(key, member)
		}
	case e.explode:
		repeat(name, value)
	default:
		text, present, err := e.delimited(value, escapeValue)
		if !present {
			return nil, err
		}
		out = append(out, pair{escapeName(name), text})
	}
	return out, err
}

// nest names each leaf as a[b][0][c].
func nest(name string, value rawjson.Value, leaf func(string, rawjson.Value)) error {
	if kind := value.Kind(); kind != rawjson.Object && kind != rawjson.Array {
		leaf(name, value)
	}
	for key, member := range value.Members() {
		if key == "" || strings.ContainsAny(key, "[]") { // the server would read another field than the one given
			return errors.New("a field's name is empty or has a square bracket, which this API cannot be sent")
		}
		if err := nest(name+"["+key+"]", member, leaf); err != nil {
			return err
		}
	}
	i := 0
	for item := range value.Items() {
		if err := nest(name+"["+strconv.Itoa(i)+"]", item, leaf); err != nil {
			return err
		}
		i++
	}
	return nil
}
