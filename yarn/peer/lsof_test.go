package peer

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

func TestLsofNamesTheOwnerOfExactlyOneSocket(t *testing.T) {
	lsof := testenv.Need(t, "lsof")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	client, server := conn.LocalAddr().(*net.TCPAddr).AddrPort(), listener.Addr().(*net.TCPAddr).AddrPort()
	if found, err := askLsof(lsof, client, server); err != nil || int(found.uid) != os.Getuid() {
		t.Errorf("got %v, %v", found, err)
	}
	if _, err := askLsof(lsof, client, netip.AddrPortFrom(server.Addr(), 1)); !errors.Is(err, errGone) {
		t.Errorf("for a connection that does not exist, got %v", err)
	}
}
