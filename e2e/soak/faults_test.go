package soak

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rung/rung/e2e/harness"
)

// fault does some harm, and returns when it is over.
type fault struct {
	name   string
	inject func(*soak, *rand.Rand)
}

var restarts = []fault{
	{"kill the RM", func(s *soak, dice *rand.Rand) { restart(s.rm, dice) }},
	{"kill an agent", func(s *soak, dice *rand.Rand) { restart(s.anyAgent(dice), dice) }},
	{"damage an agent's record", func(s *soak, dice *rand.Rand) {
		agent := s.anyAgent(dice)
		agent.Kill()
		s.damage(agent.Dir+"/tasks/attempts", "", dice)
		agent.Start()
	}},
}

var disturbances = []fault{
	{"freeze the RM", func(s *soak, dice *rand.Rand) { freeze(s.rm, dice) }},
	{"freeze an agent", func(s *soak, dice *rand.Rand) { freeze(s.anyAgent(dice), dice) }},
	{"cut a link", func(s *soak, dice *rand.Rand) {
		w := s.wires[dice.IntN(len(s.wires))]
		w.setCut(true)
		pause(dice, 2*expiry)
		w.setCut(false)
	}},
	{"fill the RM's disk", func(s *soak, dice *rand.Rand) { s.fill(s.rm, dice) }},
	{"fill an agent's disk", func(s *soak, dice *rand.Rand) { s.fill(s.anyAgent(dice), dice) }},
	{"damage a blob", func(s *soak, dice *rand.Rand) { s.damage(s.rm.Dir+"/state/blobs", "out-", dice) }},
}

func (s *soak) anyAgent(dice *rand.Rand) *harness.Daemon { return s.agents[dice.IntN(len(s.agents))] }

func restart(d *harness.Daemon, dice *rand.Rand) {
	d.Kill()
	pause(dice, expiry/2)
	d.Start()
}

func freeze(d *harness.Daemon, dice *rand.Rand) {
	d.Signal(syscall.SIGSTOP)
	pause(dice, 2*expiry)
	d.Signal(syscall.SIGCONT)
}

// fill takes every free byte of a daemon's own small disk for a while.
func (s *soak) fill(d *harness.Daemon, dice *rand.Rand) {
	filler, err := os.Create(d.Dir + "/filler")
	if err != nil {
		s.T.Fatal(err)
	}
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		s.T.Error(err)
	}
	pause(dice, expiry)
	if err := errors.Join(filler.Close(), os.Remove(filler.Name())); err != nil {
		s.T.Fatal(err)
	}
}

// damage spoils one file under a directory: it cuts it short, or overwrites a stretch of it.
func (s *soak) damage(dir, prefix string, dice *rand.Rand) {
	var paths []string
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // Files come and go meanwhile.
		if err == nil && entry.Type().IsRegular() && strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, path)
		}
		return nil
	})
	if len(paths) == 0 {
		return
	}
	file, err := os.OpenFile(paths[dice.IntN(len(paths))], os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if at := dice.Int64N(min(size, 200) + 1); err == nil && dice.IntN(2) == 0 {
		err = file.Truncate(at)
	} else if err == nil {
		_, err = file.WriteAt([]byte("\xff\x00garbage"), at)
	}
	if err != nil {
		s.T.Error(err)
	}
}

// wire carries an agent's connections to the RM, and can be cut.
type wire struct {
	path string
	mu   sync.Mutex
	cut  bool
	open map[net.Conn]bool
}

func newWire(t *testing.T, path, to string) *wire {
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	w := &wire{path: path, open: map[net.Conn]bool{}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go w.carry(conn, to)
		}
	}()
	return w
}

func (w *wire) carry(agent net.Conn, to string) {
	defer agent.Close()
	w.mu.Lock()
	cut := w.cut
	w.open[agent] = true
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.open, agent)
	}()
	rm, err := net.Dial("unix", to)
	if err != nil {
		return
	}
	defer rm.Close()
	if !cut {
		go func() {
			_, _ = io.Copy(rm, agent)
			_ = rm.Close()
		}()
		_, _ = io.Copy(agent, rm)
	}
}

func (w *wire) setCut(cut bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cut = cut
	for conn := range w.open {
		_ = conn.Close()
	}
}
