package guard

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/rawjson"
	"github.com/toolgate/toolgate/internal/words"
)

// version is one state of a call, with the words that describe it to a reviewer.
type version struct {
	Call   *toolgate.Call `json:"call"`
	Labels gate.Labels    `json:"labels"`
}

func versionOf(tool *toolgate.Tool, call *toolgate.Call) *version {
	const longest = 300
	headline, _, _ := strings.Cut(tool.Description(), "\n")
	labels := gate.Labels{Subject: words.Clip(headline, longest), Arguments: map[string]string{}}
	for _, account := range tool.WithAccount(call.Account).Accounts() {
		labels.AccountName = account.Name
	}
	whole, _ := tool.InputSchema() // the call was checked against it
	properties := map[string]rawjson.Value{}
	for name, property := range rawjson.Trusted(whole).Get("properties").Members() {
		properties[name] = property
	}
	for name := range rawjson.Trusted(call.Args).Members() {
		if description := properties[name].Get("description").Text(); description != "" {
			labels.Arguments[name] = words.Clip(description, longest)
		}
	}
	return &version{call, labels}
}

// request is the call as the gate judges it. It is derived from the call each time,
// so an approval fits a stored call only as long as no byte of that has changed.
func (v *version) request(key string) gate.Request {
	call, preview := v.Call, v.Call.Preview
	files := fileHider{visible: call.URL + call.Body}
	payload := files.append(nil, rawjson.Trusted(call.Args))
	if files.hid {
		preview.Body = fmt.Sprintf("[the arguments with their files; sha256 of this request's preview %x]", sha256.Sum256([]byte(call.Body)))
	}
	return gate.Request{
		ToolName: call.Tool, Payload: json.RawMessage(payload), Labels: v.Labels, IdempotencyKey: key,
		Target: &gate.Target{Account: call.Account, BaseURL: call.BaseURL, Effect: call.Effect, Request: &preview},
	}
}

// fileHider writes arguments with each file's name, size and hash in its place.
type fileHider struct {
	visible string // a value that goes out as it is written is no file, whatever its shape
	hid     bool
}

func (f *fileHider) append(dst []byte, value rawjson.Value) []byte {
	switch value.Kind() {
	case rawjson.Array:
		dst = append(dst, '[')
		for item := range value.Items() {
			dst = f.append(rawjson.AppendComma(dst), item)
		}
		return append(dst, ']')
	case rawjson.Object:
		if content, ok := f.contentOf(value); ok && len(dst) > 0 {
			f.hid = true
			dst = rawjson.AppendString(append(dst, `{"filename":`...), value.Get("filename").Text())
			return fmt.Appendf(dst, `,"size":%d,"sha256":"%x"}`, len(content), sha256.Sum256(content))
		}
		dst = append(dst, '{')
		for name, member := range value.Members() {
			dst = f.append(rawjson.AppendName(dst, name), member)
		}
		return append(dst, '}')
	default:
		return value.Append(dst)
	}
}

func (f *fileHider) contentOf(value rawjson.Value) ([]byte, bool) {
	encoded := value.Get("base64")
	for name, member := range value.Members() {
		if name != "base64" && name != "filename" || member.Kind() != rawjson.String {
			return nil, false
		}
	}
	text := encoded.Text()
	content, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=\r\n"))
	asWritten := strings.Contains(f.visible, `"base64":`) || strings.Contains(f.visible, "%22base64%22") || strings.Contains(f.visible, "base64%5D=")
	return content, encoded.Exists() && err == nil && !asWritten
}
