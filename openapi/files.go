package openapi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/internal/datafile"
	"github.com/toolgate/toolgate/internal/httpsend"
)

// opener reads a file that a document refers to, if the document may.
type opener func(location *url.URL, limits datafile.Limits) (string, error)

// errUnavailable marks a file that exists, as far as we know, but could not be read.
var errUnavailable = errors.New("could not be fetched")

func memoryLocation() *url.URL { return &url.URL{Scheme: "memory", Path: "/"} }

func noFiles(*url.URL, datafile.Limits) (string, error) {
	return "", errors.New("a document in memory cannot refer to other files; load it from a file")
}

func (a *api) readDocument(path, folder string) (*document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	text, err := readAndClose(file, a.limits())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if folder, err = filepath.Abs(folder); err != nil {
		return nil, err
	}
	return a.newDocument(path, fileURL(absolute), text, filesWithin(folder))
}

func readAndClose(file *os.File, limits datafile.Limits) (string, error) {
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	return datafile.Text(file, info.Size(), limits)
}

func fileURL(absolute string) *url.URL {
	return &url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/")}
}

// filesWithin opens files in a folder or, if it lies in one, its git repository.
func filesWithin(folder string) opener {
	return func(location *url.URL, limits datafile.Limits) (string, error) {
		root := repositoryOf(folder)
		path, inside := strings.CutPrefix(location.Path, strings.TrimSuffix(fileURL(root).Path, "/")+"/")
		if location.Scheme != "file" || location.Host != "" || !inside {
			return "", errors.New("a local document may refer only to files in its folder or git repository")
		}
		file, err := os.OpenInRoot(root, filepath.FromSlash(path)) // symbolic links cannot lead out either
		if err != nil {
			return "", err
		}
		return readAndClose(file, limits)
	}
}

func repositoryOf(folder string) string {
	for dir := folder; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return folder
}

func (a *api) fetchDocument(ctx context.Context, raw string) (*document, error) {
	location, err := url.Parse(raw)
	if err != nil {
		return nil, fmt.Errorf("the document's URL: %w", httpsend.Cause(err))
	}
	name := httpsend.Display(location)
	text, final, err := a.fetch(ctx, httpsend.Request{URL: raw}, a.limits())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	final.Fragment = ""
	// Other files are fetched when first needed, which is after Load has returned.
	later := context.WithoutCancel(ctx)
	return a.newDocument(name, final, text, func(other *url.URL, limits datafile.Limits) (string, error) {
		if httpsend.Origin(other.String()) != httpsend.Origin(final.String()) {
			return "", errors.New("a remote document may refer only to its own origin")
		}
		text, _, err := a.fetch(later, httpsend.Request{URL: other.String(), SameOrigin: true}, limits)
		return text, err
	})
}

func (a *api) fetch(ctx context.Context, request httpsend.Request, limits datafile.Limits) (text string, final *url.URL, err error) {
	timeout := a.settings.Timeout
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took longer than the timeout of %v", timeout))
	defer cancel()
	request.Method = http.MethodGet
	request.Header = http.Header{"Accept": {"application/json, application/yaml, */*"}, "User-Agent": {userAgent}}
	response, err := httpsend.Do(ctx, a.client, request)
	if err != nil {
		return "", nil, fmt.Errorf("%w: %w", errUnavailable, err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound, http.StatusGone:
		return "", nil, fmt.Errorf("%w (HTTP %s)", fs.ErrNotExist, response.Status)
	default:
		return "", nil, fmt.Errorf("%w: HTTP %s", errUnavailable, response.Status)
	}
	if text, err = datafile.Text(response.Body, response.ContentLength, limits); err != nil {
		return "", nil, fmt.Errorf("%w: %w", errUnavailable, err)
	}
	if response.Request == nil { // a custom transport need not set it
		final, err = url.Parse(request.URL)
		return text, final, err
	}
	return text, response.Request.URL, nil
}
