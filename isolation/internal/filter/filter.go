// Package filter compiles the seccomp programs that tasks run under.
package filter

import (
	"encoding/binary"
	"fmt"
	"slices"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// deniedCalls fail with EPERM in every task. Most need a capability anyway. The first line is what needs none,
// and would reach across tasks or into much of the kernel.
var deniedCalls = []string{
	"add_key", "keyctl", "request_key", "unshare", "setns", "bpf", "perf_event_open", "userfaultfd", "syslog",
	"io_uring_setup", "io_uring_enter", "io_uring_register", "fanotify_init", "quotactl",
	"acct", "clock_settime", "settimeofday", "delete_module", "finit_module", "init_module",
	"kexec_load", "kexec_file_load", "open_by_handle_at", "reboot", "swapoff", "swapon",
}

// mountCalls are denied too in the host runtime. In an image, libcontainer makes them after the filter is on,
// and the task is left without the capability that they need.
var mountCalls = []string{
	"mount", "umount2", "pivot_root", "chroot", "fsopen", "fsconfig", "fsmount", "fspick", "move_mount", "open_tree",
}

// Host allows clone3, with which init starts a command in its cgroup. There, chroot denies user namespaces.
func Host() ([]byte, error) { return compile(slices.Concat(deniedCalls, mountCalls), nil) }

// Image says that clone3 does not exist, so that C libraries fall back to clone, whose flags it can see.
func Image() ([]byte, error) { return compile(deniedCalls, []string{"clone3"}) }

func compile(denied, absent []string) ([]byte, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	noSuchCall := seccomp.ActionErrno | seccomp.Action(unix.ENOSYS)
	policy := seccomp.Policy{DefaultAction: seccomp.ActionAllow, Syscalls: []seccomp.SyscallGroup{
		{Action: noSuchCall, Names: absent},
		// A condition must come last: the library's program goes on from it with the argument for the call's number.
		{Action: seccomp.ActionErrno, Names: denied, NamesWithCondtions: []seccomp.NameWithConditions{{
			Name:       "clone",
			Conditions: seccomp.ArgumentConditions{{Argument: 0, Operation: seccomp.BitsSet, Value: unix.CLONE_NEWUSER}},
		}}},
	}}
	program, err := policy.Assemble()
	if err != nil {
		return nil, fmt.Errorf("compile the seccomp filter: %w", err)
	}
	// The library lets another architecture's calls through, and they have other numbers.
	const archOffset = 4
	raw, err := bpf.Assemble(slices.Concat([]bpf.Instruction{
		bpf.LoadAbsolute{Off: archOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(native.ID), SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
	}, program))
	if err != nil {
		return nil, fmt.Errorf("compile the seccomp filter: %w", err)
	}
	return binary.Append(nil, binary.NativeEndian, raw)
}
