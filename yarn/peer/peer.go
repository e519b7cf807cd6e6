// Package peer accepts TCP connections within one host, and asks the kernel who is at the other end.
package peer

import (
	"errors"
	"net"
)

// A Peer is the owner of a connection's other socket.
type Peer struct {
	UID uint32
	// Sandboxed is set if a process inside a Rung sandbox holds the socket. Such a peer is a task, whatever its uid.
	Sandboxed bool
}

var errGone = errors.New("the client is not on this host, or has closed its connection")

// Of names the peer of a connection. It fails unless it finds a live process that holds the other socket. So to name
// other accounts than its own, the caller must be root, or have CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.
func Of(conn net.Conn) (Peer, error) {
	other, err := otherSocket(conn)
	if err != nil {
		return Peer{}, err
	}
	sandboxed, err := heldInSandbox(other)
	if err != nil {
		return Peer{}, err
	}
	return Peer{UID: other.uid, Sandboxed: sandboxed}, nil
}

type socket struct{ uid, inode uint32 }
