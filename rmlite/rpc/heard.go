package rpc

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// heardConn remembers when its peer last gave a sign of life.
type heardConn struct {
	net.Conn
	// last is the time since began, so that setting the clock does not move it.
	last atomic.Int64
	// turnstile is set once the connection is known to carry a node's link.
	turnstile atomic.Pointer[turnstile]
}

var began = time.Now()

func (c *heardConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	// A peer's host that closes or resets the connection was there until now.
	if n > 0 || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		c.last.Store(int64(time.Since(began)))
	}
	if t := c.turnstile.Load(); t != nil && n > 0 {
		t.pass()
	}
	return n, err
}

func (c *heardConn) heard() time.Time { return began.Add(time.Duration(c.last.Load())) }
