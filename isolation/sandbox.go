package isolation

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation/internal/cgroup"
	"github.com/rung/rung/isolation/internal/hostfs"
	"github.com/rung/rung/isolation/internal/wire"
)

// sandbox is the agent's handle on one init. To remove a sandbox, kill its init. watch then clears up the rest.
type sandbox struct {
	host    *Host
	process initProcess
	conn    *wire.Conn
	// account is who all of its attempts run as. An adopted sandbox, which takes no further one, has none.
	account wire.Account
	anchor  anchor

	// These belong to whoever has taken the sandbox from the pool, and otherwise to the pool.
	id         string
	fit        fit
	files      map[string]bool
	generation int
	// group is that of its last attempt.
	group cgroup.Group
	// fenced says that init is in its own groups for cores and devices, on cgroup v1.
	fenced    bool
	idleSince time.Time
	expiry    *time.Timer
	// regular says that its owner is likely to send another job soon.
	regular bool
	// limit is the hard limit on its use of the disk, if hasQuota is set.
	limit    resource.Bytes
	hasQuota bool

	mu sync.Mutex
	// attempt owns the sandbox's directory from its start to its release.
	attempt *Attempt
	// claimed means that a rebuild owns the directory, with no attempt.
	claimed bool
	// gone means that init has exited. left means that the agent is stopping, and has left the attempt running.
	gone, left bool
}

func (sb *sandbox) dir() string { return sb.host.dirs.sandbox(sb.id) }

// initEnv keeps init small. One processor spares it idle threads, a small heap is quick to collect,
// and one huge page would be more than all the rest of it.
var initEnv = []string{"GOMAXPROCS=1", "GOGC=25", "GODEBUG=disablethp=1"}

// newSandbox starts an init, and does not wait for it to be ready.
func (h *Host) newSandbox(disk string) (*sandbox, error) { return h.newSandboxAs(nil, disk) }

// newSandboxAs is newSandbox for a person, or with nil for the shared account.
func (h *Host) newSandboxAs(as *Person, disk string) (*sandbox, error) {
	sb := &sandbox{host: h, account: h.accountFor(as), id: rand.Text(), fit: fit{disk: disk}, generation: h.pool.stamp()}
	if err := sb.create(); err != nil {
		if sb.conn != nil {
			sb.conn.Close()
		}
		return nil, fmt.Errorf("make a sandbox: %w", errors.Join(err, h.removeDirs(sb.id)))
	}
	sb.holdAnchor()
	sb.run()
	return sb, nil
}

func (sb *sandbox) create() error {
	h, dir := sb.host, sb.dir()
	if err := sb.makeDirs(); err != nil {
		return err
	}
	setup := h.setup
	setup.Account = sb.account
	mounts, err := h.mounts.at(sb.generation)
	if err != nil {
		return err
	}
	setup.Hide = slices.Concat(setup.Hide, mounts.OtherProcs())
	setup.Automounts = slices.ContainsFunc(mounts.Visible, hostfs.Mount.ServesTasks)
	listener, err := wire.Listen(dir)
	if err != nil {
		return err
	}
	defer unix.Close(listener)
	// The connection waits for init from the start, so init sees it end if the agent dies at any moment.
	if sb.conn, err = wire.Dial(dir, wire.Hello{Setup: &setup}); err != nil {
		return err
	}
	pid, pidfd, err := h.forkInit(dir, listener)
	if err != nil {
		return fmt.Errorf("start %s: %w", h.cfg.InitPath, err)
	}
	if sb.process, err = holdProcess(pid, pidfd); err == nil {
		err = saveIdentity(dir, pid, h.boot)
	}
	if err != nil {
		return errors.Join(err, sb.process.end())
	}
	return nil
}

