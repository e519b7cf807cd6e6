package bundle

import (
	"errors"
	"fmt"
	"io"
	"sync"
)

// readAhead turns runs of small reads into few large ones. On an object store
// each read is a request, and a zip takes two small reads for each file.
type readAhead struct {
	r    io.ReaderAt
	size int64
	most int64 // The length of the window.

	mu     sync.Mutex
	start  int64
	window []byte
}

const windowSize = 64 << 10

func (a *readAhead) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset >= a.size {
		return 0, io.EOF
	}
	if int64(len(p)) >= a.most {
		return a.r.ReadAt(p, offset)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	end := min(offset+int64(len(p)), a.size)
	if offset < a.start || end > a.start+int64(len(a.window)) {
		if err := a.slide(offset); err != nil {
			return 0, err
		}
	}
	n := copy(p, a.window[offset-a.start:])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// slide keeps the window full near the end, so a small bundle is read once.
func (a *readAhead) slide(offset int64) error {
	length := min(a.most, a.size)
	if a.window == nil {
		a.window = make([]byte, length)
	}
	a.start, a.window = min(offset, a.size-length), a.window[:length]
	if n, err := a.r.ReadAt(a.window, a.start); n < len(a.window) {
		a.window = a.window[:0]
		return err
	}
	return nil
}

// meteredReader bounds what is read of an index, because archive/zip keeps
// all of it in memory before anything can be counted.
type meteredReader struct {
	r       io.ReaderAt
	left    int64
	failure error // Why reading stopped, if the fault was not in the format.
	lifted  bool  // The index has been read, and reads only pass through.
}

func (m *meteredReader) ReadAt(p []byte, offset int64) (int, error) {
	if m.lifted {
		return m.r.ReadAt(p, offset)
	}
	m.left -= int64(len(p))
	if m.left < 0 {
		m.failure = fmt.Errorf("%w: the list of names is %w of %s", ErrDamaged, ErrLimit, maxIndex)
		return 0, m.failure
	}
	n, err := m.r.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		m.failure = fmt.Errorf("reading a bundle: %w", err)
	}
	return n, err
}
