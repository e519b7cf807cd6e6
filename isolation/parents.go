package isolation

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/containerd/cgroups/v3/cgroup1"
	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation/internal/cgroup"
)

// parent is one of the groups above the attempts' own. The agent manages those with containerd/cgroups.
type parent interface {
	// prepare readies it for children.
	prepare() error
	// limit holds it to a room, with no swap. Its weight is that of so much CPU.
	limit(room resource.Room, weight resource.Millicores) error
	use() (Use, error)
}

// Use is what the attempts in one part of the node have used so far, and hold now.
type Use struct {
	CPU time.Duration
	// Memory includes their cached files.
	Memory    resource.Bytes
	Processes int
}

// Use measures the room for work, or the reserve.
func (h *Host) Use(reserve bool) (Use, error) { return asParent(h.node.pool(reserve)).use() }

func asParent(group cgroup.Group) parent {
	if group.Unified {
		return parentV2{group.CPU}
	}
	return parentV1{group}
}

type parentV2 struct{ dir string }

// manager takes the group for the top of the tree, because the library would otherwise write to all its ancestors.
func (p parentV2) manager(name string) *cgroup2.Manager {
	manager, _ := cgroup2.Load(name, cgroup2.WithMountpoint(p.dir)) // It checks only the name, which is valid.
	return manager
}

func (p parentV2) prepare() error {
	available, err := p.manager("/").Controllers()
	if err != nil {
		return err
	}
	wanted := []string{"cpu", "memory", "pids"}
	if slices.Contains(available, "io") {
		wanted = append(wanted, "io")
	}
	return p.manager("/child").ToggleControllers(wanted, cgroup2.Enable)
}

func (p parentV2) limit(room resource.Room, weight resource.Millicores) error {
	memory := &cgroup2.Memory{Max: new(int64(room.Memory))}
	if _, err := os.Stat(p.dir + "/memory.swap.max"); err == nil {
		memory.Swap = new(int64(0))
	}
	return p.manager("/").Update(&cgroup2.Resources{Memory: memory, CPU: &cgroup2.CPU{
		Weight: new(uint64(cgroup.Weight(int64(weight), true))), Max: cgroup2.NewCPUMax(new(cgroup.Quota(int64(room.CPU))), nil),
	}})
}

func (p parentV2) use() (Use, error) {
	stats, err := p.manager("/").StatFiltered(cgroup2.StatCPU | cgroup2.StatMemory | cgroup2.StatPids)
	return Use{
		CPU:    time.Duration(stats.GetCPU().GetUsageUsec()) * time.Microsecond,
		Memory: resource.Bytes(stats.GetMemory().GetUsage()), Processes: int(stats.GetPids().GetCurrent()),
	}, err
}

type parentV1 struct{ group cgroup.Group }

// load tells the library of the group's own directories. It would look for each controller under one root.
func (p parentV1) load() (cgroup1.Cgroup, error) {
	const root = "/"
	dirs := map[cgroup1.Name]string{cgroup1.Cpu: p.group.CPU, cgroup1.Cpuacct: p.group.CPUAcct, cgroup1.Memory: p.group.Memory, cgroup1.Pids: p.group.Pids}
	return cgroup1.Load(
		func(name cgroup1.Name) (string, error) { return filepath.Rel(root+string(name), dirs[name]) },
		cgroup1.WithHierarchy(func() ([]cgroup1.Subsystem, error) {
			return []cgroup1.Subsystem{
				cgroup1.NewCpu(root), cgroup1.NewCpuacct(root), cgroup1.NewMemory(root, cgroup1.OptionalSwap()), cgroup1.NewPids(root),
			}, nil
		}))
}

func (p parentV1) update(resources specs.LinuxResources) error {
	group, err := p.load()
	if err != nil {
		return err
	}
	return group.Update(&resources)
}

func (p parentV1) setMemory(memory specs.LinuxMemory) error {
	return p.update(specs.LinuxResources{Memory: &memory})
}

// prepare undoes an inherited oom_kill_disable, under which a task at its limit would hang.
func (p parentV1) prepare() error {
	return p.setMemory(specs.LinuxMemory{DisableOOMKiller: new(false)})
}

func (p parentV1) limit(room resource.Room, weight resource.Millicores) error {
	err := p.update(specs.LinuxResources{CPU: &specs.LinuxCPU{
		Shares: new(uint64(cgroup.Weight(int64(weight), false))), Quota: new(cgroup.Quota(int64(room.CPU))),
	}})
	// v1 refuses a quota above an ancestor's, which then is the cap, or below a running child's.
	if err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	bytes := new(int64(room.Memory))
	if _, err := os.Stat(p.group.Memory + "/memory.memsw.limit_in_bytes"); err != nil {
		return p.setMemory(specs.LinuxMemory{Limit: bytes, Swappiness: new(uint64(0))})
	}
	// The limit with swap may never be the lower of the two. So it is set first, which works only if it rises, and last.
	_ = p.setMemory(specs.LinuxMemory{Swap: bytes})
	return errors.Join(p.setMemory(specs.LinuxMemory{Limit: bytes}), p.setMemory(specs.LinuxMemory{Swap: bytes}))
}

func (p parentV1) use() (Use, error) {
	group, err := p.load()
	if err != nil {
		return Use{}, err
	}
	stats, err := group.Stat(cgroup1.IgnoreNotExist)
	return Use{
		CPU:    time.Duration(stats.GetCPU().GetUsage().GetTotal()),
		Memory: resource.Bytes(stats.GetMemory().GetUsage().GetUsage()), Processes: int(stats.GetPids().GetCurrent()),
	}, err
}
