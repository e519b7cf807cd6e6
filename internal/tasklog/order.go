package tasklog

import (
	"bufio"
	"encoding/binary"
	"io"
	"iter"
	"sync"
)

// The order of a log says how its streams interleave. It is a list of marks, one for each time that the task turned
// from one stream to the other, and a mark is the sizes that both had then. A reader takes each stream up to each mark,
// stdout first, and then the rest. So a log with no marks, as those of the first release are, is stdout and then stderr.
//
// The marks are stored as a third stream, with a head and a ring of whole marks.
const order Stream = 2

const (
	markSize = 16
	// orderShare is the part of the cap that the marks may take on top of it.
	orderShare = 16
)

// Log appends to both streams of an attempt, and notes their order. Each stream may have a goroutine of its own.
type Log struct {
	mu      sync.Mutex
	writers [2]*Writer
	last    Stream
	// marks is made at the first turn, and marksFailed ends them, which costs only the order.
	marks       *Writer
	marksFailed bool
	logCap      int64
}

// NewLog returns a log that touches the disk only when it is given a byte.
func NewLog(dir string, logCap int64) *Log {
	return &Log{writers: [2]*Writer{NewWriter(dir, Stdout, logCap), NewWriter(dir, Stderr, logCap)}, logCap: logCap}
}

// Write appends to a stream. The mark goes first, so whoever sees the bytes can see it too.
func (l *Log) Write(stream Stream, data []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if stream != l.last && l.writers[l.last].Size() > 0 && !l.marksFailed {
		l.mark()
	}
	l.last = stream
	_, err := l.writers[stream].Write(data)
	return err
}

func (l *Log) mark() {
	if l.marks == nil {
		half := max((max(l.logCap, MinCap)/orderShare-headerSize)/2/markSize, 1) * markSize
		l.marks = &Writer{dir: l.writers[Stdout].dir, stream: order, header: ringHeader{Version: version, Head: half, Ring: half, Floor: half, End: half}}
	}
	raw := make([]byte, 0, markSize)
	for _, w := range l.writers {
		raw = binary.LittleEndian.AppendUint64(raw, uint64(w.Size()))
	}
	_, err := l.marks.Write(raw)
	l.marksFailed = err != nil
}

// Size is the number of bytes written to a stream so far, dropped ones included.
func (l *Log) Size(stream Stream) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writers[stream].Size()
}

// Close closes a stream's files. Those of the order go with stderr's, which is to be closed last.
func (l *Log) Close(stream Stream) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if stream == Stderr && l.marks != nil {
		_ = l.marks.Close() // As with a failed write, only the order is at stake.
	}
	return l.writers[stream].Close()
}

// Order reads the marks that a log directory keeps, in the form that Marks takes. It is safe beside the writer.
type Order struct {
	Dir         string
	offset, end int64
}

// Refresh extends the reading to the marks that are there now, and reports whether any is unread.
func (o *Order) Refresh() bool {
	if size, err := Size(o.Dir, order); err == nil {
		o.end = size
	}
	return o.end-o.offset >= markSize
}

// Read gives whole marks, and passes over those that the cap took. Marks that cannot be read end the order early.
func (o *Order) Read(p []byte) (int, error) {
	if len(p) < markSize {
		return 0, io.ErrShortBuffer
	}
	if o.offset >= o.end {
		return 0, io.EOF
	}
	chunk, err := Read(o.Dir, order, o.offset, p[:min(int64(len(p)), o.end-o.offset)/markSize*markSize])
	whole := len(chunk.Data) / markSize * markSize
	if err != nil || whole == 0 {
		return 0, io.EOF
	}
	o.offset = chunk.Offset + int64(whole)
	return copy(p, chunk.Data[:whole]), nil
}

// Marks yields the marks in r, up to its end or its first error.
func Marks(r io.Reader) iter.Seq[Sizes] {
	return func(yield func(Sizes) bool) {
		var raw [markSize]byte
		for in := bufio.NewReader(r); ; {
			if _, err := io.ReadFull(in, raw[:]); err != nil {
				return
			}
			if !yield(Sizes{int64(binary.LittleEndian.Uint64(raw[:8])), int64(binary.LittleEndian.Uint64(raw[8:]))}) {
				return
			}
		}
	}
}
