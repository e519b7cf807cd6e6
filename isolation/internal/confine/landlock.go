package confine

import (
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// CanScopeSockets reports whether Landlock is on, and new enough to know of abstract unix sockets.
var CanScopeSockets = sync.OnceValue(func() bool {
	const firstWithScopes = 6
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return errno == 0 && version >= firstWithScopes
})

// scopeSockets lets the calling thread's descendants reach only the abstract unix sockets that they made themselves.
// Such a socket belongs to the network namespace, and has no permissions. The go-landlock library would bind every
// thread of init.
func scopeSockets() error {
	if !CanScopeSockets() {
		return nil
	}
	attr := unix.LandlockRulesetAttr{Scoped: unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	defer unix.Close(int(ruleset))
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}
