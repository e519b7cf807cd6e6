// Package sidehash takes a SHA-256 on another core. Hashing costs as much as all else that is done to a large file's
// bytes, so whoever moves them should not stop for it.
package sidehash

import (
	"crypto/sha256"
	"hash"
	"sync"
)

// A part is hashed while the next ones are filled.
type part [256 << 10]byte

const partsAtOnce = 4

var parts = sync.Pool{New: func() any { return new(part) }}

// Hash is the SHA-256 of what is written to it. It needs no closing.
type Hash struct {
	sum     hash.Hash
	filling *part
	filled  int
	length  int64
	// underWay has an element for each part that is not yet hashed, and last is closed when the latest has been.
	underWay, last chan struct{}
}

// New returns the hash of no bytes.
func New() *Hash {
	h := &Hash{sum: sha256.New(), underWay: make(chan struct{}, partsAtOnce), last: make(chan struct{})}
	close(h.last)
	return h
}

// Write never fails.
func (h *Hash) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if h.filling == nil {
			h.filling, _ = parts.Get().(*part)
		}
		n := copy(h.filling[h.filled:], rest)
		rest, h.filled = rest[n:], h.filled+n
		if h.filled == len(h.filling) {
			h.handOver()
		}
	}
	h.length += int64(len(p))
	return len(p), nil
}

// Len is how many bytes have been written.
func (h *Hash) Len() int64 { return h.length }

func (h *Hash) handOver() {
	h.underWay <- struct{}{}
	full, turn, done := h.filling, h.last, make(chan struct{})
	h.filling, h.filled, h.last = nil, 0, done
	go func() {
		<-turn
		h.sum.Write(full[:])
		parts.Put(full)
		<-h.underWay
		close(done)
	}()
}

// Sum returns the hash of all that was written so far.
func (h *Hash) Sum() []byte {
	<-h.last
	if h.filling != nil {
		h.sum.Write(h.filling[:h.filled])
		parts.Put(h.filling)
		h.filling, h.filled = nil, 0
	}
	return h.sum.Sum(nil)
}
