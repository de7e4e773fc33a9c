package upload

import (
	"encoding/base64"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/schema"
)

// form is a way in which an object holds a file: the names of its fields.
type form struct{ name, content, format string }

var (
	binary = form{name: "filename", content: "base64"}                     // package openapi's, for bytes and form data
	inJSON = form{name: "name", content: "content", format: "file_format"} // StackOne's
)

// formOf returns the form that an object schema's own properties declare.
func formOf(object rawjson.Value) (form, bool) {
	properties := object.Get("properties")
	for _, f := range []form{binary, inJSON} {
		lacks := func(field string) bool { return !properties.Get(field).Exists() }
		if !slices.ContainsFunc(f.fields(), lacks) && saysBase64(properties.Get(f.content)) {
			return f, true
		}
	}
	return form{}, false
}

func saysBase64(s rawjson.Value) bool {
	return s.Get("format").Text() == "byte" || strings.Contains(strings.ToLower(s.Get("contentEncoding").Text()+s.Get("description").Text()), "base64")
}

func (f form) fields() []string {
	if f.format == "" {
		return []string{f.name, f.content}
	}
	return []string{f.name, f.content, f.format}
}

// file is the place of a file in a schema.
type file struct {
	form
	object rawjson.Value
}

// appendFields appends the fields that hold the file at path to an open object.
func (w *walker) appendFields(dst []byte, at file, path string, data []byte) []byte {
	dst = rawjson.AppendString(rawjson.AppendName(dst, at.name), filepath.Base(path))
	dst = append(base64.StdEncoding.AppendEncode(append(rawjson.AppendName(dst, at.content), '"'), data), '"')
	if at.format == "" {
		return dst
	}
	extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	dst = rawjson.AppendName(dst, at.format)
	value := w.members(w.expand(at.object.Get("properties").Get(at.format)), "value")
	if len(value) == 0 {
		return rawjson.AppendString(dst, extension)
	}
	unlisted := func(s rawjson.Value) bool {
		return s.Get("enum").Exists() && !slices.Contains(s.Get("enum").Texts(), extension)
	}
	if extension == "" || slices.ContainsFunc(value, unlisted) {
		extension = "unmapped_value"
	}
	return append(rawjson.AppendString(append(dst, `{"value":`...), extension), '}')
}

// walker rewrites arguments with their schema at hand.
type walker struct {
	definitions map[string]rawjson.Value

	// visit appends an object that the schema says is a file.
	visit func(dst []byte, at file, object rawjson.Value, place []string) []byte
}

func walk(whole []byte, args rawjson.Value, w *walker) []byte {
	root := rawjson.Trusted(whole)
	w.definitions = schema.Definitions(root)
	return w.append(nil, w.expand(root), args, nil)
}

func (w *walker) append(dst []byte, schemas []rawjson.Value, value rawjson.Value, place []string) []byte {
	switch {
	case len(schemas) == 0:
	case value.Kind() == rawjson.Array:
		var items []rawjson.Value
		for _, s := range schemas {
			items = append(items, w.expand(s.Get("items"))...)
		}
		dst = append(dst, '[')
		for item := range value.Items() {
			dst = w.append(rawjson.AppendComma(dst), items, item, append(place, each))
		}
		return append(dst, ']')
	case value.Kind() == rawjson.Object:
		for _, s := range schemas {
			if f, isFile := formOf(s); isFile {
				return w.visit(dst, file{f, s}, value, place)
			}
		}
		dst = append(dst, '{')
		for name, member := range value.Members() {
			dst = w.append(rawjson.AppendName(dst, name), w.members(schemas, name), member, append(place, name))
		}
		return append(dst, '}')
	}
	return value.Append(dst)
}

// members returns all that some object schemas say of one property.
func (w *walker) members(schemas []rawjson.Value, name string) (found []rawjson.Value) {
	for _, s := range schemas {
		found = append(found, w.expand(s.Get("properties").Get(name))...)
	}
	return found
}

// expand returns a schema with those that it refers to or branches into.
func (w *walker) expand(s rawjson.Value) (all []rawjson.Value) {
	if s.Kind() != rawjson.Object {
		return nil
	}
	followed := map[string]bool{}
	all = append(all, s)
	for i := 0; i < len(all); i++ {
		if name, ok := strings.CutPrefix(all[i].Get("$ref").Text(), "#/$defs/"); ok && !followed[name] {
			followed[name], all = true, append(all, w.definitions[schema.Steps("/" + name)[0]])
		}
		for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
			all = slices.AppendSeq(all, all[i].Get(keyword).Items())
		}
	}
	return all
}
