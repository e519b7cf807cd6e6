package tasklog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Chunk is a run of a stream's bytes.
type Chunk struct {
	// Dropped counts the bytes between the offset that was asked for and Offset, which the cap has taken.
	Dropped int64
	Offset  int64
	Data    []byte
}

// Next is the offset to ask for after c.
func (c Chunk) Next() int64 { return c.Offset + int64(len(c.Data)) }

// Read fills buf with the first bytes at or after offset that are still kept in the attempt's log directory.
// It returns io.EOF when there are none yet, as for a task that wrote nothing. It is safe beside the writer.
func Read(dir string, stream Stream, offset int64, buf []byte) (Chunk, error) {
	n, err := readHead(stream.headPath(dir), offset, buf)
	if n > 0 || !errors.Is(err, io.EOF) {
		return Chunk{Offset: offset, Data: buf[:n]}, err
	}
	ring, err := open(stream.ringPath(dir))
	if err != nil {
		return Chunk{Offset: offset}, err
	}
	defer ring.Close()
	header, err := readHeader(ring)
	if err != nil {
		return Chunk{Offset: offset}, err
	}
	if offset >= header.Head {
		return readRing(ring, header, offset, buf)
	}
	// The writer filled the head since it was read.
	if n, err = readHead(stream.headPath(dir), offset, buf); errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s has been cut short", stream.headPath(dir))
	}
	return Chunk{Offset: offset, Data: buf[:n]}, err
}

// Size returns how many bytes the stream has had so far, dropped ones included.
func Size(dir string, stream Stream) (int64, error) {
	ring, err := open(stream.ringPath(dir))
	if err == nil {
		defer ring.Close()
		var header ringHeader
		if header, err = readHeader(ring); err == nil {
			return header.End, nil
		}
	}
	if !errors.Is(err, io.EOF) {
		return 0, err
	}
	info, err := os.Stat(stream.headPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// SizesOf is Size for both streams.
func SizesOf(dir string) (sizes Sizes, err error) {
	if sizes[Stdout], err = Size(dir, Stdout); err == nil {
		sizes[Stderr], err = Size(dir, Stderr)
	}
	return sizes, err
}

// open treats a file that is not made yet as one with no bytes.
func open(path string) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, io.EOF
	}
	return file, err
}

func readHead(path string, offset int64, buf []byte) (int, error) {
	head, err := open(path)
	if err != nil {
		return 0, err
	}
	defer head.Close()
	n, err := head.ReadAt(buf, offset)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

// readRing reads, and then discards whatever the writer may have overwritten meanwhile.
func readRing(ring *os.File, header ringHeader, offset int64, buf []byte) (Chunk, error) {
	for {
		start := max(offset, header.Floor)
		if start >= header.End {
			return Chunk{Offset: offset}, io.EOF
		}
		data := buf[:min(int64(len(buf)), header.End-start, header.run(start))]
		_, err := ring.ReadAt(data, header.position(start))
		if err == nil {
			header, err = readHeader(ring)
		}
		if err != nil {
			return Chunk{Offset: offset}, err
		}
		if stale := max(header.Floor-start, 0); stale == 0 || stale < int64(len(data)) {
			return Chunk{Dropped: start + stale - offset, Offset: start + stale, Data: data[stale:]}, nil
		}
	}
}
