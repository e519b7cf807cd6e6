// Package pid1 is rung-init, the first process of a sandbox.
//
// It builds a sandbox, and runs one job's attempts in it, one at a time. It can then build another for the same
// user's next job. It reaps, keeps the logs, enforces the time limit and records each outcome, all without the agent.
// It exits when it has neither an attempt nor an agent. It must stay small: its start-up time and memory are paid
// for each running task.
package pid1

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/cgroup"
	"github.com/rung/rung/isolation/internal/wire"
)

// server is the state of init. Only the goroutine in loop touches it; the others send it calls.
type server struct {
	calls  chan func()
	ground ground
	// sandbox is nil until it is known which root the next one needs.
	sandbox *sandbox
	// broken is why the sandbox could not be built. It is the outcome of the first attempt.
	broken error
	// used says that init has had an attempt.
	used    bool
	groups  groups
	control *wire.Conn
	attempt *attempt
	// unsaved is a result that the disk would not take, kept for the next agent.
	unsaved *wire.Event
}

// Run serves the sandbox in the current directory until it is no longer needed.
func Run() error {
	// A goroutine that is locked to its thread is slow to wake, so the main one only waits.
	result := make(chan error)
	go func() { result <- serve() }()
	return <-result
}

func serve() error {
	if os.Getpid() != 1 {
		return errors.New("this is the first process of a task's sandbox, and only rungd starts it")
	}
	calmMonitor()
	if err := shed(); err != nil {
		return err
	}
	listener := os.NewFile(wire.ListenerFD, "listener")
	conn, hello, err := accept(listener)
	if err != nil || hello.Setup == nil {
		return errors.Join(errors.New("the agent sent no setup"), err)
	}
	s := &server{calls: make(chan func()), control: conn}
	s.ground, s.broken = newGround(*hello.Setup)
	if s.broken == nil {
		s.build(nil)
	}

	controls := make(chan *wire.Conn, 16)
	controls <- conn
	go s.acceptAll(listener, controls)
	go s.serveControls(controls)
	s.loop()
	if s.sandbox != nil {
		complain("take the sandbox's mounts away", s.sandbox.removeAnchor())
	}
	if s.unsaved != nil {
		return nil
	}
	return os.WriteFile(wire.Retired, nil, 0o600)
}

// calmMonitor lets the Go runtime's monitor, which is the second thread, oversleep. It otherwise wakes every
// 20 µs while init is at work, and so makes most of a launch's context switches.
func calmMonitor() {
	if dir, err := os.Open("/proc/self/task"); err == nil {
		defer dir.Close()
		if threads, _ := dir.Readdirnames(2); len(threads) == 2 {
			_ = cgroup.Write("/proc/"+threads[1]+"/timerslack_ns", "10000000") // It is only slower without.
		}
	}
}

// shed drops what init inherited from the agent and tasks should not.
func shed() error {
	unix.Umask(0o022)
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags == 0 && fd > wire.HostMountsFD {
			unix.Close(fd)
		}
	}
	unix.CloseOnExec(wire.ListenerFD)
	unix.CloseOnExec(wire.HostMountsFD)
	// The kernel may refuse this when Rung itself runs in a container. Init then keeps the agent's value.
	_ = cgroup.Write("/proc/self/oom_score_adj", "0")
	resetLimits()
	resetIgnoredSignals()
	return forbidDumps()
}

func forbidDumps() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

func (s *server) loop() {
	children, others := make(chan os.Signal, 1), make(chan os.Signal, 4)
	signal.Notify(children, unix.SIGCHLD)
	signal.Notify(others, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	for s.control != nil || s.attempt != nil || s.unsaved != nil {
		select {
		case call := <-s.calls:
			call()
		case <-children:
			s.reap()
		case received := <-others:
			if s.attempt == nil {
				return
			}
			if number, ok := received.(unix.Signal); ok {
				s.attempt.Cgroup.Signal(number)
			}
		}
	}
}

func accept(listener *os.File) (*wire.Conn, wire.Hello, error) {
	var conn *wire.Conn
	err := wire.WhenReady(listener, func(fd int) error {
		accepted, _, err := unix.Accept4(fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		if err == nil {
			conn = wire.NewConn(accepted)
		}
		return err
	})
	if err != nil {
		return nil, wire.Hello{}, err
	}
	hello, err := wire.Receive[wire.Hello](conn)
	if err == nil && hello.Version != wire.Version {
		err = fmt.Errorf("rungd speaks version %d and rung-init %d; install the two together", hello.Version, wire.Version)
	}
	if err != nil {
		conn.Close()
	}
	return conn, hello, err
}

func (s *server) acceptAll(listener *os.File, controls chan<- *wire.Conn) {
	for {
		conn, hello, err := accept(listener)
		switch {
		case conn == nil:
			pause()
		case err != nil: // The peer has gone, or cannot be understood.
		case hello.Exec != nil:
			s.calls <- func() { s.exec(conn, hello.Key, *hello.Exec) }
		case hello.Stdin:
			s.calls <- func() { s.feed(conn, hello.Key) }
		default:
			controls <- conn
		}
	}
}

// serveControls reads each agent to its end before the next, so an attempt that a dying agent sent
// has either started or never will by the time that its successor is heard.
func (s *server) serveControls(controls <-chan *wire.Conn) {
	for conn := range controls {
		s.calls <- func() {
			s.control = conn
			if s.unsaved != nil {
				s.tell(*s.unsaved)
			} else if s.attempt != nil {
				s.tell(wire.Event{Key: s.attempt.key, Holding: true})
			}
		}
		for {
			request, err := wire.Receive[wire.Request](conn)
			if err != nil {
				break
			}
			s.calls <- func() { s.handle(request) }
		}
		s.calls <- func() {
			s.control = nil
			conn.Close()
		}
	}
}

func (s *server) handle(request wire.Request) {
	a := s.running(request.Key)
	switch {
	case request.Start != nil && s.attempt == nil:
		s.start(request.Key, *request.Start)
	case request.Rebuild && s.attempt == nil:
		s.rebuild()
	case a == nil: // It crossed the attempt's end.
	case request.RenewFrom != 0:
		s.renew(a, request.RenewFrom)
	case request.TimeLimit != nil:
		a.TimeLimit = *request.TimeLimit
		s.resetTimeLimit(a)
	case request.Stop != nil && !request.Stop.Now && a.lease.paused():
		a.lease.waiting = &request
	case request.Stop != nil:
		s.stop(*request.Stop, func() { a.result.Stopped = &request.Stop.Reason })
	case request.Ack != nil:
		a.outputs[request.Ack.Stream].ack(request.Ack.Offset)
	case request.Watch != nil:
		control := s.control
		a.outputs[request.Watch.Stream].watch(request.Watch.Offset, func() {
			_ = wire.Send(control, wire.Event{Key: a.key, Grew: true}) // The next agent watches anew.
		})
	}
}

func (s *server) running(key string) *attempt {
	if s.attempt != nil && s.attempt.key == key {
		return s.attempt
	}
	return nil
}

// tell sends an event if there is an agent to hear it.
func (s *server) tell(event wire.Event) {
	if s.control != nil {
		_ = wire.Send(s.control, event) // A broken connection is noticed by its reader.
	}
}

// Keeping the main goroutine on the main thread keeps every other goroutine off it, so a thread that is
// confined, moved to a task's cgroup or thrown away is never the main one, by which the kernel knows the process.
func init() { runtime.LockOSThread() }
