package bundle

import (
	"archive/zip"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/rung/rung/internal/resource"
)

// A Bundle is an opened bundle whose names are known to be sound. It is safe
// for concurrent use.
type Bundle struct {
	source  *readAhead
	files   []*zip.File // Each directory comes before what it holds.
	byName  map[string]*zip.File
	byDir   func() map[string][]string
	summary Summary
	// These are set by Delegating.
	delegateFrom int64
	delegate     func(Extent) error
}

// Open reads and checks a bundle's index. The bytes may come from anyone.
// Checksums are verified as content is read.
func Open(r io.ReaderAt, size int64) (*Bundle, error) {
	source := &readAhead{r: r, size: size, most: windowSize}
	index := &meteredReader{r: source, left: int64(maxIndex + resource.MiB)}
	archive, err := zip.NewReader(index, size)
	if failure := index.failure; failure != nil {
		return nil, failure
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	index.lifted = true

	b := &Bundle{source: source, files: archive.File, byName: make(map[string]*zip.File, len(archive.File))}
	ledger := newLedger(Limits{})
	for _, f := range archive.File {
		if err := checkEntry(f, size-int64(ledger.total.Bytes)); err != nil {
			return nil, fmt.Errorf("%w: %.200q %w", ErrDamaged, f.Name, err)
		}
		if err := ledger.admit(nameOf(f), f.Mode(), timeOf(f)); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		ledger.total.Bytes += resource.Bytes(f.UncompressedSize64)
		b.byName[nameOf(f)] = f
	}
	// A zip from another program has no seal.
	if archive.Comment != "" && archive.Comment != ledger.seal() {
		return nil, fmt.Errorf("%w: the list of names does not match its checksum", ErrDamaged)
	}
	b.summary, b.byDir = ledger.total, sync.OnceValue(b.groupByDir)
	return b, nil
}

// checkEntry is given the bytes that earlier entries have not claimed, so
// that entries which overlap cannot unpack to more than the bundle's size.
func checkEntry(f *zip.File, unclaimed int64) error {
	size, kind := f.UncompressedSize64, f.Mode().Type()
	switch {
	case f.Method != zip.Store || f.CompressedSize64 != size:
		return errors.New("is compressed")
	case size > uint64(unclaimed):
		return errors.New("claims more bytes than there are")
	case kind == fs.ModeSymlink && (size == 0 || size > maxTarget):
		return errors.New("is a link with an impossible target")
	case kind != 0 && kind != fs.ModeDir && kind != fs.ModeSymlink:
		return errors.New("is not a file, a directory or a link")
	}
	return nil
}

func nameOf(f *zip.File) string { return strings.TrimSuffix(f.Name, "/") }

// Summary says how much the bundle holds.
func (b *Bundle) Summary() Summary { return b.summary }

// List gives the whole names of the entries in a directory, which is "." for the top.
func (b *Bundle) List(dir string) []string { return b.byDir()[dir] }

func (b *Bundle) groupByDir() map[string][]string {
	byDir := map[string][]string{}
	for _, f := range b.files {
		dir := path.Dir(nameOf(f))
		byDir[dir] = append(byDir[dir], nameOf(f))
	}
	return byDir
}

// Entry verifies one regular file, which reads all of it, and gives random access to it.
// The error for a name that is not one matches fs.ErrNotExist.
func (b *Bundle) Entry(name string) (*io.SectionReader, error) {
	f := b.byName[name]
	if f == nil || !f.Mode().IsRegular() {
		return nil, fileError("read", name, fs.ErrNotExist)
	}
	if err := b.copyVerified(io.Discard, f); err != nil {
		return nil, err
	}
	return b.content(f)
}

// Verify reads every entry, and checks it against its checksum.
func (b *Bundle) Verify() error {
	for _, f := range b.files {
		if err := b.copyVerified(io.Discard, f); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bundle) content(f *zip.File) (*io.SectionReader, error) {
	at, err := extentOf(f)
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(b.source, at.Offset, at.Size), nil
}

// copyVerified holds back the last chunk until the checksum is known to be
// right, so that a receiver never sees a damaged file as complete.
func (b *Bundle) copyVerified(w io.Writer, f *zip.File) error {
	content, err := b.content(f)
	if err != nil {
		return err
	}
	buf := chunks.Get().(*chunk)
	defer chunks.Put(buf)
	var sum uint32
	for left := content.Size(); left > 0; {
		part := buf[:min(left, int64(len(buf)))]
		if _, err := io.ReadFull(content, part); err != nil {
			return readError(f, err)
		}
		sum = crc32.Update(sum, crc32.IEEETable, part)
		left -= int64(len(part))
		if left == 0 && sum != f.CRC32 {
			return fmt.Errorf("%w: %q does not match its checksum", ErrDamaged, f.Name)
		}
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// readError tells a bundle that is wrong from a store that is failing.
func readError(f *zip.File, err error) error {
	if errors.Is(err, zip.ErrFormat) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: %q is not where the index says", ErrDamaged, f.Name)
	}
	return fileError("read", f.Name, err)
}
