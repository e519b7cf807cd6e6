package peer

import (
	"errors"
	"iter"
	"net"
	"time"
)

// Accept yields a listener's connections until the listener is closed. Any other error means that descriptors or
// memory are short, so it pauses and tries again.
func Accept(listener net.Listener) iter.Seq[net.Conn] {
	return func(yield func(net.Conn) bool) {
		for {
			conn, err := listener.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(50 * time.Millisecond)
			case !yield(conn):
				return
			}
		}
	}
}
