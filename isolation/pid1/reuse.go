package pid1

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// inspect notes what an attempt left behind. The agent can delete files on disk. A changed directory or image needs
// a new sandbox. Whatever holds memory is left to the end of init, which frees it at once.
func (sb *sandbox) inspect(result *wire.Result) {
	work := look(unix.AT_FDCWD, wire.Work, len(sb.view.Files))
	out := look(unix.AT_FDCWD, wire.Out, 0)
	result.Output = out.filled
	result.Litter = work.filled || look(unix.AT_FDCWD, wire.Temp, 0).filled || look(unix.AT_FDCWD, wire.VarTemp, 0).filled
	written := sb.layer != nil && sb.layer.changed()
	result.Rebuildable = !(written && sb.layer.inMemory) &&
		!look(sb.root, "dev/shm", 0).filled && !look(sb.root, "dev/mqueue", 0).filled && !sb.hasSystemV()
	result.Reusable = result.Rebuildable && !written && !sb.single && work.plain && out.plain
}

type directory struct {
	// filled means more entries than were expected, and plain the mode and attributes that it was made with.
	filled, plain bool
}

func look(parent int, name string, expected int) directory {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return directory{filled: true}
	}
	defer unix.Close(fd)
	var buf [1024]byte
	for entries := 0; entries <= expected; {
		n, err := unix.Getdents(fd, buf[:])
		if err != nil {
			break
		} else if n == 0 {
			return directory{plain: isPlain(fd)}
		}
		_, count, _ := unix.ParseDirent(buf[:n], -1, nil)
		entries += count
	}
	return directory{filled: true, plain: isPlain(fd)}
}

func isPlain(fd int) bool {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&0o7777 != wire.TaskDirMode {
		return false
	}
	var names [64]byte
	n, err := unix.Flistxattr(fd, names[:])
	return err == nil && (n == 0 || string(names[:n]) == "security.selinux\x00")
}

// hasSystemV reports whether the sandbox holds shared memory, semaphores or message queues.
func (sb *sandbox) hasSystemV() (found bool) {
	if !sb.ownIPC {
		return threadSeesSystemV()
	}
	_ = onThread(sb.launcher.work, func() error {
		found = threadSeesSystemV()
		return nil
	})
	return found
}

func threadSeesSystemV() bool {
	const shmInfo, semInfo, msgInfo = 14, 19, 12
	// The counts are shm_info.used_ids, seminfo.semusz and msginfo.msgpool.
	var shm, sem, msg [32]int32
	_, _, shmErr := unix.RawSyscall(unix.SYS_SHMCTL, 0, shmInfo, uintptr(unsafe.Pointer(&shm)))
	_, _, semErr := unix.RawSyscall6(unix.SYS_SEMCTL, 0, 0, semInfo, uintptr(unsafe.Pointer(&sem)), 0, 0)
	_, _, msgErr := unix.RawSyscall(unix.SYS_MSGCTL, 0, msgInfo, uintptr(unsafe.Pointer(&msg)))
	for _, err := range [...]unix.Errno{shmErr, semErr, msgErr} {
		if err != 0 && err != unix.ENOSYS {
			return true
		}
	}
	return shm[0] != 0 || sem[7] != 0 || msg[0] != 0
}
