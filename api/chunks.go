package api

import (
	"bufio"
	"io"
)

// ChunkSize is the most bytes that one message of a bulk stream carries.
const ChunkSize = 256 << 10

// NewChunkWriter returns a writer that hands its bytes to send, at most ChunkSize at a time. The caller must flush it.
// gRPC has serialised a message when Send returns, so send need not copy.
func NewChunkWriter(send func([]byte) error) *bufio.Writer {
	return bufio.NewWriterSize(chunkWriter(send), ChunkSize)
}

type chunkWriter func([]byte) error

func (send chunkWriter) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); sent += ChunkSize {
		if err := send(p[sent:min(len(p), sent+ChunkSize)]); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}

// Part is a message of a bulk stream.
type Part interface{ GetBytes() []byte }

// NewChunkReader returns a reader of first and then of the parts that recv gives. It returns recv's error as it is.
func NewChunkReader[P Part](first []byte, recv func() (P, error)) io.Reader {
	return &chunkReader[P]{rest: first, recv: recv}
}

type chunkReader[P Part] struct {
	rest []byte
	recv func() (P, error)
	err  error
}

func (r *chunkReader[P]) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		var part P
		if part, r.err = r.recv(); r.err == nil {
			r.rest = part.GetBytes()
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
