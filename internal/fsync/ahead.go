package fsync

import "os"

const aheadPart = 4 << 20

// Ahead writes a file from its start. It has the disk begin on each part while the next is written, which leaves
// little for the file's Sync to wait for.
type Ahead struct {
	File             *os.File
	written, started int64
}

func (a *Ahead) Write(p []byte) (int, error) {
	n, err := a.File.WriteAt(p, a.written)
	a.written += int64(n)
	if whole := a.written - a.written%aheadPart; whole > a.started {
		beginWriting(a.File, a.started, whole-a.started)
		a.started = whole
	}
	return n, err
}
