package files

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"
	"syscall"
	"time"

	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/errs"
)

// waitingRoom has the sizes of the outputs that met a full disk. Each is let in again only when there is room for all
// of it, so none is sent over and over, and several cannot keep filling the disk together. Its zero value is ready.
type waitingRoom struct {
	mu      sync.Mutex
	waiting map[string]waiter
	// promised is the room of those that were let in, and are being stored.
	promised resource.Bytes
}

type waiter struct {
	size  resource.Bytes
	asked time.Time
}

// store calls put for an output, unless that is known not to fit. space measures the disk.
func (w *waitingRoom) store(name string, content io.Reader, space func() health.DiskSpace, put func(io.Reader) error) error {
	promised, err := w.admit(name, space)
	if err != nil {
		return err
	}
	defer w.release(promised)
	counted := &source{Reader: content}
	if err = put(counted); !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	disk := space()
	if !disk.Known() {
		return err
	}
	// A node does not say the size, so the rest is read this once to learn it.
	if _, err := io.Copy(io.Discard, io.LimitReader(counted, int64(min(disk.Size, jobspec.MaxOutputBytes)))); err != nil {
		return err
	}
	if most := disk.Size - disk.Brink(); counted.read > most {
		return errs.Exhausted.Errorf("it is larger than the %s that the RM's disk could ever hold; keep large data on a shared file system or in S3", most)
	}
	w.wait(name, counted.read)
	return noRoom(counted.read, disk)
}

func noRoom(size resource.Bytes, disk health.DiskSpace) error {
	return errs.Storage(fmt.Errorf("an output of %s does not fit in the %s that is left: %w", size, max(0, disk.Free-disk.Brink()), syscall.ENOSPC))
}

func (w *waitingRoom) wait(name string, size resource.Bytes) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == nil {
		w.waiting = map[string]waiter{}
	}
	maps.DeleteFunc(w.waiting, func(_ string, old waiter) bool { return time.Since(old.asked) > stallLasts })
	w.waiting[name] = waiter{size, time.Now()}
}

func (w *waitingRoom) admit(name string, space func() health.DiskSpace) (promised resource.Bytes, err error) {
	w.mu.Lock()
	output, known := w.waiting[name]
	w.mu.Unlock()
	if !known {
		return 0, nil
	}
	disk := space() // A dead mount must not hold the lock.
	w.mu.Lock()
	defer w.mu.Unlock()
	disk.Free -= w.promised
	if disk.Known() && output.size > disk.Free-disk.Brink() {
		w.waiting[name] = waiter{output.size, time.Now()}
		return 0, noRoom(output.size, disk)
	}
	delete(w.waiting, name)
	w.promised += output.size
	return output.size, nil
}

func (w *waitingRoom) release(promised resource.Bytes) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.promised -= promised
}
