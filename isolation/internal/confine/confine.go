// Package confine holds the last steps before a task's command: dropping privileges, and finding the program.
package confine

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// DropBoundingSet stops the calling thread's descendants from ever gaining a capability.
func DropBoundingSet() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			return nil
		} else if err != nil {
			return os.NewSyscallError("drop capabilities", err)
		}
	}
}

// UnblockSignals empties the signal mask of the calling thread, which the command inherits.
func UnblockSignals() error {
	return os.NewSyscallError("unblock signals", unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil))
}

// Filter sets no_new_privs and a compiled seccomp program on the calling thread and its descendants.
func Filter(program []byte) error {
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
