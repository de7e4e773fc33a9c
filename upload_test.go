//go:build unix

package toolgate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/apitest"
	"github.com/toolgate/toolgate/openapi"
)

const uploadDocument = `
openapi: 3.0.3
paths:
  /form:
    post:
      operationId: form
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              required: [file]
              properties:
                file: {type: string, format: binary}
                more: {type: array, items: {type: string, format: binary}}
                about: {type: object}
  /bytes:
    put:
      operationId: bytes
      requestBody: {content: {application/octet-stream: {}}}
  /commit:
    post:
      operationId: commit
      requestBody:
        content:
          application/json:
            schema:
              properties: {file_path: {type: string}, name: {}, content: {type: string, format: byte}, file_format: {}}
`

// uploading returns tools that may read the folders in and also, beside which lies secret.txt.
func uploading(t *testing.T, limits toolgate.Limits) (api *apitest.API, tools *toolgate.Set, dir string) {
	dir = t.TempDir()
	for path, content := range map[string]string{
		"secret.txt": "secret", "in-other/c.txt": "secret", "in/a.txt": "first", "in/sub/b.txt": "second", "in/twice": "1", "also/twice": "2", "also/d.txt": "fourth",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, path), []byte(content), 0o600))
	}
	api = apitest.New(t)
	tools, err := openapi.Parse([]byte(uploadDocument), toolgate.Settings{BaseURL: api.URL, Limits: limits, UploadFolders: []string{dir + "/in", dir + "/also"}})
	require.NoError(t, err)
	return api, tools, dir
}

func naming(path string) map[string]any {
	return map[string]any{"body": map[string]string{"file_path": path}}
}

func TestABinaryArgumentTakesAPath(t *testing.T) {
	t.Parallel()
	api, tools, dir := uploading(t, toolgate.Limits{})
	require.NoError(t, os.Symlink("sub/b.txt", dir+"/in/link"))
	for path, want := range map[string]string{"a.txt": "first", dir + "/in/sub/../a.txt": "first", "link": "second", "d.txt": "fourth", dir + "/also/twice": "2"} {
		_, err := tools.Call(t.Context(), "bytes", naming(path))
		require.NoError(t, err)
		assert.Equal(t, want, api.Requests()[len(api.Requests())-1].Body)
	}

	call, err := tools.Prepare(t.Context(), "form", `{"file":{"file_path":"a.txt"},"more":[{"base64":"aGk="},{"file_path":"sub/b.txt"}],"about":{"file_path":"a.txt"}}`)
	require.NoError(t, err)
	assert.JSONEq(t, `{"file":{"filename":"a.txt","base64":"Zmlyc3Q="},"more":[{"base64":"aGk="},{"filename":"b.txt","base64":"c2Vjb25k"}],"about":{"file_path":"a.txt"}}`, string(call.Args))

	// What was prepared is what is sent, whatever has become of the file.
	stored, err := json.Marshal(call)
	require.NoError(t, err)
	require.NoError(t, os.Remove(dir+"/in/a.txt"))
	var later toolgate.Call
	require.NoError(t, json.Unmarshal(stored, &later))
	_, err = tools.Send(t.Context(), &later)
	require.NoError(t, err)
	assert.Contains(t, api.Requests()[len(api.Requests())-1].Body, "\r\n\r\nfirst\r\n")
}

func TestOnlyRegularFilesInsideTheFoldersAreRead(t *testing.T) {
	t.Parallel()
	api, tools, dir := uploading(t, toolgate.Limits{})
	require.NoError(t, os.Symlink("../secret.txt", dir+"/in/out"))
	require.NoError(t, os.Symlink(dir, dir+"/in/up"))
	require.NoError(t, syscall.Mkfifo(dir+"/in/pipe", 0o600))
	require.NoError(t, os.WriteFile(dir+"/in/huge", nil, 0o600))
	require.NoError(t, os.Truncate(dir+"/in/huge", 8<<30))
	for path, want := range map[string]string{
		"../secret.txt": "outside", "../nothing": "outside", "sub/../../secret.txt": "outside", dir + "/secret.txt": "outside", dir + "/in-other/c.txt": "outside",
		"out": "escapes", "up/secret.txt": "escapes", dir + "/in/out": "escapes",
		"pipe": "not a regular file", "sub": "not a regular file", "huge": "larger than the 48 MiB", "twice": "several folders",
		"missing": "does not exist", "": "file_path", "a.txt\x00": "invalid",
	} {
		_, err := tools.Call(t.Context(), "bytes", naming(path))
		require.ErrorIs(t, err, toolgate.ErrInvalidArguments, path)
		assert.ErrorContains(t, err, want, path)
	}
	_, err := tools.Call(t.Context(), "bytes", naming("missing"))
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = tools.Call(t.Context(), "form", `{"file":{"file_path":"a.txt","base64":"aGk="}}`)
	require.ErrorContains(t, err, "either file_path or base64")
	_, err = tools.Call(t.Context(), "form", `{"file":{}}`)
	require.ErrorContains(t, err, "base64")
	assert.Empty(t, api.Requests())
}

