package filter

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// judge runs a compiled filter on one call. The library's machine reads big-endian words.
func judge(t *testing.T, architecture, call, argument uint32) uint32 {
	program, err := Compile()
	raw := make([]bpf.RawInstruction, len(program)/unix.SizeofSockFilter)
	_, decodeErr := binary.Decode(program, binary.NativeEndian, raw)
	instructions, _ := bpf.Disassemble(raw)
	machine, machineErr := bpf.NewVM(instructions)
	if err := errors.Join(err, decodeErr, machineErr); err != nil {
		t.Fatal(err)
	}
	data, _ := binary.Append(nil, binary.BigEndian, [16]uint32{call, architecture, 4: argument})
	action, err := machine.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(action)
}

func TestTheFilterDeniesWhatItShouldAndNoMore(t *testing.T) {
	info, err := arch.GetInfo("")
	if err != nil {
		t.Fatal(err)
	}
	native := uint32(info.ID)
	const allow, deny = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	const absent = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	for name, c := range map[string]struct{ architecture, call, argument, want uint32 }{
		"read":                       {native, unix.SYS_READ, 0, allow},
		"fork":                       {native, unix.SYS_CLONE, uint32(unix.SIGCHLD), allow},
		"user namespace":             {native, unix.SYS_CLONE, unix.CLONE_NEWUSER, deny},
		"clone3":                     {native, unix.SYS_CLONE3, 0, allow},
		"network namespace":          {native, unix.SYS_CLONE, unix.CLONE_NEWNET, deny},
		"TCP":                        {native, unix.SYS_SOCKET, unix.AF_INET6, allow},
		"AF_VSOCK":                   {native, unix.SYS_SOCKET, unix.AF_VSOCK, deny},
		"AF_ALG":                     {native, unix.SYS_SOCKET, unix.AF_ALG, deny},
		"setarch -R":                 {native, unix.SYS_PERSONALITY, 0x40000, allow},
		"asking for the personality": {native, unix.SYS_PERSONALITY, 0xffffffff, allow},
		"READ_IMPLIES_EXEC":          {native, unix.SYS_PERSONALITY, 0x400000, deny},
		"numactl --membind":          {native, unix.SYS_SET_MEMPOLICY, 0, allow},
		"pidfd_getfd":                {native, unix.SYS_PIDFD_GETFD, 0, deny},
		"a call of a later kernel":   {native, unix.SYS_OPEN_TREE_ATTR, 0, absent},
		"a socket through x32":       {native, 1<<30 | unix.SYS_SOCKET, unix.AF_VSOCK, absent},
		"keyctl":                     {native, unix.SYS_KEYCTL, 0, deny},
		"mount":                      {native, unix.SYS_MOUNT, 0, deny},
		"another architecture":       {unix.AUDIT_ARCH_I386, unix.SYS_READ, 0, unix.SECCOMP_RET_KILL_PROCESS},
	} {
		if got := judge(t, c.architecture, c.call, c.argument); got != c.want {
			t.Errorf("%s: got %#x, want %#x", name, got, c.want)
		}
	}
}

// A name that an architecture lacks is skipped, so a misspelt one would deny nothing.
func TestEveryDeniedCallExists(t *testing.T) {
	for _, name := range deniedCalls {
		_, wide := arch.X86_64.SyscallNames[name]
		if _, narrow := arch.I386.SyscallNames[name]; !wide && !narrow {
			t.Errorf("there is no system call %q", name)
		}
	}
}

func TestACallIsDeniedExactlyIfItIsListed(t *testing.T) {
	info, err := arch.GetInfo("")
	if err != nil {
		t.Fatal(err)
	}
	for number := range newestCall + 1 {
		name := info.SyscallNumbers[number]
		allowed := judge(t, uint32(info.ID), uint32(number), 0) == unix.SECCOMP_RET_ALLOW
		if allowed == slices.Contains(deniedCalls, name) {
			t.Errorf("call %d (%s) is allowed: %v", number, name, allowed)
		}
	}
}
