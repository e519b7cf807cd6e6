package container

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// maxLogFiles bounds the files that are held open at once. Any others are copied when the container has ended.
const maxLogFiles = 256

// A logCopier copies what is written to the files of a folder: `stdout` and `*.out` to one stream, all others to the other.
type logCopier struct {
	dir            string
	stdout, stderr stream
	// files are held open, so that one which is renamed or deleted is still read once, to its end.
	files  []*logFile
	buffer []byte
	err    error
}

type stream struct {
	to io.Writer
	// last is the file from which it was last written.
	last *logFile
}

type logFile struct {
	name   string
	file   *os.File
	info   fs.FileInfo
	offset int64
}

func newLogCopier(dir string, stdout, stderr io.Writer) *logCopier {
	return &logCopier{dir: dir, stdout: stream{to: stdout}, stderr: stream{to: stderr}, buffer: make([]byte, 64<<10)}
}

// copyUntil copies until the container has ended. It returns the error of the wait for that, and the first failure to copy.
func (c *logCopier) copyUntil(ended <-chan error) (waited, copied error) {
	ticker := time.NewTicker(copyEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			c.pass(false)
		case waited = <-ended:
			c.pass(true)
			return waited, c.err
		}
	}
}

// pass copies what is new. Files that are already known go first, since a rotated log is older than its successor.
func (c *logCopier) pass(last bool) {
	for _, f := range c.files {
		c.copy(f, last)
	}
	// A file may be deleted between its listing and its opening, so errors of the walk are ignored.
	_ = filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			c.open(path, entry, last)
		}
		return nil
	})
	c.files = slices.DeleteFunc(c.files, func(f *logFile) bool {
		if !last && hasName(f.file) {
			return false
		}
		c.copy(f, true)
		f.file.Close()
		return true
	})
}

// open starts to copy a file, unless it is already known.
func (c *logCopier) open(path string, entry fs.DirEntry, last bool) {
	info, err := entry.Info()
	if err != nil {
		return
	}
	if slices.ContainsFunc(c.files, func(f *logFile) bool { return os.SameFile(f.info, info) }) {
		return
	}
	if len(c.files) == maxLogFiles && !last {
		return
	}
	file, err := os.Open(path)
	if err != nil {
		if last && !errors.Is(err, fs.ErrNotExist) {
			c.err = cmp.Or(c.err, err)
		}
		return
	}
	f := &logFile{name: strings.TrimPrefix(path, c.dir+"/"), file: file, info: info}
	c.copy(f, last)
	if last {
		file.Close()
	} else {
		c.files = append(c.files, f)
	}
}

// copy copies the new whole lines of a file, so that two files never share a line. With all, it copies an unfinished one too.
func (c *logCopier) copy(f *logFile, all bool) {
	info, err := f.file.Stat()
	if err != nil {
		c.err = cmp.Or(c.err, err)
		return
	}
	if info.Size() < f.offset {
		f.offset = 0
	}
	for f.offset < info.Size() {
		n, err := f.file.ReadAt(c.buffer, f.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			c.err = cmp.Or(c.err, err)
		}
		if lines := bytes.LastIndexByte(c.buffer[:n], '\n') + 1; !all && (lines > 0 || n < len(c.buffer)) {
			n = lines
		}
		if n == 0 {
			return
		}
		f.offset += int64(n)
		c.err = cmp.Or(c.err, c.streamOf(f).write(f, c.buffer[:n]))
	}
}

func (c *logCopier) streamOf(f *logFile) *stream {
	if f.name == "stdout" || strings.HasSuffix(f.name, ".out") {
		return &c.stdout
	}
	return &c.stderr
}

// write names the file, as tail does, whenever the stream turns from one to another.
func (s *stream) write(from *logFile, text []byte) error {
	if s.last != nil && s.last.name != from.name {
		if _, err := fmt.Fprintf(s.to, "\n==> %s <==\n", from.name); err != nil {
			return err
		}
	}
	s.last = from
	_, err := s.to.Write(text)
	return err
}

func hasName(file *os.File) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink > 0
}
