package store

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"log/slog"
	"os"
)

// header is the start of one of bbolt's two meta pages, which commits write by turns.
//
// bbolt takes a bad one for a commit that was torn, and uses the other in silence. If it was damaged later, that
// loses a commit that was acknowledged. So a copy of the newest is kept in a file beside the store.
type header [80]byte

// The offsets in a header, as of version 2 of bbolt's format.
const (
	headerMeta     = 16
	headerCommit   = 64
	headerChecksum = 72
)

func readHeader(from io.ReaderAt, offset int64) (h header) {
	_, _ = from.ReadAt(h[:], offset) // What cannot be read is not sound.
	return h
}

func (h header) commit() uint64 { return binary.NativeEndian.Uint64(h[headerCommit:]) }

func (h header) sound() bool {
	sum := fnv.New64a()
	sum.Write(h[headerMeta:headerChecksum])
	return sum.Sum64() == binary.NativeEndian.Uint64(h[headerChecksum:])
}

func (f *boltFile) headerOffset(commit uint64) int64 { return int64(commit%2) * int64(f.pageSize) }

// copyHeader follows a commit. It needs no sync, since a stale copy is never used.
func (f *boltFile) copyHeader(commit uint64) {
	h := readHeader(f.file, f.headerOffset(commit))
	_, _ = f.spare.WriteAt(h[:], 0) // The commit stands without it.
}

// mendHeader puts the newest header back if it is damaged. bbolt must then be opened again.
func (f *boltFile) mendHeader() (mended bool, err error) {
	used, other := readHeader(f.file, 0), readHeader(f.file, f.headerOffset(1))
	if !used.sound() {
		used, other = other, used
	}
	switch spare := readHeader(f.spare, 0); {
	case other.sound(), spare == used:
		return false, nil
	case !spare.sound() || spare.commit() != used.commit()+1:
		slog.Error("a header of the store is damaged and has no copy, so its last commit may be lost; check the disk", "file", f.path)
		return false, nil
	default:
		slog.Warn("a header of the store was damaged, and is mended from its copy; check the disk", "file", f.path)
		_, err = f.file.WriteAt(spare[:], f.headerOffset(spare.commit()))
		return true, errors.Join(err, f.file.Sync())
	}
}

func openSpareHeader(store string) (*os.File, error) {
	return os.OpenFile(store+".header", os.O_RDWR|os.O_CREATE, 0o600)
}
