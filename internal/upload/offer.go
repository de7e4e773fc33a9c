package upload

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/words"
)

// PathField is the field by which a call names a file.
const PathField = "file_path"

// Offer is a tool's arguments with a path allowed wherever a file is.
type Offer struct {
	Schema []byte

	original []byte
	folders  Folders
}

// Offer returns nil for the schema of a tool that takes no file.
func (f Folders) Offer(whole []byte) *Offer {
	if !bytes.Contains(whole, []byte(`"`+binary.content+`"`)) && !bytes.Contains(whole, []byte(`"`+inJSON.format+`"`)) {
		return nil
	}
	offered := false
	var write func([]byte, rawjson.Value) []byte
	write = func(dst []byte, s rawjson.Value) []byte {
		if s.Kind() != rawjson.Object {
			return s.Append(dst)
		}
		shape, isFile := formOf(s)
		isFile = isFile && !hasOwnPath(s)
		dst = append(dst, '{')
		for keyword, value := range s.Members() {
			dst = rawjson.AppendName(dst, keyword)
			if isFile && keyword == "required" {
				dst = rawjson.AppendStrings(dst, slices.DeleteFunc(value.Texts(), shape.has))
				continue
			}
			if dst = schema.AppendHeld(dst, keyword, value, write); isFile && keyword == "properties" {
				offered, dst = true, append(f.appendPath(dst[:len(dst)-1], shape), '}')
			}
		}
		return append(dst, '}')
	}
	if rewritten := write(nil, rawjson.Trusted(whole)); offered {
		return &Offer{Schema: rewritten, original: whole, folders: f}
	}
	return nil
}

func (f form) has(field string) bool { return slices.Contains(f.fields(), field) }

// hasOwnPath reports whether the API itself has a field of our name, which then keeps its meaning.
func hasOwnPath(object rawjson.Value) bool { return object.Get("properties").Get(PathField).Exists() }

func (f Folders) appendPath(properties []byte, shape form) []byte {
	description := fmt.Sprintf("A file to upload, in place of %s. Its path is inside, or relative to: %v", words.List(shape.fields(), 3), f)
	properties = append(rawjson.AppendName(properties, PathField), `{"type":"string","minLength":1,"description":`...)
	return append(rawjson.AppendString(properties, description), '}')
}

// Fill returns valid arguments with the fields of each named file in place of its
// path, and each file's SHA-256. In base64, the files must fit within limit beside the arguments.
func (o *Offer) Fill(args rawjson.Value, account string, limit int) (filled []byte, digests []string, err error) {
	room := max(limit-len(args.Raw()), 0) / 4 * 3
	w := &walker{}
	w.visit = func(dst []byte, at file, object rawjson.Value, _ []string) []byte {
		path := object.Get(PathField)
		if err != nil || !path.Exists() || hasOwnPath(at.object) {
			return object.Append(dst)
		}
		if object.Get(at.content).Text() != "" {
			err = fmt.Errorf("give either %s or %s", PathField, at.content)
			return dst
		}
		data, failure := o.folders.of(account).read(path.Text(), room)
		if failure != nil {
			err = fmt.Errorf("%s %q: %w", PathField, words.Clip(path.Text(), 300), failure)
			return dst
		}
		digests = append(digests, fmt.Sprintf("%x", sha256.Sum256(data)))
		room, dst = room-len(data), append(dst, '{')
		for name, value := range object.Members() {
			if name != PathField && !at.has(name) {
				dst = rawjson.AppendMember(dst, name, value)
			}
		}
		return append(w.appendFields(dst, at, path.Text(), data), '}')
	}
	filled = walk(o.original, args, w)
	return filled, digests, err
}
