package terminal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Run is the task's end. It runs a program at a new terminal, and returns its exit code as a shell gives it.
func Run(program string, argv []string) (int, error) {
	events := bufio.NewReader(os.Stdin)
	size, err := readEvent(events)
	if err != nil {
		return 0, errors.New("nobody is at this task's terminal; start it again with `rung run --pty`")
	}
	near, far, err := open()
	if err != nil {
		return 0, fmt.Errorf("cannot make a terminal: %w", err)
	}
	defer near.Close()
	near.resize(size)
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM)
	process, err := os.StartProcess(program, argv, &os.ProcAttr{
		Files: []*os.File{far, far, far}, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: true},
	})
	// While it is open here, the terminal is not hung up by a command that closes its streams and opens /dev/tty.
	defer far.Close()
	if err != nil {
		return 0, err
	}
	if _, err := os.Stdout.Write([]byte{ready}); err != nil {
		return 0, err
	}
	go relay(signals, process)
	go near.typeKeys(events)
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		_, _ = io.Copy(os.Stdout, near) // The deadline below ends it.
	}()
	state, err := process.Wait()
	if err != nil {
		return 0, err
	}
	_ = near.SetReadDeadline(time.Now()) // A terminal takes deadlines.
	<-shown
	near.drain()
	if status, _ := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return state.ExitCode(), nil
}

// relay passes on every signal but TERM, which the node gives to each process of a task that it stops.
func relay(signals <-chan os.Signal, to *os.Process) {
	for caught := range signals {
		if caught != syscall.SIGTERM {
			_ = to.Signal(caught) // It may have ended.
		}
	}
}

// master is the side of a terminal that has its keyboard and its screen.
type master struct{ *os.File }

func open() (near master, far *os.File, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return near, nil, err
	}
	number, unnamed := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err = errors.Join(err, unnamed, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)); err == nil {
		modes.Iflag |= unix.IUTF8
		err = unix.IoctlSetTermios(fd, unix.TCSETS, modes)
	}
	if near = (master{os.NewFile(uintptr(fd), "terminal")}); err == nil {
		far, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), flags, 0)
	}
	return near, far, err
}

// control does nothing once the terminal is closed.
func (m master) control(do func(fd int)) {
	if raw, err := m.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { do(int(fd)) })
	}
}

func (m master) resize(size event) {
	m.control(func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.rows, Col: size.columns}) // Any size is taken.
	})
}

func (m master) typeKeys(events io.Reader) {
	for e, err := readEvent(events); err == nil; e, err = readEvent(events) {
		if len(e.keys) == 0 {
			m.resize(e)
		} else if _, err := m.Write(e.keys); err != nil {
			return
		}
	}
	// Ctrl-D ends only one read, and the input has ended for all that follow.
	const endOfFile, again = 4, 250 * time.Millisecond
	for ; ; time.Sleep(again) {
		if _, err := m.Write([]byte{endOfFile}); err != nil {
			return
		}
	}
}

// drain shows what the terminal holds, and does not follow a background job that goes on writing.
func (m master) drain() {
	const mostHeld = 256 << 10
	buffer := make([]byte, mostHeld)
	m.control(func(fd int) {
		for rest := buffer; len(rest) > 0; {
			n, err := unix.Read(fd, rest)
			if err != nil || n == 0 {
				return
			}
			_, _ = os.Stdout.Write(rest[:n]) // There is nobody else to tell.
			rest = rest[n:]
		}
	})
}
