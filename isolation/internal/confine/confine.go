// Package confine holds the last steps before a task's command: dropping privileges, and finding the program.
package confine

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Thread gives the calling thread, which must be locked, all that a task inherits: its root, its seccomp filter, an
// empty bounding set and its own abstract sockets.
//
// It uses chroot and not pivot_root for two reasons. The other threads keep their way to the logs, and the kernel
// refuses a new user namespace to a process under chroot, even through clone3, whose flags seccomp cannot see.
// The root's parent is closed to the account, so there is no way up from it.
func Thread(root int, filter []byte) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Fchdir(root); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	if err := unix.Chroot("."); err != nil {
		return os.NewSyscallError("chroot", err)
	}
	return errors.Join(unblockSignals(), dropBoundingSet(), loadFilter(filter), scopeSockets())
}

// dropBoundingSet stops the calling thread's descendants from ever gaining a capability.
func dropBoundingSet() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			return nil
		} else if err != nil {
			return os.NewSyscallError("drop capabilities", err)
		}
	}
}

// unblockSignals empties the signal mask of the calling thread, which the command inherits.
func unblockSignals() error {
	return os.NewSyscallError("unblock signals", unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil))
}

// loadFilter sets no_new_privs and a compiled seccomp program on the calling thread and its descendants.
func loadFilter(program []byte) error {
	if len(program) == 0 || len(program)%unix.SizeofSockFilter != 0 {
		return errors.New("the seccomp filter is missing or cut short")
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("set no_new_privs", err)
	}
	filter := unix.SockFprog{
		Len:    uint16(len(program) / unix.SizeofSockFilter),
		Filter: (*unix.SockFilter)(unsafe.Pointer(&program[0])),
	}
	// Without the flag, kernels before 5.16 slow every filtered task with a mitigation meant for JIT sandboxes.
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return os.NewSyscallError("load the seccomp filter", errno)
	}
	return nil
}
