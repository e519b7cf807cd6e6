package isolation

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation/internal/cgroup"
)

const (
	unifiedMount = "/sys/fs/cgroup"
	// leafName is where the processes of a v2 parent go, since a group may hold processes or controlled children.
	leafName    = "rung-leaf"
	controllers = "+cpu +memory +pids"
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
		if n.Unified {
			if err := cgroup.Write(group.CPU+"/cgroup.subtree_control", controllers); err != nil {
				return err
			}
		}
	}
	return n.inits().Make()
}

func (n node) limit(reserve bool, room resource.Room) error {
	if room.CPU <= 0 || room.Memory <= 0 {
		return nil
	}
	return n.pool(reserve).Limit(cgroup.Limits{Millicores: int64(room.CPU), Memory: int64(room.Memory)})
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
		return unifiedParent(delegated)
	case cgroups.Legacy, cgroups.Hybrid:
		return legacyParent(delegated)
	default:
		return cgroup.Group{}, errors.New("no cgroup file system is mounted at " + unifiedMount)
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

func unifiedParent(group string) (cgroup.Group, error) {
	if group == "" {
		var err error
		if group, err = ownUnifiedGroup(); err != nil {
			return cgroup.Group{}, err
		}
	}
	dir := path.Join(unifiedMount, group)
	if err := enableControllers(dir); err != nil {
		return cgroup.Group{}, fmt.Errorf("the cgroup %s must exist and be given the cpu, memory and pids controllers, "+
			"as by a systemd unit with Delegate=yes: %w", group, err)
	}
	return cgroup.Group{Unified: true, CPU: dir, CPUAcct: dir, Memory: dir, Pids: dir}, nil
}

// enableControllers first moves the group's own processes one level down, unless it is the root, which is exempt.
func enableControllers(dir string) error {
	_, err := os.Stat(dir + "/cgroup.type")
	for tries := 0; err == nil && tries < 100; tries++ {
		list, err := os.ReadFile(dir + "/cgroup.procs")
		if err != nil {
			return err
		} else if len(list) == 0 {
			break
		}
		if err := os.MkdirAll(path.Join(dir, leafName), 0o755); err != nil {
			return err
		}
		for pid := range strings.FieldsSeq(string(list)) {
			if number, _ := strconv.Atoi(pid); number == 0 {
				return errors.New("it holds processes from outside this PID namespace")
			}
			if err := cgroup.Write(path.Join(dir, leafName, "cgroup.procs"), pid); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
	}
	return cgroup.Write(dir+"/cgroup.subtree_control", controllers)
}
