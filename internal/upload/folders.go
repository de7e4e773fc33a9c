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

// perAccount, as the last element of a folder's path, stands for the id of a call's account.
const perAccount = "{account}"

// NewFolders checks that each path is a folder.
func NewFolders(paths []string) (folders Folders, err error) {
	for _, path := range paths {
		fixed, _ := cutAccount(path)
		if strings.Contains(strings.ToLower(fixed), "{account") {
			return nil, fmt.Errorf("in the upload folder %q, write %s just so, as the whole of the last element", path, perAccount)
		}
		if info, err := os.Stat(fixed); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("the upload folder %q is not a folder; create it, or correct its path", fixed)
		}
		if path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
		if !slices.Contains(folders, path) {
			folders = append(folders, path)
		}
	}
	return folders, folders.checkApart()
}

func cutAccount(path string) (parent string, found bool) {
	if filepath.Base(path) != perAccount {
		return path, false
	}
	return filepath.Dir(filepath.Clean(path)), true
}

// checkApart refuses a folder that would let one account read in another's.
func (f Folders) checkApart() error {
	for _, private := range f {
		parent, isPrivate := cutAccount(private)
		for _, other := range f {
			if fixed, _ := cutAccount(other); isPrivate && other != private && (holds(fixed, parent) || holds(parent, fixed)) {
				return fmt.Errorf("the upload folder %q overlaps the accounts' own in %q; move one", other, parent)
			}
		}
	}
	return nil
}

func holds(folder, path string) bool {
	inside, _ := filepath.Rel(folder, path) // on another volume it is empty, which is not local
	return filepath.IsLocal(inside)
}

// of returns the folders of one account. An id that cannot be a folder's name has none of its own.
func (f Folders) of(account string) (own Folders) {
	for _, folder := range f {
		switch parent, isPrivate := cutAccount(folder); {
		case !isPrivate:
			own = append(own, folder)
		case filepath.IsLocal(account) && account != "." && !strings.ContainsAny(account, `/\`):
			own = append(own, filepath.Join(parent, account))
		}
	}
	return own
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
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > int64(limit):
		return nil, fmt.Errorf("it is larger than the %s that the limit on arguments leaves for it", humanize.IBytes(uint64(limit)))
	}
	data := make([]byte, info.Size()+1)
	n, err := io.ReadFull(file, data)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	if int64(n) != info.Size() {
		return nil, errors.New("it changed while it was read; try again once it is written")
	}
	return data[:n], nil
}

// open says the same of every path outside the folders, so that a refusal tells nothing of what is there.
func (f Folders) open(path string) (found *os.File, err error) {
	if len(f) == 0 {
		return nil, errors.New("only accounts have folders here, and this call's has none")
	}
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