func (sb *sandbox) makeDirs() error {
	dir := sb.dir()
	if unix.Rename(sb.host.shells.take(), dir) != nil {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	return sb.makeScratch()
}

// makeTaskDirs makes the directories that a task can reach.
func makeTaskDirs(dir string, account wire.Account) error {
	const temporary = os.ModeSticky | 0o777
	for _, made := range []struct {
		name string
		mode os.FileMode
	}{
		{wire.Temp, temporary}, {wire.VarTemp, temporary},
		{wire.Task, 0o755}, {wire.In, 0o755}, {wire.Work, wire.TaskDirMode}, {wire.Out, wire.TaskDirMode},
	} {
		name := filepath.Join(dir, made.name)
		err := os.Mkdir(name, 0o700)
		if err == nil {
			err = os.Chmod(name, made.mode)
		}
		if err != nil {
			return err
		}
	}
	var err error
	for _, name := range []string{wire.Work, wire.Out} {
		err = errors.Join(err, os.Chown(filepath.Join(dir, name), int(account.UID), int(account.GID)))
	}
	return err
}

func (h *Host) forkInit(dir string, listener int) (pid, pidfd int, err error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, 0, err
	}
	defer unix.Close(null)
	log, err := unix.Open(h.dirs.initLog(), unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return 0, 0, err
	}
	defer unix.Close(log)
	mounts, err := unix.Open("/proc/self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, 0, err
	}
	defer unix.Close(mounts)
	sys := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC, Setsid: true, PidFD: &pidfd,
	}
	if h.node.Unified {
		door, err := h.node.inits().OpenDoor()
		if err != nil {
			return 0, 0, err
		}
		defer door.Close()
		sys.UseCgroupFD, sys.CgroupFD = true, door[0]
	}
	pid, err = syscall.ForkExec(h.cfg.InitPath, []string{"rung-init"}, &syscall.ProcAttr{
		Dir: dir, Env: initEnv, Sys: sys,
		Files: []uintptr{uintptr(null), uintptr(null), uintptr(log), wire.ListenerFD: uintptr(listener), wire.HostMountsFD: uintptr(mounts)},
	})
	return pid, pidfd, err
}

func (sb *sandbox) run() {
	open := sb.host.pool.add(sb)
	sb.host.tasks.Go(sb.watch)
	if !open {
		sb.leave()
	}
}

// watch passes on init's events until it exits, and then clears up after it.
func (sb *sandbox) watch() {
	defer sb.process.close()
	defer sb.host.pool.drop(sb)
	defer sb.host.fences.tidy()
	defer sb.anchor.drop(false)
	for {
		event, err := wire.Receive[wire.Event](sb.conn)
		if err != nil {
			break
		}
		if a := sb.current(); event.Rebuilt {
			sb.expiry.Stop()
			sb.host.pool.put(sb)
		} else if a != nil && a.Key == event.Key {
			a.hear(event)
		}
	}
	sb.conn.Close()
	sb.host.pool.withdraw(sb)
	sb.mu.Lock()
	left, a := sb.left, sb.attempt
	sb.mu.Unlock()
	if left {
		return
	}
	if a != nil {
		a.expectEnd(0)
	}
	sb.process.kill()
	if sb.process.wait() != nil {
		return
	}
	sb.anchor.drop(true)
	sb.mu.Lock()
	sb.gone, a = true, sb.attempt
	free := a == nil && !sb.claimed
	sb.mu.Unlock()
	if free {
		sb.host.removeSandbox(sb.id)
	} else if a != nil && !a.ended() {
		a.endWithoutInit()
	}
}

func (sb *sandbox) current() *Attempt {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	return sb.attempt
}

// assign reports false if init has exited meanwhile.
func (sb *sandbox) assign(a *Attempt) bool {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	if !sb.gone {
		sb.attempt = a
	}
	return !sb.gone
}

// claim is assign for a rebuild.
func (sb *sandbox) claim() bool {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	sb.claimed = !sb.gone
	return sb.claimed
}

// send needs no error: an init that cannot be told is killed, and watch reports that.
func (sb *sandbox) send(request wire.Request) {
	err := sb.conn.SetWriteDeadline(time.Now().Add(patience))
	if err == nil {
		err = wire.Send(sb.conn, request)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		sb.process.kill()
	}
}

// vacate takes the directory back from the attempt or the rebuild, and reports whether init still lives.
func (sb *sandbox) vacate() bool {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	sb.attempt, sb.claimed = nil, false
	if sb.gone {
		sb.host.tasks.Go(func() { sb.host.removeSandbox(sb.id) })
	}
	return !sb.gone
}

// leave lets go of a running attempt's init, and ends any other.
func (sb *sandbox) leave() {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	sb.left = sb.attempt != nil && !sb.attempt.ended()
	if sb.left {
		sb.conn.Close()
		sb.process.close()
	} else {
		sb.process.kill()
	}
}

// removeSandbox deletes what is left of a sandbox whose init has exited. Its top directory, and the file that names
// its init, may serve another sandbox. No directory that a task could reach does: the task may have passed a
// descriptor for it to a process that lives on.
func (h *Host) removeSandbox(id string) {
	dir := h.dirs.sandbox(id)
	err := errors.Join(h.clearGroups(id), h.guard.Remove(id), h.removeTaskTrees(id))
	if err != nil || emptyDir(dir, map[string]bool{identityFile: true}) != nil || !h.shells.keep(dir) {
		h.warn("remove a sandbox", errors.Join(err, removeTree(dir)))
	}
}

func (h *Host) clearGroups(id string) error {
	return errors.Join(clearGroup(h.node.pool(false).Child(id)), clearGroup(h.node.pool(true).Child(id)))
}
