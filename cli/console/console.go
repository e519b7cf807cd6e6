// Package console shares stdout and stderr among tasks' output, Rung's notes and the progress bar,
// so that none tears another's line and no task can steer a terminal.
package console

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/rung/rung/health/report"
)

// Console is stdout and stderr.
type Console struct {
	Stdout, Stderr *Screen
	reminders      reminders
}

// Screen is one of them.
type Screen struct {
	File     *os.File
	Terminal bool
	*cursor
}

// A cursor is the last line of a screen. Two screens that lead to one place share it.
type cursor struct {
	mu sync.Mutex
	// open is whoever left the line unfinished.
	open *Speaker
	bar  bool
}

// New returns the console of two files, which may be the same.
func New(stdout, stderr *os.File) *Console {
	c := &Console{Stdout: newScreen(stdout), Stderr: newScreen(stderr), reminders: reminders{said: map[string]time.Time{}}}
	outInfo, outErr := stdout.Stat()
	errInfo, errErr := stderr.Stat()
	if errors.Join(outErr, errErr) == nil && os.SameFile(outInfo, errInfo) {
		c.Stderr.cursor = c.Stdout.cursor
	}
	return c
}

func newScreen(file *os.File) *Screen {
	return &Screen{File: file, Terminal: term.IsTerminal(int(file.Fd())), cursor: &cursor{}}
}

// Joined reports whether both screens lead to one place.
func (c *Console) Joined() bool { return c.Stdout.cursor == c.Stderr.cursor }

// Smart reports whether the screen takes escape sequences.
func (s *Screen) Smart() bool { return s.Terminal && os.Getenv("TERM") != "dumb" }

func (s *Screen) coloured() bool { return s.Smart() && os.Getenv("NO_COLOR") == "" }

// Size is a terminal's, or else the usual one.
func (s *Screen) Size() (columns, rows int) {
	columns, rows, err := term.GetSize(int(s.File.Fd()))
	if err != nil || columns == 0 || rows == 0 {
		return 80, 24
	}
	return columns, rows
}

const noColour = "\x1b[0m"

var stateColours = map[string]string{
	"succeeded": "\x1b[32m", "ready": "\x1b[32m", "leader": "\x1b[32m",
	"running": "\x1b[36m",
	"pending": "\x1b[33m", "draining": "\x1b[33m", "probation": "\x1b[33m",
	"failed": "\x1b[31m", "unhealthy": "\x1b[31m", "blacklisted": "\x1b[31m", "lost": "\x1b[31m",
}

// Paint colours the word for a state.
func (s *Screen) Paint(state string) string {
	if colour := stateColours[state]; colour != "" && s.coloured() {
		return colour + state + noColour
	}
	return state
}

// Note tells the user something on stderr. There is nowhere to report a failure to.
func (c *Console) Note(text string, more ...string) {
	lines := []string{"rung: " + report.Printable(text)}
	for _, line := range more {
		indent := len(line) - len(strings.TrimLeft(line, " "))
		lines = append(lines, line[:indent]+report.Printable(line[indent:]))
	}
	_ = (&Speaker{Screen: c.Stderr}).put([]byte(strings.Join(lines, "\n") + "\n"))
}

const clearLine = "\r\x1b[K"

// ShowBar draws text, which must fit, on the last line, or with no text clears it. It leaves a task's unfinished line alone.
func (s *Screen) ShowBar(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil && (s.bar || text != "") {
		_, _ = s.File.WriteString(clearLine + text)
		s.bar = text != ""
	}
}

// Stdin is standard input, which is empty under nohup and for a background process at a terminal.
type Stdin struct{}

func (Stdin) Read(p []byte) (int, error) {
	n, err := os.Stdin.Read(p)
	if errors.Is(err, syscall.EBADF) || errors.Is(err, syscall.EIO) && term.IsTerminal(int(os.Stdin.Fd())) {
		err = io.EOF
	}
	return n, err
}
