package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/fsync"
)

const (
	// tempDir holds blobs that are being written. No name can reach it.
	tempDir = ".tmp"
	// A temporary file that has not grown for this long was left by a crash.
	// Newer ones may belong to another RM that shares the directory.
	staleAfter = time.Hour
)

// dirStore keeps each blob in a file of its name.
type dirStore struct {
	root  string
	swept atomic.Int64 // when, in Unix seconds
	// pruning keeps an empty directory from being removed just as a blob is
	// moved into it.
	pruning sync.RWMutex
}

func openDir(location string) (Store, error) {
	root, err := filepath.Abs(location)
	if err == nil {
		err = os.MkdirAll(filepath.Join(root, tempDir), 0o700)
	}
	if err == nil {
		err = fsync.Dir(filepath.Dir(root))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep blobs in %s: %w", location, err)
	}
	d := &dirStore{root: root}
	d.sweep()
	return d, nil
}

func (d *dirStore) path(name string) string { return filepath.Join(d.root, name) }

// sweep removes stale temporary files, if it has not done so lately. One that
// it fails to remove is met again next time.
func (d *dirStore) sweep() {
	now, last := time.Now(), d.swept.Load()
	if now.Sub(time.Unix(last, 0)) < staleAfter || !d.swept.CompareAndSwap(last, now.Unix()) {
		return
	}
	entries, _ := os.ReadDir(d.path(tempDir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) > staleAfter {
			_ = os.Remove(d.path(path.Join(tempDir, entry.Name())))
		}
	}
}

func (d *dirStore) Put(ctx context.Context, name string, r io.Reader) (int64, error) {
	if err := checkName(name); err != nil {
		return 0, err
	}
	d.sweep()
	size, err := d.put(name, &source{ctx: ctx, r: r})
	if err != nil {
		return 0, fmt.Errorf("storing the blob %s: %w", name, err)
	}
	return size, nil
}

func (d *dirStore) put(name string, r io.Reader) (int64, error) {
	temp, err := os.CreateTemp(d.path(tempDir), "")
	if err != nil {
		return 0, err
	}
	size, err := copyAligned(&fsync.Ahead{File: temp}, r)
	if err == nil {
		err = temp.Sync()
	}
	if err = errors.Join(err, temp.Close()); err == nil {
		err = d.publish(temp.Name(), name)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
		return 0, err
	}
	// Every directory on the way is synced, since whoever made one may not have
	// synced it yet. That costs little when it is clean.
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		if err := fsync.Dir(d.path(dir)); err != nil && !absent(err) {
			return 0, err
		}
	}
	return size, nil
}

// The page cache takes large, aligned writes much faster than others.
type writeBuffer [256 << 10]byte

var writeBuffers = sync.Pool{New: func() any { return new(writeBuffer) }}

func copyAligned(to io.Writer, from io.Reader) (size int64, err error) {
	buffer, _ := writeBuffers.Get().(*writeBuffer)
	defer writeBuffers.Put(buffer)
	for err == nil {
		filled := 0
		for err == nil && filled < len(buffer) {
			var n int
			n, err = from.Read(buffer[filled:])
			filled += n
		}
		if _, err := to.Write(buffer[:filled]); err != nil {
			return size, err
		}
		size += int64(filled)
	}
	if err == io.EOF { // An EOF that is wrapped is a sender that broke off.
		return size, nil
	}
	return size, err
}

func (d *dirStore) publish(temp, name string) error {
	d.pruning.RLock()
	defer d.pruning.RUnlock()
	if err := os.MkdirAll(d.path(path.Dir(name)), 0o700); err != nil {
		return err
	}
	return os.Rename(temp, d.path(name))
}

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

type fileBlob struct {
	*os.File
	size int64
}

func (f fileBlob) Size() int64 { return f.size }

func (d *dirStore) Get(_ context.Context, name string) (Blob, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	file, err := os.Open(d.path(name))
	if err != nil {
		_, err = describe(name, nil, err)
		return nil, err
	}
	stat, err := file.Stat()
	info, err := describe(name, stat, err)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return fileBlob{file, info.Size}, nil
}

func (d *dirStore) Stat(_ context.Context, name string) (Info, error) {
	if err := checkName(name); err != nil {
		return Info{}, err
	}
	stat, err := os.Stat(d.path(name))
	return describe(name, stat, err)
}

func describe(name string, stat fs.FileInfo, err error) (Info, error) {
	switch {
	case absent(err), err == nil && stat.IsDir():
		return Info{}, notFound(name)
	case err != nil:
		return Info{}, fmt.Errorf("reading the blob %s: %w", name, err)
	}
	return Info{Size: stat.Size(), Modified: stat.ModTime()}, nil
}

// under returns the names of the topmost files and directories under a prefix.
func (d *dirStore) under(prefix string) ([]string, error) {
	dir, start := path.Split(prefix)
	entries, err := os.ReadDir(d.path(dir))
	if err != nil && !absent(err) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		// A file system that is mounted here has a lost+found that only root can read.
		if name := entry.Name(); strings.HasPrefix(name, start) && name[0] != '.' && dir+name != "lost+found" {
			names = append(names, dir+name)
		}
	}
	return names, nil
}

func (d *dirStore) List(ctx context.Context, prefix string, visit func(string, int64, time.Time) bool) error {
	if err := checkPrefix(prefix); err != nil {
		return err
	}
	if err := d.list(ctx, prefix, visit); err != nil && !errors.Is(err, fs.SkipAll) {
		return fmt.Errorf("listing the blobs under %q: %w", prefix, err)
	}
	return nil
}

func (d *dirStore) list(ctx context.Context, prefix string, visit func(string, int64, time.Time) bool) error {
	names, err := d.under(prefix)
	if err != nil {
		return err
	}
	for _, name := range names {
		stat, err := os.Stat(d.path(name))
		switch {
		case absent(err):
			continue
		case err != nil:
		case stat.IsDir():
			err = d.list(ctx, name+"/", visit)
		case !visit(name, stat.Size(), stat.ModTime()):
			err = fs.SkipAll
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (d *dirStore) Delete(_ context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	if err := unix.Unlink(d.path(name)); err != nil && !absent(err) && !errors.Is(err, unix.EISDIR) {
		return fmt.Errorf("deleting the blob %s in %s: %w", name, d.root, err)
	}
	d.prune(path.Dir(name))
	return nil
}

func (d *dirStore) DeletePrefix(ctx context.Context, prefix string) error {
	if prefix == "" {
		return errEmptyPrefix
	}
	var failed error
	err := d.List(ctx, prefix, func(name string, _ int64, _ time.Time) bool {
		failed = d.Delete(ctx, name)
		return failed == nil
	})
	return errors.Join(err, failed)
}

// prune removes dir and those above it for as long as they are empty.
func (d *dirStore) prune(dir string) {
	d.pruning.Lock()
	defer d.pruning.Unlock()
	for dir != "." && unix.Rmdir(d.path(dir)) == nil {
		dir = path.Dir(dir)
	}
}
