// Package filter compiles the seccomp program that tasks run under. It denies what Docker's default profile
// denies, with the exceptions that docs/how/processes.md lists.
package filter

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/quota"
)

// deniedCalls fail with EPERM in every task, on the architectures that have them.
var deniedCalls = []string{
	// These need no capability, and would reach across tasks or into much of the kernel.
	"add_key", "keyctl", "request_key", "unshare", "setns", "bpf", "perf_event_open", "userfaultfd", "syslog",
	"io_uring_setup", "io_uring_enter", "io_uring_register", "fanotify_init", "quotactl", "quotactl_fd",
	"kcmp", "pidfd_getfd", "process_madvise", "migrate_pages", "move_pages",
	"lsm_get_self_attr", "lsm_set_self_attr", "lsm_list_modules",
	// This would make a socket of any family, since a filter cannot read its arguments.
	"socketcall",
	// These need a capability anyway.
	"acct", "clock_settime", "settimeofday", "delete_module", "finit_module", "init_module", "iopl", "ioperm", "vhangup",
	"kexec_load", "kexec_file_load", "open_by_handle_at", "reboot", "swapoff", "swapon", "sethostname", "setdomainname",
	"mount", "umount2", "pivot_root", "chroot", "fsopen", "fsconfig", "fsmount", "fspick", "move_mount", "open_tree", "mount_setattr",
	// These are obsolete.
	"uselib", "ustat", "sysfs", "_sysctl", "lookup_dcookie", "nfsservctl",
}

// newestCall is the last that has been reviewed. Later ones, and those of the x32 ABI, are said not to exist.
const newestCall = unix.SYS_REMOVEXATTRAT

const newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// Arguments of personality. Debuggers and sanitizers turn off the randomization of their own addresses.
const (
	queryPersonality = 0xffffffff
	harmlessPersonas = 0x8 | 0x20000 | 0x40000 // PER_LINUX32, UNAME26 and ADDR_NO_RANDOMIZE
)

// The parts of struct seccomp_data. The argument is its low half on a little-endian machine, which is all that the
// kernel reads of it in the calls that are judged here.
var (
	loadCall         = bpf.LoadAbsolute{Off: 0, Size: 4}
	loadArchitecture = bpf.LoadAbsolute{Off: 4, Size: 4}
	loadArgument     = bpf.LoadAbsolute{Off: 16, Size: 4}
	loadSecond       = bpf.LoadAbsolute{Off: 24, Size: 4}
)

var (
	allow       = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	deny        = bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
	absent      = bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}
	unsupported = bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)}
	kill        = bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}
)

type program = []bpf.Instruction

// Compile returns the program. It allows clone3, with which init starts a command in its cgroup, and whose flags it
// cannot see. The kernel refuses a user namespace to a process under chroot, as every task is.
func Compile() ([]byte, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	rules := slices.Concat(
		// Another architecture's calls have other numbers.
		program{loadArchitecture}, when(bpf.JumpNotEqual, uint32(native.ID), kill),
		program{loadCall}, when(bpf.JumpGreaterThan, newestCall, absent),
		byArgument(unix.SYS_CLONE, when(bpf.JumpBitsSet, newNamespaces, deny)),
		// AF_VSOCK reaches the hypervisor, and AF_ALG the kernel's cryptographic code.
		byArgument(unix.SYS_SOCKET, when(bpf.JumpEqual, unix.AF_VSOCK, deny), when(bpf.JumpEqual, unix.AF_ALG, deny)),
		byArgument(unix.SYS_PERSONALITY, when(bpf.JumpEqual, queryPersonality, allow), when(bpf.JumpBitsSet, ^uint32(harmlessPersonas), deny)),
		keepProjects(),
	)
	var numbers []uint32
	for _, name := range deniedCalls {
		if number, exists := native.SyscallNames[name]; exists {
			numbers = append(numbers, uint32(number))
		}
	}
	slices.Sort(numbers)
	raw, err := bpf.Assemble(append(rules, denyOnly(numbers)...))
	if err != nil {
		return nil, fmt.Errorf("compile the seccomp filter: %w", err)
	}
	return binary.Append(nil, binary.NativeEndian, raw)
}

// keepProjects stops a task moving files out of its quota, or into another's. Programs that set a file's attributes
// expect some file systems not to have any.
func keepProjects() program {
	rules := program{loadSecond}
	for _, request := range quota.ChangingIoctls {
		rules = append(rules, when(bpf.JumpEqual, request, unsupported)...)
	}
	return when(bpf.JumpEqual, unix.SYS_IOCTL, append(rules, allow)...)
}

// denyOnly denies the calls, which are in order, and allows all others. It is a binary search, because the kernel runs
// the filter on every call's number each time that a sandbox loads it.
func denyOnly(calls []uint32) (rules program) {
	const few = 8
	if half := len(calls) / 2; len(calls) > few {
		return append(when(bpf.JumpLessThan, calls[half], denyOnly(calls[:half])...), denyOnly(calls[half:])...)
	}
	for i, call := range calls {
		rules = append(rules, bpf.JumpIf{Cond: bpf.JumpEqual, Val: call, SkipTrue: uint8(len(calls) - i)})
	}
	return append(rules, allow, deny)
}

// when runs the instructions if what was last loaded passes a test, and skips them otherwise.
func when(test bpf.JumpTest, value uint32, then ...bpf.Instruction) program {
	return append(program{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(then))}}, then...)
}

// byArgument judges a call by its first argument, and allows it if no rule applies.
func byArgument(call uint32, rules ...program) program {
	return when(bpf.JumpEqual, call, slices.Concat(program{loadArgument}, slices.Concat(rules...), program{allow})...)
}
