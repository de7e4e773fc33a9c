package guard_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/openapi"
)

const jsonUploads = `
openapi: 3.0.3
paths:
  /one:
    post:
      operationId: upload_json
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/File"}}}}
  /many:
    post:
      operationId: upload_batch
      requestBody:
        content:
          application/json:
            schema: {properties: {items: {type: array, items: {$ref: "#/components/schemas/File"}}, other: {}}}
components:
  schemas:
    File: {properties: {name: {type: string}, content: {type: string, format: byte}, file_format: {type: string}}}
`

func (w *world) uploads() (tools *toolgate.Set, file string) {
	folder := w.TempDir()
	return check(openapi.Parse([]byte(jsonUploads), toolgate.Settings{BaseURL: w.apiURL, UploadFolders: []string{folder}})), filepath.Join(folder, "cv.pdf")
}

func summary(content []byte) string {
	return fmt.Sprintf(`{"name":"cv.pdf","content":{"size":%d,"sha256":"%x"},"file_format":"pdf"}`, len(content), sha256.Sum256(content))
}

func TestFiveMegabytesInsideJSONAreHeldApprovedAndSent(t *testing.T) {
	remotely(t, func(w *world) {
		tools, file := w.uploads()
		content := bytes.Repeat([]byte("\xff\x00abc"), 1<<20)
		require.NoError(w, os.WriteFile(file, content, 0o600))
		thread := w.held(w.open().Protect(tools).Call(w.Context(), "upload_json", `{"file_path":"cv.pdf"}`)).ThreadID
		assert.JSONEq(w, summary(content), string(w.thread(thread).RequestPayload))

		require.NoError(w, os.WriteFile(file, []byte("swapped"), 0o600))
		w.approve(thread)
		w.succeeds(w.open().Resume(w.Context(), tools, thread))
		var sent struct{ Content []byte }
		require.NoError(w, json.Unmarshal([]byte(w.sent()[0]), &sent))
		assert.Equal(w, sha256.Sum256(content), sha256.Sum256(sent.Content))
	})
}

func TestOnlyTheSchemaMakesJSONAFile(t *testing.T) {
	remotely(t, func(w *world) {
		tools, _ := w.uploads()
		const file, text = `{"name":"cv.pdf","content":"aGk=","file_format":"pdf"}`, `{"content":"no base64!"}`
		held := w.held(w.open().Protect(tools).Call(w.Context(), "upload_batch", `{"items":[`+file+`,`+text+`],"other":`+file+`}`))
		assert.JSONEq(w, `{"items":[`+summary([]byte("hi"))+`,`+text+`],"other":`+file+`}`, string(w.thread(held.ThreadID).RequestPayload))
	})
}

func TestAFileThatHasChangedIsAnotherCall(t *testing.T) {
	remotely(t, func(w *world) {
		tools, file := w.uploads()
		tools = w.open().Protect(tools)
		var threads []string
		for _, content := range []string{"draft", "draft", "final"} {
			require.NoError(w, os.WriteFile(file, []byte(content), 0o600))
			threads = append(threads, w.held(tools.Call(w.Context(), "upload_json", `{"file_path":"cv.pdf"}`)).ThreadID)
		}
		assert.Equal(w, threads[0], threads[1])
		assert.NotEqual(w, threads[0], threads[2])
	})
}
