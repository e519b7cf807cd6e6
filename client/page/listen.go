package page

import (
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/cloexec"
)

// A Listener is on 127.0.0.1, and holds the same port of ::1 without listening there. Browsers try ::1 first for a
// page's name, so another user who listened there would get the page's origin.
type Listener struct {
	*net.TCPListener
	release func()
}

// Listen takes a free port if port is 0.
func Listen(port int) (*Listener, error) {
	for tries := 1; ; tries++ {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
		if err != nil {
			return nil, err
		}
		release, err := holdIPv6(listener.Addr().(*net.TCPAddr).Port)
		if err == nil {
			return &Listener{listener, release}, nil
		}
		listener.Close()
		if port != 0 || tries == 10 {
			return nil, err
		}
	}
}

// Close frees both addresses.
func (l *Listener) Close() error {
	err := l.TCPListener.Close()
	if err == nil { // This is the first time.
		l.release()
	}
	return err
}

func holdIPv6(port int) (release func(), _ error) {
	fd, err := cloexec.Socket(unix.AF_INET6, unix.SOCK_STREAM)
	if err == nil {
		release = func() { unix.Close(fd) }
		if err = unix.Bind(fd, &unix.SockaddrInet6{Port: port, Addr: [16]byte(net.IPv6loopback)}); err == nil {
			return release, nil
		}
		release()
	}
	if errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EADDRNOTAVAIL) { // The host has no IPv6.
		return func() {}, nil
	}
	return nil, fmt.Errorf("taking the port %d of ::1: %w", port, err)
}
