package bundle

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/rung/rung/internal/resource"
)

// A Writer makes a bundle entry by entry. After an error it is of no more use.
type Writer struct {
	zip    *zip.Writer
	ledger *ledger
}

// NewWriter starts a bundle on w.
func NewWriter(w io.Writer, limits Limits) *Writer {
	return &Writer{zip: zip.NewWriter(bufio.NewWriterSize(w, 32<<10)), ledger: newLedger(limits)}
}

// Add stores all of r as a regular file with no time.
func (w *Writer) Add(name string, r io.Reader) error { return w.add(name, modeFile, time.Time{}, r) }

// AddExecutable is Add for a file that may be run.
func (w *Writer) AddExecutable(name string, r io.Reader) error {
	return w.add(name, modeExecutable, time.Time{}, r)
}

// Close completes the bundle. It does not close the underlying writer.
func (w *Writer) Close() (Summary, error) {
	return w.ledger.total, errors.Join(w.zip.SetComment(w.ledger.seal()), w.zip.Close())
}

// add stores an entry, after any parent that it lacks. r is nil for a directory.
func (w *Writer) add(name string, mode fs.FileMode, modified time.Time, r io.Reader) error {
	if err := checkLocal(name); err != nil {
		return err
	}
	if parent := path.Dir(name); parent != "." && len(name) <= MaxName {
		if _, known := w.ledger.isDir[parent]; !known {
			if err := w.add(parent, modeDir, time.Time{}, nil); err != nil {
				return err
			}
		}
	}
	if err := w.ledger.admit(name, mode, modified); err != nil {
		return err
	}
	header := &zip.FileHeader{Name: name, Method: zip.Store, Extra: timeField(modified)}
	header.SetMode(mode)
	if mode.IsDir() {
		header.Name += "/"
	}
	content, err := w.zip.CreateHeader(header)
	if err != nil || r == nil {
		return err
	}
	return w.copy(name, content, r)
}

func (w *Writer) copy(name string, dst io.Writer, src io.Reader) error {
	buf := chunks.Get().(*chunk)
	defer chunks.Put(buf)
	for {
		n, readErr := src.Read(buf[:])
		if err := w.ledger.checkRoom(name, int64(n)); err != nil {
			return err
		}
		w.ledger.total.Bytes += resource.Bytes(n)
		if _, err := dst.Write(buf[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return fileError("read", name, readErr)
		}
	}
}

// fileError names a file as its owner knows it, and quoted, because a task
// may have chosen the name. The system's own error would repeat it raw.
func fileError(verb, name string, err error) error {
	return fmt.Errorf("cannot %s %q: %w", verb, name, withoutPath(err))
}

func withoutPath(err error) error {
	for cause := errors.Unwrap(err); cause != nil && namesPath(err); cause = errors.Unwrap(err) {
		err = cause
	}
	return err
}

func namesPath(err error) bool {
	_, isPath := errors.AsType[*fs.PathError](err)
	_, isLink := errors.AsType[*os.LinkError](err)
	return isPath || isLink
}
