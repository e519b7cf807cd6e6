package isolation

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// identityFile, in a sandbox's directory, says which process is its init.
const identityFile = "init.json"

// identity names a process for good, which a pid alone does not.
type identity struct {
	PID int
	// Start is in clock ticks since boot.
	Start, Boot string
}

// initProcess is a sandbox's init, held by a pidfd. Waiting for it takes no thread.
type initProcess struct {
	pid   int
	pidfd *os.File
}

func holdProcess(pid, pidfd int) (initProcess, error) {
	err := unix.SetNonblock(pidfd, true)
	return initProcess{pid, os.NewFile(uintptr(pidfd), "pidfd")}, err
}

func startTime(pid int) (string, error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return "", err
	}
	// The name before these fields may hold anything, brackets included.
	const index = 19
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= index {
		return "", fmt.Errorf("cannot read the start time of process %d", pid)
	}
	return string(fields[index]), nil
}

func saveIdentity(dir string, pid int, boot string) error {
	start, err := startTime(pid)
	if err != nil {
		return err
	}
	data, err := json.Marshal(identity{pid, start, boot})
	if err != nil {
		return err
	}
	// The file may be an earlier sandbox's. It is padded and not truncated, since that makes ext4 write it out at once.
	file, err := os.OpenFile(filepath.Join(dir, identityFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%-255s\n", data)
	return errors.Join(err, file.Close())
}

func readIdentity(dir string) (id identity, err error) {
	data, err := os.ReadFile(filepath.Join(dir, identityFile))
	if err == nil {
		err = json.Unmarshal(data, &id)
	}
	return id, err
}

// findInit returns the init of the sandbox in dir, if that very process still exists.
func findInit(dir, boot string) (initProcess, bool) {
	id, err := readIdentity(dir)
	if err != nil || id.Boot != boot || id.PID <= 1 {
		return initProcess{}, false
	}
	pidfd, err := unix.PidfdOpen(id.PID, 0)
	if err != nil {
		return initProcess{}, false
	}
	// The check comes after the open, so it is of the process that is now held.
	process, err := holdProcess(id.PID, pidfd)
	if start, startErr := startTime(id.PID); err != nil || startErr != nil || start != id.Start {
		process.close()
		return initProcess{}, false
	}
	return process, true
}

// kill ends init, and with it every process in its PID namespace. It fails only if that is done already.
func (p initProcess) kill() {
	if raw, err := p.pidfd.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.PidfdSendSignal(int(fd), unix.SIGKILL, nil, 0) })
	}
}

// wait returns nil once init has exited, which it does after every other process in its namespace.
func (p initProcess) wait() error {
	return wire.WhenReady(p.pidfd, func(fd int) error {
		if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); err != nil {
			return err
		} else if ready == 0 {
			return unix.EAGAIN
		}
		// An init from before a restart is another's child.
		if err := unix.Waitid(unix.P_PIDFD, fd, nil, unix.WEXITED|unix.WNOHANG, nil); !errors.Is(err, unix.ECHILD) {
			return err
		}
		return nil
	})
}

// end kills init and waits for it, but not for ever.
func (p initProcess) end() error {
	defer p.close()
	p.kill()
	if err := p.pidfd.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	if err := p.wait(); err != nil {
		return fmt.Errorf("a process has survived KILL for %s, as on a dead mount: %w", patience, err)
	}
	return nil
}

func (p initProcess) close() { p.pidfd.Close() }
