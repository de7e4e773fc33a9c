// Package upload lets a call name a file in place of giving its content. Only a
// tool's schema says what is a file, never the look of a value, and only the
// folders that the host allows are read.
package upload

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
)

// Folders are the absolute paths of the folders that may be read.
type Folders []string

// NewFolders checks that each path is a folder.
func NewFolders(paths []string) (folders Folders, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("the upload folder %q is not a folder; create it, or correct its path", path)
		}
		if path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
		if !slices.Contains(folders, path) {
			folders = append(folders, path)
		}
	}
	return folders, nil
}

func (f Folders) String() string { return strings.Join(f, ", ") }

// read returns a regular file of at most limit bytes.
func (f Folders) read(path string, limit int) ([]byte, error) {
	file, err := f.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	if info.Size() <= int64(limit) {
		data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1)) // it may be growing
		if err != nil || len(data) <= limit {
			return data, err
		}
	}
	return nil, fmt.Errorf("it is larger than the %s that the limit on arguments leaves for it", humanize.IBytes(uint64(limit)))
}

// open says the same of every path outside the folders, so that a refusal tells nothing of what is there.
func (f Folders) open(path string) (found *os.File, err error) {
	err = fmt.Errorf("it is outside the folders that may be read: %v", f)
	tried := false
	for _, folder := range f {
		inside := path
		if filepath.IsAbs(path) {
			inside, _ = filepath.Rel(folder, path) // on another volume it is empty, which is not local
		}
		if !filepath.IsLocal(inside) {
			continue
		}
		file, failure := openIn(folder, inside)
		switch {
		case failure != nil:
			if !tried || !errors.Is(failure, fs.ErrNotExist) { // a file that is there says more than one that is not
				err, tried = failure, true
			}
		case filepath.IsAbs(path):
			return file, nil
		case found != nil:
			return nil, errors.Join(errors.New("several folders have a file of that name; give its whole path"), found.Close(), file.Close())
		default:
			found = file
		}
	}
	if found != nil {
		return found, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %v", fs.ErrNotExist, f)
	}
	return nil, err
}

func openIn(folder, path string) (*os.File, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // or a named pipe would wait for a writer
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, failure.Err
	}
	return file, err
}
