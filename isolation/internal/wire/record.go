package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/cgroup"
)

// Record is the first line of an attempt's file, written before the launch. Entries are appended to it.
// Nothing is synced: a record from before a reboot counts for nothing.
type Record struct {
	Version          int
	Boot             string
	Sandbox          string
	Reserve          bool
	Note             []byte
	Launched         time.Time
	Limits           cgroup.Limits
	TimeLimit, Grace time.Duration
	Leased           bool `json:",omitempty"`
	// Disk is the attempt's work disk, and Quota its hard limit there.
	Disk  string `json:",omitempty"`
	Quota int64  `json:",omitempty"`
}

// Entry is a later line of an attempt's file.
type Entry struct {
	Result *Result `json:",omitempty"`
	// Released means that the attempt's output is gone.
	Released bool `json:",omitempty"`
	// OverDisk means that the first stop that the agent asked for was for the attempt's use of the disk.
	OverDisk bool `json:",omitempty"`
	// TimeLimit replaces the record's.
	TimeLimit *time.Duration `json:",omitempty"`
	// OverQuota means that it ran into its hard disk limit.
	OverQuota bool `json:",omitempty"`
}

// ErrNewer marks something that a later Rung wrote.
var ErrNewer = errors.New("it was written by a newer Rung; upgrade this one")

// CreateRecord saves a record whole or not at all, by way of a draft file that may exist and hold anything.
// It fails if there is a record at path.
func CreateRecord(path, draft string, record Record) error {
	record.Version = Version
	line, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err = writeLine(draft, unix.O_CREAT, line); err == nil {
		err = os.NewSyscallError("rename", unix.Renameat2(unix.AT_FDCWD, draft, unix.AT_FDCWD, path, unix.RENAME_NOREPLACE))
	}
	if err != nil {
		os.Remove(draft)
	}
	return err
}

// Append adds an entry to the record at path.
func Append(path string, entry Entry) error {
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	return writeLine(path, unix.O_APPEND, line)
}

func writeLine(path string, flags int, line []byte) error {
	fd, err := unix.Open(path, flags|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err == nil {
		var n int
		if n, err = unix.Write(fd, append(line, '\n')); err == nil && n <= len(line) {
			err = unix.ENOSPC
		}
		// O_TRUNC would make ext4 and XFS write the file to disk as it is closed.
		if err == nil && flags&unix.O_APPEND == 0 {
			err = unix.Ftruncate(fd, int64(n))
		}
		unix.Close(fd)
	}
	if err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

// ReadRecord returns the record at path and the sum of its entries. A last entry that was cut short is ignored.
func ReadRecord(path string) (record Record, sum Entry, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return record, sum, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	err = decoder.Decode(&record)
	switch {
	case record.Version > Version:
		return record, sum, fmt.Errorf("%s has format %d: %w", path, record.Version, ErrNewer)
	case err != nil:
		return record, sum, fmt.Errorf("%s is not a record: %w", path, err)
	case record.Version < 1 || !filepath.IsLocal(record.Sandbox) || strings.ContainsAny(record.Sandbox, "./"):
		return record, sum, fmt.Errorf("%s is not a record: it names no format or no sandbox", path)
	}
	for err == nil {
		err = decoder.Decode(&sum)
	}
	if sum.TimeLimit != nil {
		record.TimeLimit = *sum.TimeLimit
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return record, sum, nil
	}
	return record, sum, fmt.Errorf("%s has a damaged entry: %w", path, err)
}
