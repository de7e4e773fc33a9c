package search

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/internal/atomicfile"
)

// textID is the SHA-256 of an embedded text.
type textID [sha256.Size]byte

// vectorMagic opens each file, and ends in the format's version.
const vectorMagic = "toolgate vectors 1\n"

// vectorCache is a folder for one model, with a file for each batch: the magic,
// the number of dimensions, and then each text's id and vector. A file is named
// by its own hash, so processes can share the folder and damage shows.
type vectorCache struct{ folder string }

func newVectorCache(dir, model string) vectorCache {
	if dir == "" {
		return vectorCache{}
	}
	return vectorCache{filepath.Join(dir, fingerprint([]byte(model)))}
}

func fingerprint(data []byte) string { return fmt.Sprintf("%.12x", sha256.Sum256(data)) }

// read passes over what it cannot use, which is then embedded anew.
func (c vectorCache) read(found func(textID, vector)) {
	files, _ := os.ReadDir(c.folder)
	for _, file := range files {
		data, _ := os.ReadFile(filepath.Join(c.folder, file.Name()))
		rest, ours := bytes.CutPrefix(data, []byte(vectorMagic))
		if !ours || fingerprint(data) != file.Name() {
			continue
		}
		for record := range slices.Chunk(rest[4:], len(textID{})+int(binary.LittleEndian.Uint32(rest))) {
			found(textID(record), vectorOf(record[len(textID{}):]))
		}
	}
}

func (c vectorCache) write(ids []textID, vectors []vector) error {
	if c.folder == "" {
		return nil
	}
	data := binary.LittleEndian.AppendUint32([]byte(vectorMagic), uint32(len(vectors[0].parts)))
	for i, id := range ids {
		data = append(append(data, id[:]...), vectors[i].parts...)
	}
	return atomicfile.Write(filepath.Join(c.folder, fingerprint(data)), data)
}
