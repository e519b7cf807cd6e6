package peer

import (
	"fmt"
	"net"
)

// Owner returns the uid of a connection's other socket. It is quick and needs no privilege, but cannot tell a task
// from a user: it serves to share out or route connections, and Of to admit them.
func Owner(conn net.Conn) (uint32, error) {
	other, err := otherSocket(conn)
	return other.uid, err
}

func otherSocket(conn net.Conn) (socket, error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return socket{}, fmt.Errorf("a connection over %s has no TCP peer", conn.LocalAddr().Network())
	}
	other, err := findSocket(tcp.RemoteAddr().(*net.TCPAddr).AddrPort(), tcp.LocalAddr().(*net.TCPAddr).AddrPort())
	// Had the client reset this connection, the socket just found could be a new one, of someone else, on the same port.
	if err == nil && !connected(tcp) {
		return socket{}, errGone
	}
	return other, err
}
