package pid1

import (
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// wire.Linger is waited out in steps, so that a stall of the host, in which no process can finish, costs only one.
const (
	lingerSteps = 20
	lingerStep  = wire.Linger / lingerSteps
)

// linger gives the processes that the command has left time to finish. A shell does not wait for the gzip
// in `>(gzip >file)`, which has yet to write the end of the file.
func (s *server) linger() {
	a := s.attempt
	a.ending, a.finishing = true, true
	for _, output := range a.outputs {
		output.widen()
	}
	s.killLeftoversAfter(lingerSteps)
}

func (s *server) killLeftoversAfter(steps int) {
	if steps > 0 {
		s.after(lingerStep, func() { s.killLeftoversAfter(steps - 1) })
		return
	}
	a := s.attempt
	s.reap()
	if s.attempt == a {
		a.result.Leftovers = s.sandbox.programs(a.Cgroup.Processes())
		s.killAndLook()
	}
}

// killAndLook kills every process, and notes whether that cuts an output short.
func (s *server) killAndLook() {
	a := s.attempt
	a.finishing = false
	// A stopped process opens no file between the look and the kill.
	s.sandbox.bringToRest(a.Cgroup)
	if open := s.sandbox.openOutput(a.Cgroup.Processes()); open != nil {
		a.result.Unfinished = open
	}
	s.kill(time.Millisecond)
}

// dismiss sends TERM as soon as no process is writing an output, and after so many steps in any case.
func (s *server) dismiss(steps int) {
	a := s.attempt
	a.finishing = true
	// One that writes file after file would otherwise open the next between the look and the signal.
	s.sandbox.bringToRest(a.Cgroup)
	pids := a.Cgroup.Processes()
	open := s.sandbox.openOutput(pids)
	if open != nil && steps > 0 {
		s.sandbox.wake(a.Cgroup)
		s.after(lingerStep, func() { s.dismiss(steps - 1) })
		return
	}
	// The command's exit code will say whether it finished its files. How any other process ends, init cannot see.
	a.openAtTerm = open
	a.result.Unfinished = s.sandbox.openOutput(slices.DeleteFunc(pids, func(pid int) bool { return pid == a.pid }))
	a.Cgroup.Signal(unix.SIGTERM)
	s.sandbox.wake(a.Cgroup)
	a.Cgroup.Signal(unix.SIGCONT)
	s.after(a.Grace, s.killAndLook)
}

// commandEnded takes the command's status. Only 0 vouches for a file that was open at TERM: Java, for one,
// exits with 143 and flushes nothing.
func (a *attempt) commandEnded(status syscall.WaitStatus) {
	a.result.Status, a.pid = status, 0
	if status != 0 && a.result.Unfinished == nil {
		a.result.Unfinished = a.openAtTerm
	}
}
