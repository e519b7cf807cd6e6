package peer

import (
	"net"
	"net/netip"
)

func findSocket(local, remote netip.AddrPort) (socket, error) {
	return askLsof("/usr/sbin/lsof", local, remote)
}

// connected is true, since lsof shows only the sockets of the user, who may connect anyway.
func connected(*net.TCPConn) bool { return true }

// heldInSandbox is false, since no task runs on macOS.
func heldInSandbox(socket) (bool, error) { return false, nil }
