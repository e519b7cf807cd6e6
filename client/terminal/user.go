package terminal

import (
	"bytes"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"
)

// User is the user's end: this process's standard input, and its window. Reading it gives the task's standard input.
//
// The user's terminal stays as it is until the task's is ready, so Ctrl-C still cancels a job that waits.
type User struct {
	io.Reader
	events  *io.PipeWriter
	resized chan os.Signal
	begin   sync.Once

	mu     sync.Mutex
	saved  *term.State
	closed bool
}

// NewUser returns the user's end. Close it when the task has ended.
func NewUser() *User {
	events, to := io.Pipe()
	u := &User{events: to, resized: make(chan os.Signal, 1)}
	signal.Notify(u.resized, syscall.SIGWINCH)
	var first bytes.Buffer
	_ = window().write(&first) // A buffer takes all.
	u.Reader = io.MultiReader(&first, events)
	return u
}

func window() event {
	for _, file := range []*os.File{os.Stdin, os.Stdout} {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 && rows > 0 {
			return event{rows: uint16(rows), columns: uint16(columns)}
		}
	}
	return event{rows: 24, columns: 80}
}

// Screen returns the writer for the task's standard output.
func (u *User) Screen(to io.Writer) io.Writer { return screen{u, to} }

type screen struct {
	user *User
	to   io.Writer
}

func (s screen) Write(p []byte) (int, error) {
	skipped := 0
	if len(p) > 0 {
		s.user.begin.Do(func() {
			if p[0] == ready {
				skipped = 1
				s.user.takeKeyboard()
			}
		})
	}
	n, err := s.to.Write(p[skipped:])
	return skipped + n, err
}

func (u *User) takeKeyboard() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		return
	}
	u.saved, _ = term.MakeRaw(int(os.Stdin.Fd())) // It may be a pipe.
	go func() {
		for range u.resized {
			_ = window().write(u.events) // The input may have ended.
		}
	}()
	go func() {
		defer u.events.Close()
		for keys := make([]byte, mostKeys); ; {
			n, err := os.Stdin.Read(keys)
			if n > 0 && (event{keys: keys[:n]}).write(u.events) != nil || err != nil {
				return
			}
		}
	}()
}

// Close puts the user's terminal back as it was. It may be called again.
func (u *User) Close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		return
	}
	u.closed = true
	signal.Stop(u.resized)
	close(u.resized)
	u.events.Close()
	if u.saved != nil {
		_ = term.Restore(int(os.Stdin.Fd()), u.saved) // It fails only if the terminal has gone.
	}
}
