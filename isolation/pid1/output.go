package pid1

import (
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/isolation/internal/wire"
)

const (
	// maxAhead is how far an attached task may run ahead of its reader.
	maxAhead = 4 << 20
	// minAttachedCap gives each ring room for that, and for what a pipe holds when the task ends.
	minAttachedCap = 8 * maxAhead

	smallBuffer, largeBuffer = 4 << 10, 64 << 10
)

// output copies one of the task's streams into its log.
type output struct {
	pipe *os.File
	// log is shared with the other stream.
	log    *tasklog.Log
	stream tasklog.Stream
	// lastLine is Rung's own, and follows what the task wrote.
	lastLine string
	// before is stdout, for stderr. Nothing tells which of two pipes was written first, so what both hold is logged in that order.
	before *output
	// copying is shared by the streams, and guards buffer, err and fd, which is -1 once the pump has stopped.
	copying *sync.Mutex
	fd      int
	buffer  []byte
	err     error
	done    chan struct{}

	mu      sync.Mutex
	allowed sync.Cond
	// The pump waits while size has reached limit.
	size, limit int64
	notify      func()
}

func newOutputs(start wire.Start) (outputs [2]*output) {
	limit := int64(math.MaxInt64)
	if start.Attached {
		limit, start.LogCap = maxAhead, max(start.LogCap, minAttachedCap)
	}
	log, copying := tasklog.NewLog(start.LogDir, start.LogCap), &sync.Mutex{}
	for stream := range outputs {
		o := &output{log: log, stream: tasklog.Stream(stream), copying: copying, limit: limit}
		o.allowed.L = &o.mu
		outputs[stream] = o
	}
	outputs[tasklog.Stderr].before = outputs[tasklog.Stdout]
	return outputs
}

func (o *output) pump(fd int) {
	o.fd, o.pipe, o.done = fd, os.NewFile(uintptr(fd), "output"), make(chan struct{})
	go func() {
		defer close(o.done)
		var err error
		for err == nil {
			o.awaitRoom()
			err = wire.WhenReady(o.pipe, func(int) error {
				o.copying.Lock()
				defer o.copying.Unlock()
				return o.copy()
			})
		}
		o.copying.Lock()
		defer o.copying.Unlock()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			o.drain()
		}
		o.fd = -1
	}()
}

func (o *output) awaitRoom() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.size >= o.limit {
		o.allowed.Wait()
	}
}

func (o *output) hasRoom() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size < o.limit
}

// copy moves one read into the log. The buffer grows with the task's output, so a silent task costs none.
// After a failed write the rest is discarded, for the task must not hang on a full disk.
func (o *output) copy() error {
	var first [64]byte
	buffer := o.buffer
	if buffer == nil {
		buffer = first[:]
	}
	n, err := unix.Read(o.fd, buffer)
	if err != nil {
		return err
	} else if n == 0 {
		return io.EOF
	}
	if o.before != nil && o.before.fd >= 0 && o.before.hasRoom() {
		o.before.drain()
	}
	if o.err == nil {
		o.err = o.log.Write(o.stream, buffer[:n])
		o.grew()
	}
	if n == len(first) && o.buffer == nil {
		o.buffer = make([]byte, smallBuffer)
	} else if n == smallBuffer && len(o.buffer) == smallBuffer {
		o.buffer = make([]byte, largeBuffer)
	}
	return nil
}

// drain takes what the pipe holds now. It does not wait for the end, since a task can pass its
// descriptor to a process outside the sandbox.
func (o *output) drain() {
	held, _ := unix.IoctlGetInt(o.fd, unix.TIOCINQ)
	for end := o.log.Size(o.stream) + int64(held); o.log.Size(o.stream) < end && o.err == nil; {
		if o.copy() != nil {
			return
		}
	}
}

func (o *output) grew() {
	size := o.log.Size(o.stream)
	o.mu.Lock()
	notify := o.notify
	o.size, o.notify = size, nil
	o.mu.Unlock()
	if notify != nil {
		// An agent that does not read must not hold up the task.
		go notify()
	}
}

// watch calls notify once, when the stream may have passed offset.
func (o *output) watch(offset int64, notify func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.size > offset {
		go notify()
	} else {
		o.notify = notify
	}
}

func (o *output) ack(offset int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.limit = max(o.limit, min(offset, o.size)+maxAhead)
	o.allowed.Signal()
}

// widen lets the processes that the command has left empty their pipes, however slow the reader is.
func (o *output) widen() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.limit = max(o.limit, o.size+maxAhead/2)
	o.allowed.Signal()
}

// finish stores what is left once the task has no process, and returns the stream's size.
func (o *output) finish() (int64, error) {
	if o.pipe == nil {
		return 0, nil
	}
	err := o.pipe.SetReadDeadline(time.Unix(1, 0))
	o.mu.Lock()
	o.limit = math.MaxInt64
	o.allowed.Signal()
	o.mu.Unlock()
	<-o.done
	if o.lastLine != "" && o.err == nil {
		o.err = o.log.Write(o.stream, []byte(o.lastLine))
	}
	return o.log.Size(o.stream), errors.Join(o.err, err, o.log.Close(o.stream), o.pipe.Close())
}
