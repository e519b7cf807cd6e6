package streaming

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"
)

// partition deals lines out to dir/part-N by a hash of their first fields, and keeps their order.
// Every part is made, since a reduce task's inputs must match something.
func partition(lines io.Reader, dir string, parts, fields int) (err error) {
	writers := make([]*bufio.Writer, parts)
	for i := range writers {
		file, failure := os.Create(filepath.Join(dir, fmt.Sprint("part-", i)))
		if failure != nil {
			return failure
		}
		writers[i] = bufio.NewWriterSize(file, max(4096, bufferSize/parts))
		defer func() { err = errors.Join(err, writers[i].Flush(), file.Close()) }()
	}
	scanner := bufio.NewScanner(lines)
	scanner.Buffer(make([]byte, bufferSize), math.MaxInt) // The task's memory is the limit.
	scanner.Split(wholeLines)
	for scanner.Scan() {
		line := scanner.Bytes()
		if _, err := writers[crc32.ChecksumIEEE(key(line, fields))%uint32(parts)].Write(line); err != nil {
			return err
		}
	}
	return scanner.Err()
}

// wholeLines keeps each line's end, which sort always writes.
func wholeLines(data []byte, _ bool) (int, []byte, error) {
	if n := bytes.IndexByte(data, '\n') + 1; n > 0 {
		return n, data[:n], nil
	}
	return 0, nil, nil
}

// key returns the first fields of a line, which tabs part.
func key(line []byte, fields int) []byte {
	for i, b := range line {
		if b == '\t' {
			fields--
		}
		if fields == 0 || b == '\n' {
			return line[:i]
		}
	}
	return line
}
