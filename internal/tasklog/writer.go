package tasklog

import (
	"errors"
	"io/fs"
	"os"
)

// MinCap is the smallest cap. A smaller one is raised to it.
const MinCap = 1024

// Writer appends to one stream. It is not safe for concurrent use.
type Writer struct {
	dir        string
	stream     Stream
	header     ringHeader
	size       int64
	head, ring *os.File
}

// NewWriter returns a writer that touches the disk only when it is given a byte. The two streams' files never hold
// more than logCap bytes together: each stream has half, split evenly between its start and its end.
func NewWriter(dir string, stream Stream, logCap int64) *Writer {
	quarter := max(logCap, MinCap) / 4
	header := ringHeader{Version: version, Head: quarter, Ring: quarter - headerSize, Floor: quarter, End: quarter}
	return &Writer{dir: dir, stream: stream, header: header}
}

// Size is the number of bytes written so far, dropped ones included.
func (w *Writer) Size() int64 { return w.size }

func (w *Writer) Write(data []byte) (int, error) {
	start := w.size
	for rest := data; len(rest) > 0; rest = data[w.size-start:] {
		write := w.writeRing
		if w.size < w.header.Head {
			write = w.writeHead
		}
		if err := write(rest); err != nil {
			return int(w.size - start), err
		}
	}
	return len(data), nil
}

func (w *Writer) writeHead(data []byte) (err error) {
	if w.head == nil {
		if err := os.Mkdir(w.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if w.head, err = create(w.stream.headPath(w.dir)); err != nil {
			return err
		}
	}
	n, err := w.head.Write(data[:min(int64(len(data)), w.header.Head-w.size)])
	w.size += int64(n)
	return err
}

// writeRing raises the floor before it overwrites, and the end after, so the header never claims a wrong byte.
func (w *Writer) writeRing(data []byte) (err error) {
	if w.ring == nil {
		if w.ring, err = create(w.stream.ringPath(w.dir)); err != nil {
			return err
		}
	}
	data = data[:min(int64(len(data)), w.header.run(w.size))]
	end := w.size + int64(len(data))
	w.header.Floor = max(w.header.Floor, end-w.header.Ring)
	if err := w.header.write(w.ring); err != nil {
		return err
	}
	if _, err := w.ring.WriteAt(data, w.header.position(w.size)); err != nil {
		return err
	}
	w.size, w.header.End = end, end
	return w.header.write(w.ring)
}

func create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
}

// Close closes whatever files were made.
func (w *Writer) Close() error {
	var err error
	for _, file := range [...]*os.File{w.head, w.ring} {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	return err
}
