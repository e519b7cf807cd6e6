package pid1

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// streams holds both ends of a command's standard streams. An absent one is -1.
type streams struct {
	theirs, ours [3]int
}

func noStreams() streams { return streams{[3]int{-1, -1, -1}, [3]int{-1, -1, -1}} }

func (s streams) abandon(err error) (streams, error) {
	closeAll(s.theirs[:])
	closeAll(s.ours[:])
	return streams{}, err
}

func closeAll(fds []int) {
	for _, fd := range fds {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// pipes makes streams whose near ends do not block. Without input, the command reads /dev/null.
func (sb *sandbox) pipes(withInput bool) (streams, error) {
	s := noStreams()
	for i := range s.theirs {
		var err error
		switch {
		case i > 0:
			s.ours[i], s.theirs[i], err = sb.pipe(0)
		case withInput:
			s.theirs[i], s.ours[i], err = sb.pipe(1)
		default:
			s.theirs[i], err = unix.Openat(sb.root, "dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		}
		if err != nil {
			return s.abandon(os.NewSyscallError("make the standard streams", err))
		}
	}
	return s, nil
}

// pipe belongs to the account, or the task could not open it again as /dev/stdout.
func (sb *sandbox) pipe(ourEnd int) (read, write int, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, -1, err
	}
	_, err = unix.FcntlInt(uintptr(ends[ourEnd]), unix.F_SETFL, unix.O_NONBLOCK)
	return ends[0], ends[1], errors.Join(err, sb.give(ends[0]))
}

func (sb *sandbox) give(fd int) error {
	return unix.Fchown(fd, int(sb.Account.UID), int(sb.Account.GID))
}

// terminal makes streams on a new terminal of the sandbox's own.
func (sb *sandbox) terminal(rows, cols uint16) (streams, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	s := noStreams()
	master, err := unix.Openat(sb.root, "dev/pts/ptmx", flags|unix.O_NONBLOCK, 0)
	s.ours[0] = master
	if err == nil {
		err = errors.Join(
			unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0),
			unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols}))
	}
	for i := 0; i < len(s.theirs) && err == nil; i++ {
		peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
		if err = errno; errno == 0 {
			s.theirs[i], err = int(peer), sb.give(int(peer))
		}
	}
	if err != nil {
		return s.abandon(os.NewSyscallError("make a terminal", err))
	}
	return s, nil
}
