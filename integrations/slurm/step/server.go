package step

import (
	"context"
	"crypto/tls"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	frameSize = 32 << 10
	// quietFor is how long the processes that a task leaves may be silent before they are killed.
	quietFor = time.Second
	// callWithin keeps a stranger from holding a connection.
	callWithin = time.Minute
	// cannotStart is Slurm's exit code for a program that is not there.
	cannotStart = 2
)

// Server starts and signals tasks on one node of a job.
type Server struct {
	// env has the node's own variables.
	env   []string
	whole func() allocation

	mu sync.Mutex
	// changed is closed and replaced when room is given back or a task ends.
	changed chan struct{}
	free    allocation
	steps   int
	// tasks has the step of each process group.
	tasks  map[int]int
	script int
	ending bool
}

// NewServer returns the server of a node whose job has so many nodes, each with so many cores and GPUs.
func NewServer(env []string, nodes, cpus, gpus int) *Server {
	whole := func() allocation { return newAllocation(nodes, cpus, gpus) }
	return &Server{env: env, whole: whole, free: whole(), changed: make(chan struct{}), tasks: map[int]int{}}
}

// Listen serves the node's own calls at a socket, and with a port also the job's other nodes, until the process ends.
func (s *Server) Listen(socket, port, secret string) error {
	local, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	go s.serve(local)
	if port == "" {
		return nil
	}
	config, err := secured(secret)
	if err != nil {
		return err
	}
	remote, err := tls.Listen("tcp", ":"+port, config)
	if err == nil {
		go s.serve(remote)
	}
	return err
}

func (s *Server) serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil { // It is out of descriptors for now.
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go s.answer(conn)
	}
}

// answer ignores a failure to send, which means that srun has gone.
func (s *Server) answer(conn net.Conn) {
	defer conn.Close()
	in, out := gob.NewDecoder(conn), gob.NewEncoder(conn)
	var c call
	if conn.SetDeadline(time.Now().Add(callWithin)) != nil || in.Decode(&c) != nil || conn.SetDeadline(time.Time{}) != nil {
		return
	}
	switch {
	case c.Reserve != nil:
		gone := make(chan struct{})
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			close(gone)
		}()
		s.reserve(*c.Reserve, out, gone)
	case c.Run != nil:
		s.run(c.Run, in, out)
	case c.Signal != nil:
		s.Signal(*c.Signal)
		_ = out.Encode(frame{End: true})
	}
}

// change runs a function under the lock, and wakes those who wait.
func (s *Server) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

// await waits until a function, which runs under the lock, returns true. It returns false if stop closes first.
func (s *Server) await(stop <-chan struct{}, done func() bool) bool {
	for {
		s.mu.Lock()
		isDone, changed := done(), s.changed
		s.mu.Unlock()
		if isDone {
			return true
		}
		select {
		case <-changed:
		case <-stop:
			return false
		}
	}
}

func (s *Server) reserve(need Need, out *gob.Encoder, gone <-chan struct{}) {
	grant := Grant{Places: s.whole().take(need)}
	holds := grant.Places != nil && !need.Overlap
	if !s.await(gone, func() bool {
		if holds {
			grant.Places = s.free.take(need)
			if grant.Places == nil {
				return false
			}
		}
		grant.Step = s.steps
		s.steps++
		return true
	}) {
		return
	}
	_ = out.Encode(grant)
	<-gone
	if holds {
		s.change(func() { s.free.giveBack(need, grant.Places) })
	}
}

