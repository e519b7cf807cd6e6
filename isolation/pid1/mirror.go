package pid1

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/hostfs"
)

// mirror keeps the parts of a sandbox that show the host's files in step with the host.
//
// The kernel could pass the host's mounts on by itself, but they would arrive writable, and with nothing covered.
// So the sandbox's mounts are private, and the mirror copies each one, and makes it safe before a task can see it.
// A plain task on a host without automounts has no mirror.
//
// It works on a thread of its own, which can visit the host's mount namespace. The thread has its own descriptors too:
// until its exec a command holds init's, and one for a directory of the host's would lead it out of the sandbox.
type mirror struct {
	sandbox *sandbox
	work    chan func()
	// closed tells the thread and those who feed it to end.
	closed chan struct{}
	// mountinfo is the host's, and requests is the pipe on which the kernel asks for automounts.
	mountinfo, requests *os.File

	// The rest belongs to the thread.
	tree
	mountinfoFD, requestsIn, ownNamespace int
	stage                                 stage
	table                                 hostfs.Table
	access                                hostfs.Access
	// windows are in the order in which they were mounted, so a later one may cover a part of an earlier one.
	windows []window
	// points holds what each of the job's mounts stands on, by its place in windows.
	points map[int]int
	// known holds the host's mounts that the windows have had their chance to show.
	known map[hostfs.Mount]bool
	// hung holds the mounts that did not answer when the sandbox got its job. They stay closed.
	hung map[hostfs.Mount]bool
	// asked holds, for each mount that has been late, where its answer will arrive.
	asked  map[hostfs.Mount]chan struct{}
	relays map[uint64]relay
}

// withMirror calls do on the mirror's thread, which it starts if need be.
func (sb *sandbox) withMirror(do func(*mirror) error) error {
	if sb.mirror == nil {
		m := &mirror{
			sandbox: sb, work: make(chan func()), closed: make(chan struct{}), points: map[int]int{},
			hung: map[hostfs.Mount]bool{}, asked: map[hostfs.Mount]chan struct{}{}, relays: map[uint64]relay{},
		}
		go m.serve()
		if err := m.do(m.prepare); err != nil {
			return err
		}
		sb.mirror = m
		go m.serveRequests()
	}
	return sb.mirror.do(func() error { return do(sb.mirror) })
}

// serve is the mirror's thread. Its descriptors close when it ends.
func (m *mirror) serve() {
	runtime.LockOSThread()
	for !m.isClosed() {
		(<-m.work)()
	}
}

// do calls a step on the mirror's thread, unless the mirror is closed.
func (m *mirror) do(step func() error) error {
	result := make(chan error, 1)
	select {
	case m.work <- func() { result <- step() }:
		return <-result
	case <-m.closed:
		return nil
	}
}

func (m *mirror) isClosed() bool {
	select {
	case <-m.closed:
		return true
	default:
		return false
	}
}

// close waits for the step that is under way, and lets no other begin.
func (m *mirror) close() error {
	_ = m.do(func() error {
		close(m.closed)
		return nil
	})
	closeAll([]int{m.stage.fd, m.ownNamespace, m.requestsIn})
	return errors.Join(m.mountinfo.Close(), m.requests.Close(), detach(stageDir))
}

// lockedThread returns the way to a thread that runs nothing else.
func lockedThread() chan func() {
	work := make(chan func())
	go func() {
		runtime.LockOSThread()
		for do := range work {
			do()
		}
	}()
	return work
}

func onThread(thread chan<- func(), do func() error) error {
	result := make(chan error, 1)
	thread <- func() { result <- do() }
	return <-result
}

// prepare opens what the rest of init must see too, and then parts the thread's descriptors from the others.
func (m *mirror) prepare() (err error) {
	m.root = m.sandbox.root
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if m.stage, err = newStage(); err != nil {
		return err
	}
	if m.ownNamespace, err = unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return pathError("open", "the mount namespace", err)
	}
	if err := m.onHost(func() (err error) {
		m.mountinfoFD, err = unix.Open("/proc/thread-self/mountinfo", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		return pathError("open", "the host's list of mounts", err)
	}); err != nil {
		return err
	}
	var pipe [2]int
	if err := errors.Join(unix.Pipe2(pipe[:], unix.O_CLOEXEC), unix.SetNonblock(pipe[0], true)); err != nil {
		return os.NewSyscallError("pipe", err)
	}
	m.mountinfo = os.NewFile(uintptr(m.mountinfoFD), "mountinfo")
	m.requests, m.requestsIn = os.NewFile(uintptr(pipe[0]), "automount requests"), pipe[1]
	if err := unix.Unshare(unix.CLONE_FILES); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	return m.readTable()
}

// onHost calls do in the host's mount namespace. Only there does an automount work, and only there are later mounts
// sure to be found.
func (m *mirror) onHost(do func() error) error {
	if err := unix.Setns(m.sandbox.hostMounts, unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("enter the host's mount namespace", err)
	}
	defer func() {
		if err := unix.Setns(m.ownNamespace, unix.CLONE_NEWNS); err != nil {
			// The next mount would be made on the host. Init's exit ends the task, as the node's fault.
			panic(err)
		}
	}()
	return do()
}

// survey reads the host's mounts, and judges them.
func (m *mirror) survey() error {
	if err := m.readTable(); err != nil {
		return err
	}
	return m.judge(m.readLink)
}

func (m *mirror) readTable() error {
	var text []byte
	for buf := make([]byte, 16<<10); ; {
		n, err := unix.Pread(m.mountinfoFD, buf, int64(len(text)))
		if err != nil {
			return pathError("read", "the host's list of mounts", err)
		} else if n == 0 {
			break
		}
		text = append(text, buf[:n]...)
	}
	m.table = hostfs.Parse(string(text))
	return nil
}

// namesIn lists a directory of the host's, or the start of a large one. One that cannot be read has no names.
func (m *mirror) namesIn(dir string) (names []string) {
	const most = 4096
	_ = m.onHost(func() error {
		return m.sandbox.asEither(func() error {
			file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
			if err != nil {
				return err
			}
			defer file.Close()
			names, err = file.Readdirnames(most)
			return err
		})
	})
	return names
}
