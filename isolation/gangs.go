package isolation

import (
	"errors"
	"fmt"
	"hash/fnv"
	"path/filepath"
	"strconv"

	"github.com/containerd/cgroups/v3"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/gangnet"
	"github.com/rung/rung/isolation/internal/cgroup"
	"github.com/rung/rung/isolation/internal/confine"
)

func (d stateDir) gangs() string { return filepath.Join(string(d), "gangs") }

// name is what the directory's cgroup and its table of rules are called.
func (d stateDir) name() (string, error) {
	// Two directories may have one path in different mount namespaces, but then not one inode.
	var stat unix.Stat_t
	if err := unix.Stat(string(d), &stat); err != nil {
		return "", err
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, string(d), stat.Dev, stat.Ino)
	return fmt.Sprintf("rung-%016x", hash.Sum64()), nil
}

// openGuard returns the guard of the gangs' members. Each is named by its sandbox, and goes with that.
func (d stateDir) openGuard() (*gangnet.Guard, error) {
	dir, err := realPath(string(d))
	if err != nil {
		return nil, err
	}
	name, err := stateDir(dir).name()
	if err != nil {
		return nil, err
	}
	return gangnet.Open(d.gangs(), name)
}

// guardPorts is called before init hears of the attempt.
func (h *Host) guardPorts(a *Attempt, gang *gangnet.Gang) error {
	if gang == nil {
		return nil
	}
	hierarchy, err := gangnet.FindHierarchy()
	if err != nil {
		return err
	}
	dir := a.group().CPU
	if !h.node.Unified {
		if dir, err = h.memberDir(hierarchy, a.sandbox.id); err != nil {
			return err
		}
	}
	group, err := hierarchy.Make(dir)
	if err != nil {
		return err
	}
	if err := h.guard.Add(a.sandbox.id, gangnet.Member{Gang: *gang, Group: group}); err != nil || h.node.Unified {
		return err
	}
	// The task is born in init's group, so its launch has no further one to enter.
	init, err := readIdentity(a.sandbox.dir())
	if err != nil {
		return err
	}
	return cgroup.Write(dir+"/cgroup.procs", strconv.Itoa(init.PID))
}

// memberDir places a member's group on a cgroup v1 host, where no other task has one in the v2 hierarchy.
func (h *Host) memberDir(hierarchy gangnet.Hierarchy, id string) (dir string, err error) {
	parent := h.cfg.CgroupParent
	if parent == "" {
		if _, parent, err = cgroups.ParseCgroupFileUnified("/proc/self/cgroup"); err != nil {
			return "", err
		}
	}
	return hierarchy.Dir(filepath.Join(parent, "rung-gang-"+id))
}

// dropMembers removes those whose sandboxes are not to be kept. Their inits must have exited.
func dropMembers(guard *gangnet.Guard, keep map[string]bool) (err error) {
	for _, id := range guard.Names() {
		if !keep[id] {
			err = errors.Join(err, guard.Remove(id))
		}
	}
	return err
}

func (d stateDir) wipeGangs() error {
	guard, err := d.openGuard()
	if err == nil {
		err = dropMembers(guard, nil)
	}
	if err != nil {
		return err
	}
	return removeTree(d.gangs())
}

// MendGangRules writes the rules of the running gangs again, if something has removed them.
func (h *Host) MendGangRules() error { return h.guard.Mend() }

// ScopesAbstractSockets reports whether this kernel keeps a task from others' abstract unix sockets.
func ScopesAbstractSockets() bool { return confine.CanScopeSockets() }
