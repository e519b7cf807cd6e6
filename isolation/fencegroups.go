package isolation

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"

	"github.com/containerd/cgroups/v3/cgroup1"
	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rung/rung/internal/subtree"
	"github.com/rung/rung/internal/wholefile"
)

// fenceGroupOf is called with the lock on fences.
func (h *Host) fenceGroupOf(a *Attempt) (fenceGroup, error) {
	if h.node.Unified {
		top := filepath.Dir(h.node.CPU)
		return unifiedFence{top, a.group().CPU[len(top):]}, nil
	}
	init, err := readIdentity(a.sandbox.dir())
	if err == nil && h.fences.legacy == nil {
		h.fences.legacy, err = h.dirs.placeFences(h.cfg.CgroupParent, filepath.Base(h.node.CPU))
	}
	return legacyFence{h.fences.legacy, init.PID, a.sandbox}, err
}

// unifiedFence is the attempt's own group on cgroup v2, which the agent makes just before init would.
type unifiedFence struct{ top, group string }

func (f unifiedFence) create(resources *specs.LinuxResources) error {
	wanted := &cgroup2.Resources{}
	if resources.CPU != nil {
		wanted.CPU = &cgroup2.CPU{Cpus: resources.CPU.Cpus}
	}
	if len(resources.Devices) > 0 {
		all := specs.LinuxDeviceCgroup{Allow: true, Type: "a", Major: new(int64(-1)), Minor: new(int64(-1)), Access: "rwm"}
		wanted.Devices = append([]specs.LinuxDeviceCgroup{all}, resources.Devices...)
	}
	_, err := cgroup2.NewManager(f.top, f.group, wanted)
	return err
}

func (f unifiedFence) update(resources *specs.LinuxResources) error {
	group, err := cgroup2.Load(f.group, cgroup2.WithMountpoint(f.top))
	if err != nil {
		return err
	}
	return group.Update(&cgroup2.Resources{CPU: &cgroup2.CPU{Cpus: resources.CPU.Cpus}})
}

// legacyFences gives the node's group under each of the two v1 controllers that only fences use.
type legacyFences map[cgroup1.Name]string

// legacyFence is a group around the sandbox's init on cgroup v1. Its tasks are born in it, so a launch has no further
// group to enter. It is named by init's pid, since init outlasts the sandbox's name.
type legacyFence struct {
	node    legacyFences
	pid     int
	sandbox *sandbox
}

func (f legacyFence) path(controller cgroup1.Name) (string, error) {
	return path.Join(f.node[controller], strconv.Itoa(f.pid)), nil
}

func controllersFor(resources *specs.LinuxResources) cgroup1.InitOpts {
	return cgroup1.WithHierarchy(func() (controllers []cgroup1.Subsystem, err error) {
		if resources.CPU != nil {
			controllers = append(controllers, cgroup1.NewCpuset(subtree.Mount))
		}
		if len(resources.Devices) > 0 {
			controllers = append(controllers, cgroup1.NewDevices(subtree.Mount))
		}
		for _, controller := range controllers {
			// The library would otherwise make plain directories.
			if _, err := os.Stat(path.Join(subtree.Mount, string(controller.Name()), "cgroup.procs")); err != nil {
				return nil, err
			}
		}
		return controllers, nil
	})
}

func (f legacyFence) create(resources *specs.LinuxResources) error {
	group, err := cgroup1.New(f.path, resources, controllersFor(resources))
	// To move a process takes the kernel some milliseconds.
	if err == nil && !f.sandbox.fenced {
		err = group.AddProc(uint64(f.pid))
	}
	f.sandbox.fenced = err == nil
	return err
}

func (f legacyFence) update(resources *specs.LinuxResources) error {
	group, err := cgroup1.Load(f.path, controllersFor(resources))
	if errors.Is(err, cgroup1.ErrCgroupDeleted) {
		return fs.ErrNotExist
	} else if err != nil {
		return err
	}
	return group.Update(resources)
}

func (d stateDir) fencesFile() string { return filepath.Join(string(d), "fences.json") }

// placeFences chooses the groups and notes them, so that a later agent finds them wherever it runs itself.
func (d stateDir) placeFences(delegated, name string) (legacyFences, error) {
	find := cgroup1.NestedPath(name)
	if delegated != "" {
		find = cgroup1.StaticPath(path.Join("/", delegated, name))
	}
	groups := legacyFences{}
	for _, controller := range []cgroup1.Name{cgroup1.Cpuset, cgroup1.Devices} {
		group, err := find(controller)
		if err != nil {
			return nil, err
		}
		groups[controller] = group
	}
	text, err := json.Marshal(groups)
	if err != nil {
		return nil, err
	}
	return groups, wholefile.Write(d.fencesFile(), text)
}

// loadFences returns nil if there are none, or if the file names anything but groups of Rung's own.
func (d stateDir) loadFences() (groups legacyFences) {
	text, err := os.ReadFile(d.fencesFile())
	if err != nil || json.Unmarshal(text, &groups) != nil || len(groups) != 2 ||
		!nodeName.MatchString(path.Base(groups[cgroup1.Cpuset])) || !nodeName.MatchString(path.Base(groups[cgroup1.Devices])) {
		return nil
	}
	return groups
}

// tidy removes the groups whose init has exited. The kernel refuses to remove the others.
func (groups legacyFences) tidy() {
	for controller, group := range groups {
		dir := path.Join(subtree.Mount, string(controller), group)
		entries, _ := os.ReadDir(dir) // It exists only while it is needed.
		for _, entry := range entries {
			if entry.IsDir() {
				_ = os.Remove(path.Join(dir, entry.Name()))
			}
		}
		_ = os.Remove(dir)
	}
}

func (f *fences) tidy() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.legacy.tidy()
}
