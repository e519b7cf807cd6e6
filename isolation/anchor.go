package isolation

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// anchor keeps an init's mount namespace beyond the init's death, until its wire.Anchor has been removed.
type anchor struct {
	mu sync.Mutex
	// dir is the sandbox's, which may be renamed. Both are nil while nothing is held.
	namespace, dir *os.File
}

// holdAnchor comes before the sandbox is run.
func (sb *sandbox) holdAnchor() {
	a := &sb.anchor
	var err, dirErr error
	a.namespace, err = os.Open("/proc/" + strconv.Itoa(sb.process.pid) + "/ns/mnt")
	a.dir, dirErr = os.Open(sb.dir())
	if err = errors.Join(err, dirErr); err != nil {
		a.close()
	}
	// An init that has exited has no namespace, and its attempt is told so.
	if !errors.Is(err, os.ErrNotExist) {
		sb.host.warn("hold a sandbox's mounts", err)
	}
}

// drop lets go of the namespace. Once init has exited, it first takes the sandbox's root out of it.
func (a *anchor) drop(exited bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.namespace == nil {
		return
	}
	if exited {
		_ = unix.Unlinkat(int(a.dir.Fd()), wire.Anchor, unix.AT_REMOVEDIR) // Init may have made none, or removed it.
	}
	a.close()
}

func (a *anchor) close() {
	a.namespace.Close()
	a.dir.Close()
	a.namespace, a.dir = nil, nil
}

// endStray ends the init of the sandbox in dir, if it has one, which no anchor holds.
func endStray(dir, boot string) error {
	process, ok := findInit(dir, boot)
	if !ok {
		return nil
	}
	_ = unix.Rmdir(filepath.Join(dir, wire.Anchor)) // Init may have made none, or removed it.
	return process.end()
}