func (s *Server) run(t *Task, in *gob.Decoder, out *gob.Encoder) {
	var sending sync.Mutex
	send := func(f frame) {
		sending.Lock()
		defer sending.Unlock()
		_ = out.Encode(f)
	}
	t.Env = localEnv(t, s.env)
	process, pipes, err := startPiped(t)
	if err != nil {
		send(frame{Stderr: true, Bytes: fmt.Appendf(nil, "srun: error: %v\n", err)})
		send(frame{End: true, Exit: Exit{Code: cannotStart}})
		return
	}
	defer closeAll(pipes[:])
	s.change(func() { s.tasks[process.Pid] = t.Step })
	defer s.change(func() { delete(s.tasks, process.Pid) })
	kill := sync.OnceFunc(func() { _ = syscall.Kill(-process.Pid, syscall.SIGKILL) })
	var feeder sync.WaitGroup
	feeder.Go(func() {
		feed(pipes[0], in)
		kill()
	})
	var exited atomic.Bool
	var outputs sync.WaitGroup
	outputs.Go(func() { relay(pipes[1], &exited, func(b []byte) { send(frame{Bytes: b}) }) })
	outputs.Go(func() { relay(pipes[2], &exited, func(b []byte) { send(frame{Bytes: b, Stderr: true}) }) })
	exit := Wait(process)
	exited.Store(true)
	for _, pipe := range pipes[1:] {
		_ = pipe.SetReadDeadline(time.Now().Add(quietFor))
	}
	outputs.Wait()
	kill()
	send(frame{End: true, Exit: exit})
	// srun hangs up first. To close with input unread would reset the connection, and lose the last output.
	_ = pipes[0].Close()
	feeder.Wait()
}

// Wait waits for a process that Start returned.
func Wait(process *os.Process) Exit {
	state, err := process.Wait()
	if err != nil {
		return Exit{Code: 1}
	}
	status, _ := state.Sys().(syscall.WaitStatus)
	return ExitOf(status)
}

func startPiped(t *Task) (process *os.Process, ours [3]*os.File, err error) {
	var theirs [3]*os.File
	var errs [3]error
	theirs[0], ours[0], errs[0] = os.Pipe()
	ours[1], theirs[1], errs[1] = os.Pipe()
	ours[2], theirs[2], errs[2] = os.Pipe()
	defer closeAll(theirs[:])
	if err = errors.Join(errs[:]...); err == nil {
		process, err = t.Start(theirs[0], theirs[1], theirs[2])
	}
	if err != nil {
		closeAll(ours[:])
	}
	return process, ours, err
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close() // They are pipes, and may be nil.
	}
}

// feed passes input on, and returns when the connection has closed.
func feed(stdin *os.File, in *gob.Decoder) {
	for {
		var f frame
		if in.Decode(&f) != nil {
			return
		}
		_, _ = stdin.Write(f.Bytes)
		if f.End { // The task need not read it.
			_ = stdin.Close()
		}
	}
}

// relay reads a pipe to its end. Once the task has exited, silence is an end too.
func relay(pipe *os.File, exited *atomic.Bool, send func([]byte)) {
	for buf := make([]byte, frameSize); ; {
		if exited.Load() {
			_ = pipe.SetReadDeadline(time.Now().Add(quietFor))
		}
		n, err := pipe.Read(buf)
		if n > 0 {
			send(buf[:n])
		}
		if err != nil {
			return
		}
	}
}

// SetScript says which process is the batch script.
func (s *Server) SetScript(pid int) { s.change(func() { s.script = pid }) }

// Ending says that the job is being stopped. Every process has had TERM, so none is passed on again.
func (s *Server) Ending() { s.change(func() { s.ending = true }) }

// Signal sends a signal. A process that has ended meanwhile is no error.
func (s *Server) Signal(signal Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending && signal.Number == syscall.SIGTERM {
		return
	}
	for pid, step := range s.tasks {
		if signal.Steps || slices.Contains(signal.Step, step) {
			_ = syscall.Kill(-pid, signal.Number)
		}
	}
	if s.script > 0 && signal.Family {
		_ = syscall.Kill(-s.script, signal.Number)
	} else if s.script > 0 && signal.Script {
		_ = syscall.Kill(s.script, signal.Number)
	}
}

// Drain waits until no task is left.
func (s *Server) Drain(ctx context.Context) {
	s.await(ctx.Done(), func() bool { return len(s.tasks) == 0 })
}
