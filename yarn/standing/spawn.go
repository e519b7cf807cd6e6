package standing

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/cloexec"
)

// controlFD is the worker's end of the socket over which it gets connections. It stops when that is closed.
const controlFD = 3

// passedOn are the only variables of the first process that a worker gets.
var passedOn = []string{"PATH", "TMPDIR", "JAVA_HOME", "HADOOP_HOME", "HADOOP_CONF_DIR", "YARN_CONF_DIR", "RUNG_ADDR"}

// A worker is a worker process, as the first process sees it.
type worker struct {
	control *net.UnixConn
	process *os.Process
	exited  chan struct{}
}

func startWorker(ctx context.Context, uid uint32, cfg Config) (*worker, error) {
	// This path holds even for an account that could not reach the program's own, and after an upgrade.
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: append([]string{"rung"}, cfg.Args...), Dir: "/"}
	// Its user controls it, so it gets a session of its own, and a pipe in place of what may be root's terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Stderr, cmd.WaitDelay = struct{ io.Writer }{os.Stderr}, time.Second
	switch own := os.Geteuid(); {
	case int(uid) == own:
		cmd.Env = os.Environ()
	case own != 0:
		return nil, fmt.Errorf("this gateway serves only the uid %d, since root did not start it; run the client with `rung yarn -- COMMAND`", own)
	default:
		if err := becomeAccount(ctx, cmd, uid); err != nil {
			return nil, err
		}
	}
	cmd.Env = slices.Concat(cmd.Env, cfg.Env)

	pair, err := cloexec.Pair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, fmt.Errorf("the gateway cannot start your worker: %w", err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "control")
	defer theirs.Close()
	control, err := connOf[*net.UnixConn](pair[0])
	if err != nil {
		return nil, err
	}
	cmd.ExtraFiles = []*os.File{theirs}
	if err := cmd.Start(); err != nil {
		control.Close()
		return nil, fmt.Errorf("the gateway cannot start your worker: %w", err)
	}
	w := &worker{control: control, process: cmd.Process, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // It has said why, or its user has killed it.
		close(w.exited)
	}()
	return w, nil
}

// becomeAccount asks the system's own tools, since this program is static and cannot load a directory service's library.
func becomeAccount(ctx context.Context, cmd *exec.Cmd, uid uint32) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	entry, err := exec.CommandContext(ctx, "getent", "passwd", fmt.Sprint(uid)).Output()
	fields := strings.Split(strings.TrimSpace(string(entry)), ":")
	if err != nil || len(fields) != 7 {
		return fmt.Errorf("the gateway finds no account with the uid %d; ask an admin for one, or run the client with `rung yarn -- COMMAND`", uid)
	}
	name, home := fields[0], fields[5]
	listed, err := exec.CommandContext(ctx, "id", "-G", "--", name).Output()
	if err != nil {
		return fmt.Errorf("the gateway cannot find the groups of %s: %w", name, err)
	}
	var groups []uint32
	for _, word := range append([]string{fields[3]}, strings.Fields(string(listed))...) {
		gid, err := strconv.ParseUint(word, 10, 32)
		if err != nil {
			return fmt.Errorf("the gateway cannot read the groups of %s: %w", name, err)
		}
		groups = append(groups, uint32(gid))
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uid, Gid: groups[0], Groups: groups[1:]}
	cmd.Env = []string{"HOME=" + home, "USER=" + name, "LOGNAME=" + name}
	for _, variable := range passedOn {
		if value, set := os.LookupEnv(variable); set {
			cmd.Env = append(cmd.Env, variable+"="+value)
		}
	}
	return nil
}

// hand passes a connection on. If the worker has just gone, the client sees its connection end, and tries again.
func (w *worker) hand(a arrival) {
	defer a.conn.Close()
	if raw, err := a.conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_, _, _ = w.control.WriteMsgUnix([]byte{byte(a.kind)}, unix.UnixRights(int(fd)), nil)
		})
	}
}

// stop gives the worker time to remove its temporary files.
func (w *worker) stop() {
	w.control.Close()
	select {
	case <-w.exited:
	case <-time.After(10 * time.Second):
		_ = w.process.Kill() // It may have ended this instant.
		<-w.exited
	}
}

// connOf takes over a descriptor.
func connOf[Conn net.Conn](fd int) (none Conn, _ error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return none, err
	}
	typed, ok := conn.(Conn)
	if !ok {
		conn.Close()
		return none, fmt.Errorf("the descriptor %d is a %s socket, which is not the expected kind", fd, conn.LocalAddr().Network())
	}
	return typed, nil
}
