// Package backupfile is the format of a backup: a line with its version, a line with its time, records and blobs,
// and the SHA-256 of all that. An entry is its kind, the lengths of its name and content, and then those two.
package backupfile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rung/rung/internal/sidehash"
)

// Version covers this layout and the records in it.
const Version = 1

const heading = "rung backup %d\n"

// Kind is what an entry holds.
type Kind uint8

// The kinds of entry. A Lost names a blob that was on record, and damaged or not in the blob store. It has no content.
// What there is of a damaged blob comes before it, as a Blob.
const (
	Record Kind = 'r'
	Blob   Kind = 'b'
	Lost   Kind = 'l'
	end    Kind = 'e'
)

// entryHead is the kind, a name's length in 2 bytes and the content's in 8.
const entryHead = 1 + 2 + 8

// Writer writes a backup.
type Writer struct {
	to  *bufio.Writer
	sum *sidehash.Hash
	// blob serves each blob in turn. Each read of one in S3 may be a request, so its reads are large.
	blob *bufio.Reader
}

// NewWriter begins a backup of the state at a time.
func NewWriter(to io.Writer, taken time.Time) (*Writer, error) {
	sum := sidehash.New()
	w := &Writer{bufio.NewWriterSize(io.MultiWriter(to, sum), 256<<10), sum, bufio.NewReaderSize(nil, 4<<20)}
	_, err := fmt.Fprintf(w.to, heading+"%d\n", Version, taken.Unix())
	return w, err
}

func (w *Writer) begin(kind Kind, name string, size int64) error {
	head := binary.BigEndian.AppendUint16(append(make([]byte, 0, entryHead+len(name)), byte(kind)), uint16(len(name)))
	_, err := w.to.Write(append(binary.BigEndian.AppendUint64(head, uint64(size)), name...))
	return err
}

// Record adds a record of the store.
func (w *Writer) Record(key string, value []byte) error {
	if err := w.begin(Record, key, int64(len(value))); err != nil {
		return err
	}
	_, err := w.to.Write(value)
	return err
}

// Blob adds a blob.
func (w *Writer) Blob(name string, content io.ReaderAt, size int64) error {
	if err := w.begin(Blob, name, size); err != nil {
		return err
	}
	w.blob.Reset(io.NewSectionReader(content, 0, size))
	_, err := io.CopyN(w.to, w.blob, size)
	return err
}

// Lost notes a blob that is damaged or missing.
func (w *Writer) Lost(name string) error { return w.begin(Lost, name, 0) }

// Close ends the backup. Without it no reader takes the backup for whole.
func (w *Writer) Close() error {
	if err := w.begin(end, "", 0); err != nil {
		return err
	}
	if err := w.to.Flush(); err != nil {
		return err
	}
	_, _ = w.to.Write(w.sum.Sum()) // Flush repeats any error.
	return w.to.Flush()
}

// Summary describes a whole backup.
type Summary struct {
	Taken time.Time
	// Entries counts each kind.
	Entries map[Kind]int
	// Lost has the names of the first few entries of that kind.
	Lost []string
}

const mostLostNames = 10

// ErrDamaged is the error for a backup that is not as it was written.
var ErrDamaged = errors.New("the backup is damaged or cut short; use another copy")

// Read visits each entry, and then checks the sum. So nothing that it visits is known to be sound until it returns.
// With a nil visit it only checks.
func Read(from io.Reader, visit func(kind Kind, name string, content io.Reader) error) (Summary, error) {
	sum, buffered := sidehash.New(), bufio.NewReaderSize(from, 256<<10)
	r := io.TeeReader(buffered, sum)
	taken, err := readHeading(buffered, sum)
	summary := Summary{Taken: taken, Entries: map[Kind]int{}}
	for kind := Record; err == nil && kind != end; summary.Entries[kind]++ {
		var name string
		kind, name, err = readEntry(r, visit)
		if kind == Lost && len(summary.Lost) < mostLostNames {
			summary.Lost = append(summary.Lost, name)
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return summary, ErrDamaged
	} else if err != nil {
		return summary, err
	}
	stated, err := io.ReadAll(io.LimitReader(buffered, sha256.Size+1))
	if err == nil && !bytes.Equal(stated, sum.Sum()) {
		err = ErrDamaged
	}
	return summary, err
}

func readHeading(r *bufio.Reader, sum *sidehash.Hash) (taken time.Time, err error) {
	const longest = 48 // which is less than any backup's length
	start, err := r.Peek(longest)
	if err != nil && !errors.Is(err, io.EOF) {
		return taken, err
	}
	var version, seconds int64
	lines := bytes.NewReader(start)
	if _, err := fmt.Fscanf(lines, heading, &version); err != nil || version < 1 {
		return taken, errors.New("this is not a backup that `rung backup` wrote; if it was compressed or encrypted since, undo that first")
	} else if version > Version {
		return taken, fmt.Errorf("the backup has format %d, and this build reads up to %d; use the newer Rung that wrote it", version, Version)
	}
	if _, err := fmt.Fscanf(lines, "%d\n", &seconds); err != nil {
		return taken, ErrDamaged
	}
	_, err = io.CopyN(sum, r, int64(len(start)-lines.Len()))
	return time.Unix(seconds, 0), err
}

func readEntry(r io.Reader, visit func(Kind, string, io.Reader) error) (Kind, string, error) {
	head := make([]byte, entryHead)
	if _, err := io.ReadFull(r, head); err != nil {
		return 0, "", err
	}
	kind, name := Kind(head[0]), make([]byte, binary.BigEndian.Uint16(head[1:]))
	if _, err := io.ReadFull(r, name); err != nil || kind == end {
		return kind, string(name), err
	}
	content := &io.LimitedReader{R: r, N: int64(binary.BigEndian.Uint64(head[3:]))}
	if visit != nil {
		if err := visit(kind, string(name), content); err != nil {
			return kind, string(name), err
		}
	}
	_, err := io.CopyN(io.Discard, content, content.N)
	return kind, string(name), err
}
