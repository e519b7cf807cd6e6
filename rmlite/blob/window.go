package blob

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"
)

// A window starts small, for a reader that jumps about as in a zip file, and
// grows for one that reads straight on.
const (
	minWindow = 256 << 10
	maxWindow = 8 << 20
)

// windowBlob reads a remote blob through a window in memory, so that small
// reads do not cost a request each, and a slow reader holds no connection.
type windowBlob struct {
	size  int64
	fetch func(window []byte, offset int64) error

	mu     sync.Mutex
	start  int64
	window []byte
	closed bool
}

func (b *windowBlob) Size() int64 { return b.size }

func (b *windowBlob) ReadAt(p []byte, offset int64) (n int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed:
		return 0, fs.ErrClosed
	case offset < 0:
		return 0, errors.New("reading a blob at a negative offset")
	}
	for n < len(p) {
		at := offset + int64(n)
		if at >= b.size {
			return n, io.EOF
		}
		if at < b.start || at >= b.start+int64(len(b.window)) {
			if err := b.move(at); err != nil {
				return n, err
			}
		}
		n += copy(p[n:], b.window[at-b.start:])
	}
	return n, nil
}

func (b *windowBlob) move(to int64) error {
	length := int64(minWindow)
	if to == b.start+int64(len(b.window)) {
		length = min(max(length, 4*int64(len(b.window))), maxWindow)
	}
	// A zip file is read from its end first. This takes in its directory, and
	// the whole of a small one.
	b.start = min(to, max(0, b.size-minWindow))
	length = min(length, b.size-b.start)
	window := slices.Grow(b.window[:0], int(length))[:length]
	b.window = window[:0]
	if err := b.fetch(window, b.start); err != nil {
		return err
	}
	b.window = window
	return nil
}

func (b *windowBlob) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed, b.window = true, nil
	return nil
}
