package isolation

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/bootid"
	"github.com/rung/rung/internal/wholefile"
	"github.com/rung/rung/isolation/internal/wire"
)

// stateDir is a Host's directory.
type stateDir string

func (d stateDir) records() string          { return string(d) + "/attempts" }
func (d stateDir) record(key string) string { return d.records() + "/" + key }
func (d stateDir) sandboxes() string        { return string(d) + "/sandboxes" }
func (d stateDir) sandbox(id string) string { return d.sandboxes() + "/" + id }
func (d stateDir) root() string             { return string(d) + "/root" }
func (d stateDir) drafts() string           { return string(d) + "/drafts" }
func (d stateDir) damaged() string          { return string(d) + "/damaged" }
func (d stateDir) nodeFile() string         { return string(d) + "/cgroup.json" }

// taskDirs returns where a sandbox's task writes: its output, its work directory, /tmp and /var/tmp.
// A sandbox from the first release has no wire.Out, and no /var/tmp.
func (d stateDir) taskDirs(id string) []string {
	dir := d.scratch(id) + "/"
	if _, err := os.Lstat(dir + wire.Out); errors.Is(err, fs.ErrNotExist) {
		return []string{dir + "out", dir + "work", dir + wire.Temp}
	}
	return []string{dir + wire.Out, dir + wire.Work, dir + wire.Temp, dir + wire.VarTemp}
}

// initLog takes whatever an init says as it dies.
func (d stateDir) initLog() string { return string(d) + "/init.log" }

// privateDir makes a directory that only root can enter, and returns its real path.
func privateDir(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return "", err
	}
	return realPath(dir)
}

// realPath is absolute and, if the path exists, free of links.
func realPath(name string) (string, error) {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		name = resolved
	}
	return filepath.Abs(name)
}

// lock keeps a second Host out until unlock is called or this process ends.
func (d stateDir) lock() (unlock func(), err error) {
	dir, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	// A child that a killed agent was forking holds the lock until its exec.
	for delay := time.Millisecond; ; delay *= 2 {
		if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil || delay > time.Second {
			break
		}
		time.Sleep(delay)
	}
	if err != nil {
		dir.Close()
		return nil, fmt.Errorf("%s is in use by a running agent; stop that one, or choose another directory: %w", d, err)
	}
	return func() {
		// Closing alone would not do while a child that is being forked shares the descriptor.
		_ = unix.Flock(int(dir.Fd()), unix.LOCK_UN)
		dir.Close()
	}, nil
}

// savedNode says where the cgroups are, since a restarted agent may itself be in another.
type savedNode struct {
	Version int
	Boot    string
	Node    node
}

// loadNode reports false if the directory has had no cgroup since the host booted.
func (d stateDir) loadNode(boot string) (node, bool, error) {
	data, err := os.ReadFile(d.nodeFile())
	if errors.Is(err, fs.ErrNotExist) {
		return node{}, false, nil
	} else if err != nil {
		return node{}, false, err
	}
	var saved savedNode
	readable := json.Unmarshal(data, &saved) == nil
	if saved.Version > wire.Version {
		return node{}, false, fmt.Errorf("%s has format %d: %w", d.nodeFile(), saved.Version, wire.ErrNewer)
	}
	// Whatever is in the group may be killed, so nothing but one of Rung's own will do.
	for _, dir := range saved.Node.Dirs() {
		readable = readable && nodeName.MatchString(filepath.Base(dir))
	}
	return saved.Node, readable && saved.Boot == boot, nil
}

func (d stateDir) saveNode(n node, boot string) error {
	data, err := json.Marshal(savedNode{wire.Version, boot, n})
	if err != nil {
		return err
	}
	return wholefile.Write(d.nodeFile(), data)
}

// Wipe ends every task of a Host that is not open, and removes its cgroups and all that it keeps in dir.
// Logs stay.
func Wipe(dir string) error {
	d := stateDir(dir)
	unlock, err := d.lock()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	boot, err := bootid.Read()
	if err != nil {
		return err
	}
	n, found, err := d.loadNode(boot)
	if err != nil {
		return err
	}
	sandboxes, _ := os.ReadDir(d.sandboxes()) // Removing it below reports any real error.
	var ending errgroup.Group
	for _, entry := range sandboxes {
		ending.Go(func() error { return endStray(d.sandbox(entry.Name()), boot) })
	}
	err = ending.Wait()
	d.loadFences().tidy()
	if found {
		err = errors.Join(err, clearGroup(n.Group))
	}
	if err != nil {
		return err
	}
	if err := d.wipeGangs(); err != nil {
		return err
	}
	for _, name := range []string{d.sandboxes(), d.root(), d.jobDirs(), d.records(), d.drafts(), d.damaged(), d.fencesFile(), d.initLog()} {
		err = errors.Join(err, removeTree(name))
	}
	// An agent that was killed while it saved the node's file has left a draft, whose name holds the file's.
	entries, _ := os.ReadDir(dir) // It was just locked.
	for _, entry := range entries {
		if strings.Contains(entry.Name(), filepath.Base(d.nodeFile())) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	_ = os.Remove(dir) // It stays if it holds anything else.
	return err
}
