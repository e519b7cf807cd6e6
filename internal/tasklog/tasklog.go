// Package tasklog stores what an attempt writes to its standard streams, under a cap.
//
// An attempt's log is one directory, made when the first byte arrives. In it each stream has a head, a plain
// file that holds its start, and once that is full a ring that holds its latest bytes. Bytes are addressed by
// their offset in the stream, so any reader can resume, and can tell how many were dropped between the two.
// A task that writes to both streams also gets a record of their order.
package tasklog

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
)

// Stream is one of a task's two outputs.
type Stream int

// The streams, which also index Sizes.
const (
	Stdout Stream = iota
	Stderr
)

// Sizes holds a count of bytes for each stream.
type Sizes [2]int64

func (s Stream) String() string {
	return [...]string{Stdout: "stdout", Stderr: "stderr", order: "order"}[s]
}

func (s Stream) headPath(dir string) string { return filepath.Join(dir, s.String()) }
func (s Stream) ringPath(dir string) string { return filepath.Join(dir, s.String()+".ring") }

// GapMark is the line to show a person in place of dropped bytes.
func GapMark(dropped int64) string {
	return fmt.Sprintf("\n[rung: %d bytes dropped here, because the log reached its cap]\n", dropped)
}

const (
	version    = 1
	headerSize = 5 * 8
)

// ringHeader opens a ring file. The ring holds the stream's bytes from Floor up to End.
type ringHeader struct {
	Version, Head, Ring, Floor, End int64
}

// position is where in the ring file the byte at offset lies.
func (h ringHeader) position(offset int64) int64 { return headerSize + (offset-h.Head)%h.Ring }

// run is how many bytes from offset on lie together, before the ring wraps.
func (h ringHeader) run(offset int64) int64 { return h.Ring - (offset-h.Head)%h.Ring }

func (h ringHeader) write(ring *os.File) error {
	raw := make([]byte, 0, headerSize)
	for _, field := range [...]int64{h.Version, h.Head, h.Ring, h.Floor, h.End} {
		raw = binary.LittleEndian.AppendUint64(raw, uint64(field))
	}
	_, err := ring.WriteAt(raw, 0)
	return err
}

// readHeader reads until it sees the same header twice, because a read may overlap the writer's write.
func readHeader(ring *os.File) (ringHeader, error) {
	var raw, again [headerSize]byte
	for first := true; first || raw != again; first = false {
		raw = again
		if _, err := ring.ReadAt(again[:], 0); err != nil {
			return ringHeader{}, err
		}
	}
	field := func(i int) int64 { return int64(binary.LittleEndian.Uint64(raw[8*i:])) }
	h := ringHeader{field(0), field(1), field(2), field(3), field(4)}
	switch {
	case h.Version > version:
		return h, fmt.Errorf("%s has format %d, and this Rung reads %d; upgrade it", ring.Name(), h.Version, version)
	case h.Version < 1 || h.Ring < 1 || h.Head < 0 || h.Floor < h.Head || h.End < h.Floor:
		return h, fmt.Errorf("%s is damaged", ring.Name())
	}
	return h, nil
}
