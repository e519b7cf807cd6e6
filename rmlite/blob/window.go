package blob

import (
	"errors"
	"io"
	"io/fs"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A window starts small, for a reader that jumps about as in a zip file, and
// grows for one that reads straight on.
const (
	minWindow = 256 << 10
	maxWindow = 8 << 20
	// spareWindows bounds what all windows together take above minWindow, since every node may be fetching at once.
	spareWindows = 256 << 20
)

// windowBlob reads a remote blob through a window in memory, so that small
// reads do not cost a request each, and a slow reader holds no connection.
type windowBlob struct {
	size  int64
	fetch func(window []byte, offset int64) error
	spare *semaphore.Weighted

	mu     sync.Mutex
	start  int64
	window []byte
	taken  int64 // of spare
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
	if more := length - minWindow - b.taken; more > 0 && b.spare.TryAcquire(more) {
		b.taken += more
	}
	if length = min(length, minWindow+b.taken); length > int64(cap(b.window)) {
		b.window = make([]byte, length)
	}
	window := b.window[:length]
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
	b.spare.Release(b.taken)
	b.closed, b.window, b.taken = true, nil, 0
	return nil
}
