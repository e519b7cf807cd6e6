package shuffle

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/cloexec"
)

// A Reserved is a loopback port that nobody else can take, and that stays closed until a job needs the service.
type Reserved struct {
	Config
	socket *os.File
}

// Reserve takes a free port. Close it.
func Reserve() (*Reserved, error) {
	fd, err := cloexec.Socket(unix.AF_INET, unix.SOCK_STREAM)
	if err != nil {
		return nil, fmt.Errorf("cannot make a socket for the shuffle service: %w", err)
	}
	socket := os.NewFile(uintptr(fd), "shuffle")
	bound := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	address, err := unix.Getsockname(fd)
	if err = cmp.Or(bound, err); err != nil {
		socket.Close()
		return nil, fmt.Errorf("cannot reserve a loopback port for the shuffle service: %w", err)
	}
	return &Reserved{Config{Enabled: true, Port: address.(*unix.SockaddrInet4).Port}, socket}, nil
}

// Close gives the port back.
func (r *Reserved) Close() error { return r.socket.Close() }

// Serve opens the port once a container has prepared a job's directory, and answers reducers until ctx ends.
func (r *Reserved) Serve(ctx context.Context, dirs Dirs) error {
	prepared := func(dir string) bool {
		_, err := os.Lstat(filepath.Join(dir, keyFile))
		return err == nil
	}
	// No map ends as quickly as this, and a reducer that is refused tries again.
	for tick := time.Tick(time.Second); !slices.ContainsFunc(dirs(func(uint64) bool { return true }), prepared); {
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
	if err := unix.Listen(int(r.socket.Fd()), unix.SOMAXCONN); err != nil {
		return fmt.Errorf("the shuffle service cannot open its port: %w", err)
	}
	listener, err := net.FileListener(r.socket)
	if err != nil {
		return err
	}
	return Serve(ctx, listener, dirs)
}
