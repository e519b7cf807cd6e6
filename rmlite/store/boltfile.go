package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/fsync"
)

// Pages that were read through the mapping count as the RM's memory until they
// are unmapped. A file above this size has them unmapped every so often.
const (
	unmapAbove = 32 << 20
	unmapEvery = 250 * time.Millisecond
)

// boltFile is a bbolt database whose failures, panics included, are errors
// that say what to do.
type boltFile struct {
	path     string
	file     *os.File
	spare    *os.File // see header
	db       *bolt.DB
	pageSize int
	unmapped atomic.Int64 // when, in Unix nanoseconds

	writing sync.Mutex
	broken  error // set once bbolt's own state is in doubt
}

func openBoltFile(path string) (*boltFile, error) {
	f, err := lockBoltFile(path)
	if err != nil {
		return nil, err
	}
	f.db.AllocSize, f.pageSize = 4<<20, f.db.Info().PageSize
	mended := false
	if f.spare, err = openSpareHeader(path); err == nil {
		mended, err = f.mendHeader()
	}
	if err = errors.Join(err, fsync.Dir(filepath.Dir(path))); err != nil {
		return nil, errors.Join(f.explain(err), f.close())
	} else if !mended {
		return f, nil
	}
	if err := f.close(); err != nil {
		return nil, f.explain(err)
	}
	return openBoltFile(path)
}

func lockBoltFile(path string) (*boltFile, error) {
	f := &boltFile{path: path}
	info, err := os.Stat(path)
	fresh := err != nil || info.Size() == 0
	// The free list is written with each commit, as is bbolt's default. Without
	// it, opening walks the whole file, and damage panics in a goroutine.
	options := &bolt.Options{
		Timeout:         200 * time.Millisecond,
		InitialMmapSize: 1 << 30, // growing the mapping stops every reader
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			f.file, err = os.OpenFile(name, flag, mode)
			return f.file, err
		},
	}
	err = f.catch(func() (err error) {
		f.db, err = bolt.Open(path, 0o600, options)
		return err
	})
	var pathErr *fs.PathError
	var errno unix.Errno
	switch {
	case err == nil:
		return f, nil
	case errors.Is(err, ErrDamaged):
		return nil, errors.Join(err, f.abandon())
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%s is in use by another RM: stop that one, or give this one a directory of its own", path)
	case fresh && isFull(err):
		_ = os.Remove(path) // half of a header would be taken for damage next time
		return nil, f.explain(err)
	case errors.As(err, &pathErr), errors.As(err, &errno):
		return nil, f.explain(err)
	}
	return nil, damaged(fmt.Sprintf("%s: %v", path, err))
}

// catch turns a panic into an error. bbolt trusts its pages, so damage shows as
// a failed assertion, an index out of range or a fault in the mapping.
func (f *boltFile) catch(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(fmt.Sprintf("%s: %v", f.path, cause))
		}
	}()
	return use()
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

func (f *boltFile) explain(err error) error {
	switch {
	case err == nil, errors.Is(err, ErrDamaged):
		return err
	case errors.Is(err, bolterrors.ErrDatabaseNotOpen):
		return ErrClosed
	case isFull(err):
		return fmt.Errorf("%w: the disk that holds %s has no room; free some, and nothing will be lost", ErrFull, f.path)
	}
	return fmt.Errorf("the store %s: %w", f.path, err)
}

func (f *boltFile) view(read func(*bolt.Tx) error) error {
	return f.explain(f.catch(func() error {
		return f.db.View(func(tx *bolt.Tx) error {
			defer f.unmap(tx)
			return read(tx)
		})
	}))
}

func (f *boltFile) update(write func(*bolt.Tx) error) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	if f.broken != nil {
		return f.broken
	}
	var commit int
	err := f.explain(f.catch(func() error {
		return f.db.Update(func(tx *bolt.Tx) error {
			f.unmap(tx)
			commit = tx.ID()
			return write(tx)
		})
	}))
	if err == nil {
		f.copyHeader(uint64(commit))
	}
	// After a failed fsync the kernel may have dropped the pages, so a later
	// one that succeeds would prove nothing.
	if errors.Is(err, ErrDamaged) || errors.Is(err, unix.EIO) {
		f.broken = err
	}
	return err
}

// unmap needs an open transaction, which keeps the mapping in place. The pages
// stay in the kernel's cache.
func (f *boltFile) unmap(tx *bolt.Tx) {
	now, last := time.Now().UnixNano(), f.unmapped.Load()
	if tx.Size() > unmapAbove && time.Duration(now-last).Abs() > unmapEvery && f.unmapped.CompareAndSwap(last, now) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, f.db.Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
	}
}

func (f *boltFile) close() error {
	f.writing.Lock()
	defer f.writing.Unlock()
	_ = f.spare.Close() // It may never have been opened.
	if errors.Is(f.broken, ErrDamaged) {
		return f.abandon()
	}
	return f.db.Close()
}

// abandon lets go of the file without bbolt, which a panic may have left holding
// its locks. The mapping that remains would keep the file locked past Close.
func (f *boltFile) abandon() error {
	return errors.Join(unix.Flock(int(f.file.Fd()), unix.LOCK_UN), f.file.Close())
}
