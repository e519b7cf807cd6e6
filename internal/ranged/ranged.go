// Package ranged reads a blob in an object store with few requests, each for a range of its bytes.
package ranged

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
)

// Blob reads a remote blob through a window in memory, so that small
// reads do not cost a request each, and a slow reader holds no connection.
type Blob struct {
	size  int64
	fetch func(window []byte, offset int64) error
	spare *semaphore.Weighted

	mu     sync.Mutex
	start  int64
	window []byte
	taken  int64 // of spare
	closed bool
}

// New returns a blob whose bytes fetch gives. spare bounds what the windows of many take together, above the least.
func New(size int64, spare *semaphore.Weighted, fetch func(window []byte, offset int64) error) *Blob {
	return &Blob{size: size, spare: spare, fetch: fetch}
}

// Size is the blob's length.
func (b *Blob) Size() int64 { return b.size }

func (b *Blob) ReadAt(p []byte, offset int64) (n int, err error) {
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

func (b *Blob) move(to int64) error {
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
	length = min(length, minWindow+b.taken)
	if length > int64(cap(b.window)) {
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

// Close gives the window back.
func (b *Blob) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spare.Release(b.taken)
	b.closed, b.window, b.taken = true, nil, 0
	return nil
}
