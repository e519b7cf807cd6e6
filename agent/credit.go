package agent

import (
	"context"
	"math"
	"sync"

	"google.golang.org/grpc/mem"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/rmconn"
)

// credit is how much the RM lets a call send. Nothing is read without it, so a call whose client has stopped reading
// holds no buffer.
type credit struct {
	// spending is held from the wait for credit until it is spent, since a task's two streams share it.
	spending sync.Mutex
	added    chan struct{}

	mu   sync.Mutex
	left int64
}

func newCredit(first int64) *credit {
	if first == 0 { // The RM is of an earlier release.
		first = math.MaxInt64
	}
	return &credit{left: first, added: make(chan struct{}, 1)}
}

func (c *credit) add(bytes int64) (left int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left += bytes
	if bytes > 0 {
		signal(c.added)
	}
	return c.left
}

// await returns the credit, once there is some.
func (c *credit) await(ctx context.Context) (int64, error) {
	for {
		if left := c.add(0); left > 0 {
			return left, nil
		}
		select {
		case <-c.added:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// pipeSize is what one of the kernel's pipes holds.
const pipeSize = 64 << 10

// expectAfter guesses what follows a burst of output, so that a fast writer does not wait for credit after each.
func expectAfter(burst int64) int64 {
	if burst < pipeSize/2 {
		return 0
	}
	return rmconn.Window
}

// sendData waits for credit, and sends one frame of the bytes that are ready. read is given a buffer for as many as fit.
func (c *call) sendData(ctx context.Context, ready int64, read func(buf []byte) (*api.Data, error)) error {
	c.credit.spending.Lock()
	defer c.credit.spending.Unlock()
	left, err := c.credit.await(ctx)
	if err != nil {
		return err
	}
	buf := mem.DefaultBufferPool().Get(int(min(left, ready, api.ChunkSize)))
	defer mem.DefaultBufferPool().Put(buf)
	data, err := read(*buf)
	if err != nil {
		return err
	}
	frame := &api.Frame{Kind: &api.Frame_Data{Data: data}, Backlog: ready - int64(len(data.Bytes))}
	c.credit.add(-frame.Cost())
	return c.send(frame)
}