func TestEachAccountCanHaveAFolderOfItsOwn(t *testing.T) {
	t.Parallel()
	api, _, dir := uploading(t, toolgate.Limits{})
	require.NoError(t, os.Mkdir(dir+"/in/other", 0o700))
	require.NoError(t, os.Symlink("../sub/b.txt", dir+"/in/other/link"))
	settings := toolgate.Settings{
		BaseURL: api.URL, UploadFolders: []string{dir + "/in/{account}", dir + "/also"},
		ResolveAccount: func(_ context.Context, id string) (toolgate.Account, error) { return toolgate.Account{ID: id}, nil },
	}
	tools, err := openapi.Parse([]byte(uploadDocument), settings)
	require.NoError(t, err)
	for _, account := range []string{"other", "new", ".", "..", "other/../sub", "{account}"} {
		for _, path := range []string{"b.txt", "sub/b.txt", "../sub/b.txt", dir + "/in/sub/b.txt", "link", "a.txt", "secret.txt"} {
			_, err = tools.WithAccount(account).Call(t.Context(), "bytes", naming(path))
			require.ErrorIs(t, err, toolgate.ErrInvalidArguments, "%s read %s", account, path)
		}
	}
	for path, want := range map[string]string{"b.txt": "second", dir + "/in/sub/b.txt": "second", "d.txt": "fourth"} {
		_, err = tools.WithAccount("sub").Call(t.Context(), "bytes", naming(path))
		require.NoError(t, err)
		assert.Equal(t, want, api.Requests()[len(api.Requests())-1].Body)
	}

	for folder, want := range map[string]string{
		"": "overlaps", "/in": "overlaps", "/in/sub": "overlaps", "/{account}": "overlaps", "/{account}/in": "last element", "/also/{Account}": "just so",
	} {
		settings.UploadFolders = []string{dir + "/in/{account}", dir + folder}
		_, err = openapi.Parse([]byte(uploadDocument), settings)
		assert.ErrorContains(t, err, want, folder)
	}
}

func TestACallsFilesShareOneLimit(t *testing.T) {
	t.Parallel()
	_, tools, dir := uploading(t, toolgate.Limits{Arguments: 4000})
	require.NoError(t, os.WriteFile(dir+"/in/half", []byte(strings.Repeat("x", 2000)), 0o600))
	_, err := tools.Prepare(t.Context(), "form", `{"file":{"file_path":"half"}}`)
	require.NoError(t, err)
	_, err = tools.Prepare(t.Context(), "form", `{"file":{"file_path":"half"},"more":[{"file_path":"half"}]}`)
	require.ErrorContains(t, err, "limit on arguments")
}

func TestNoFileIsReadUnlessTheHostAndTheSchemaSaySo(t *testing.T) {
	t.Parallel()
	api, tools, dir := uploading(t, toolgate.Limits{})
	_, err := tools.Call(t.Context(), "commit", `{"file_path":"a.txt"}`)
	require.NoError(t, err)
	assert.JSONEq(t, `{"file_path":"a.txt"}`, api.Only(t).Body)

	closed, err := openapi.Parse([]byte(uploadDocument), toolgate.Settings{BaseURL: api.URL})
	require.NoError(t, err)
	schema, err := closed.Lookup("bytes").InputSchema()
	require.NoError(t, err)
	assert.NotContains(t, string(schema), "file_path")
	_, err = closed.Call(t.Context(), "bytes", naming(dir+"/in/a.txt"))
	require.ErrorIs(t, err, toolgate.ErrInvalidArguments)

	for _, folder := range []string{"", dir + "/nowhere", dir + "/secret.txt"} {
		_, err = openapi.Parse([]byte(uploadDocument), toolgate.Settings{UploadFolders: []string{folder}})
		assert.ErrorContains(t, err, "is not a folder")
	}
}

func BenchmarkUpload(b *testing.B) {
	for _, size := range []int{1 << 10, 5 << 20, 40 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			dir := b.TempDir()
			require.NoError(b, os.WriteFile(dir+"/file", []byte(strings.Repeat("\xff", size)), 0o600))
			tools, err := openapi.Parse([]byte(uploadDocument), toolgate.Settings{BaseURL: "http://127.0.0.1", UploadFolders: []string{dir}})
			require.NoError(b, err)
			b.SetBytes(int64(size))
			for b.Loop() {
				_, err := tools.Prepare(b.Context(), "bytes", naming("file"))
				require.NoError(b, err)
			}
		})
	}
}
