package isolation

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/subtree"
	"github.com/rung/rung/isolation/internal/cgroup"
)

// node is a Host's own cgroup. Beneath it are init, which has no limit, and work and reserve, which each hold
// one group for each running attempt, named after its sandbox.
type node struct{ cgroup.Group }

func (n node) inits() cgroup.Group { return n.Child("init") }

func (n node) pool(reserve bool) cgroup.Group {
	if reserve {
		return n.Child("reserve")
	}
	return n.Child("work")
}

func (n node) make() error {
	for _, group := range []cgroup.Group{n.Group, n.pool(false), n.pool(true)} {
		if err := group.Make(); err != nil {
			return err
		}
		if err := asParent(group).prepare(); err != nil {
			return err
		}
	}
	return errors.Join(n.inits().Make(), n.checkSwap("/proc/swaps"))
}

// checkSwap refuses a v2 host on which a task could pass its memory limit by swapping.
func (n node) checkSwap(table string) error {
	swaps, _ := os.ReadFile(table) // A kernel that cannot swap has no table.
	if _, err := os.Stat(n.Memory + "/memory.swap.max"); n.Unified && err != nil && bytes.Count(swaps, []byte("\n")) > 1 {
		return errors.New("this host has swap but does not account for it, so memory limits would not hold; " +
			"run swapoff -a, or boot without swapaccount=0")
	}
	return nil
}

func (n node) limit(reserve bool, room resource.Room, weight resource.Millicores) error {
	if room.CPU <= 0 || room.Memory <= 0 {
		return nil
	}
	return asParent(n.pool(reserve)).limit(room, weight)
}

// clearGroup ends whatever is in a group and removes it.
func clearGroup(group cgroup.Group) error {
	err := group.Remove()
	for delay := time.Millisecond; errors.Is(err, unix.EBUSY) && delay < 4*time.Second; delay *= 2 {
		group.Kill()
		time.Sleep(delay)
		err = group.Remove()
	}
	return err
}

// findParent returns the group under which Rung may make its own: the delegated one, or else this process's.
func findParent(delegated string) (cgroup.Group, error) {
	switch cgroups.Mode() {
	case cgroups.Unified:
		dir, err := subtree.Claim(delegated)
		return cgroup.Group{Unified: true, CPU: dir, CPUAcct: dir, Memory: dir, Pids: dir}, err
	case cgroups.Legacy, cgroups.Hybrid:
		return legacyParent(delegated)
	default:
		return cgroup.Group{}, errors.New("no cgroup file system is mounted at " + subtree.Mount)
	}
}

func legacyParent(delegated string) (parent cgroup.Group, err error) {
	own, _, err := cgroups.ParseCgroupFileUnified("/proc/self/cgroup")
	if err != nil {
		return parent, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup"))
	if err != nil {
		return parent, err
	}
	for controller, dir := range map[string]*string{
		"cpu": &parent.CPU, "cpuacct": &parent.CPUAcct, "memory": &parent.Memory, "pids": &parent.Pids,
	} {
		group := own[controller]
		if delegated != "" {
			group = path.Join("/", delegated)
		}
		// In a container only a part of the hierarchy may be mounted.
		for _, mount := range mounts {
			beneath, err := filepath.Rel(mount.Root, group)
			if *dir == "" && err == nil && filepath.IsLocal(beneath) && slices.Contains(strings.Split(mount.VFSOptions, ","), controller) {
				*dir = path.Join(mount.Mountpoint, beneath)
			}
		}
		if *dir == "" {
			return parent, fmt.Errorf("the %s cgroup controller is not mounted; Rung needs cpu, cpuacct, memory and pids", controller)
		}
		if err := os.MkdirAll(*dir, 0o755); err != nil {
			return parent, err
		}
	}
	return parent, nil
}
