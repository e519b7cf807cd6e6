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
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// fault does some harm, and returns when it is over.
type fault struct {
	name   string
	inject func(*soak, *rand.Rand)
}

var restarts = []fault{
	{"kill the RM", func(s *soak, dice *rand.Rand) { restart(s.rm, dice) }},
	{"kill an agent", func(s *soak, dice *rand.Rand) { restart(s.anyAgent(dice).Daemon, dice) }},
	{"damage an agent's record", func(s *soak, dice *rand.Rand) {
		agent := s.anyAgent(dice)
		agent.Kill()
		s.damage(agent.Dir+"/tasks/attempts", "", dice)
		agent.damaged = append(agent.damaged, s.uptime())
		agent.Start()
	}},
}

var disturbances = []fault{
	{"freeze the RM", func(s *soak, dice *rand.Rand) { freeze(s.rm, dice) }},
	{"freeze an agent", func(s *soak, dice *rand.Rand) { freeze(s.anyAgent(dice).Daemon, dice) }},
	{"cut a link", func(s *soak, dice *rand.Rand) {
		w := s.anyAgent(dice).wire
		w.setCut(true)
		pause(dice, 3*expiry)
		w.setCut(false)
	}},
	{"cut the RM off", (*soak).cutOffRM},
	{"fill a work disk", (*soak).fillWorkDisk},
	{"take a GPU away", (*soak).takeGPUAway},
	{"fill the RM's disk", func(s *soak, dice *rand.Rand) { s.fill(s.rm.Dir, func() { pause(dice, expiry) }) }},
	{"fill an agent's disk", func(s *soak, dice *rand.Rand) { s.fill(s.anyAgent(dice).Dir, func() { pause(dice, expiry) }) }},
	{"damage a blob", func(s *soak, dice *rand.Rand) { s.damage(s.rm.Dir+"/state/blobs", "out-", dice) }},
}

func (s *soak) anyAgent(dice *rand.Rand) *agent { return s.agents[dice.IntN(len(s.agents))] }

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

// cutOffRM cuts every link, at times for longer than the lease. It first lets earlier faults wear off.
func (s *soak) cutOffRM(dice *rand.Rand) {
	for _, a := range s.agents {
		s.awaitNode(a, "to be connected", func(n *api.Node) bool { return n.Connected })
	}
	for _, a := range s.agents {
		a.wire.setCut(true)
	}
	for _, a := range s.agents {
		s.awaitNode(a, "to be cut off", func(n *api.Node) bool { return !n.Connected })
	}
	began := time.Now()
	pause(dice, 2*expiry)
	s.outages = append(s.outages, span{began, time.Now()})
	for _, a := range s.agents {
		a.wire.setCut(false)
	}
}

// awaitNode waits until the RM shows a node in some way.
func (s *soak) awaitNode(a *agent, what string, is func(*api.Node) bool) {
	testenv.Eventually(s.T, a.Name+" "+what, func() bool {
		for n, err := range s.client.Nodes(s.T.Context()) {
			if err == nil && n.Name == a.Name {
				return is(n)
			}
		}
		return false
	})
}

// fill takes every free byte of a small disk for a while.
func (s *soak) fill(dir string, meanwhile func()) {
	filler, err := os.Create(dir + "/filler")
	if err != nil {
		s.T.Fatal(err)
	}
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		s.T.Error(err)
	}
	meanwhile()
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
