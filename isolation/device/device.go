// Package device finds a host's GPUs and other devices in CDI files, checks them, and says what a sandbox needs
// for them. CDI is the Container Device Interface, whose files the vendors' tools write.
package device

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation/internal/wire"
)

// Device is one that a task can be given. Its exported fields are saved with the attempt that holds it.
type Device struct {
	// Name is CDI's, such as nvidia.com/gpu=0. It may change when the file is written again, so the paths identify it.
	Name     string
	Resource resource.Dimension
	// Own are the host's nodes that no other device has, and Shared the rest of its nodes, such as /dev/kfd.
	Own, Shared []string
	// NUMA is the node that it is attached to, or NoNUMA.
	NUMA int

	// common are the edits of the file that names it, and edits its own.
	common, edits *specs.ContainerEdits
}

// NoNUMA is the NUMA node of a device for which the kernel names none.
const NoNUMA = -1

// Overlaps reports whether a task with one of the devices could use the other.
func (d *Device) Overlaps(other *Device) bool {
	reaches := func(a, b *Device) bool {
		return slices.ContainsFunc(b.Own, func(node string) bool { return slices.Contains(a.Own, node) || slices.Contains(a.Shared, node) })
	}
	return reaches(d, other) || reaches(other, d)
}

// allEdits lists the edits for some devices in CDI's order: a file's common ones once, before those of its devices.
func allEdits(devices []*Device) (all []*specs.ContainerEdits) {
	for _, d := range devices {
		if !slices.Contains(all, d.common) {
			all = append(all, d.common)
		}
		all = append(all, d.edits)
	}
	return all
}

// Env lists the variables for a task that has the devices.
func Env(devices []*Device) (env []string) {
	for _, edits := range allEdits(devices) {
		env = append(env, edits.Env...)
	}
	var names, gpus []string
	for _, d := range devices {
		names = append(names, d.Name)
		if d.Resource == resource.GPU {
			// The driver numbers only the GPUs that a process can open, so the host's numbers would be wrong.
			gpus = append(gpus, strconv.Itoa(len(gpus)))
		}
	}
	if len(gpus) > 0 {
		env = append(env, "CUDA_VISIBLE_DEVICES="+strings.Join(gpus, ","))
	}
	return append(env, "RUNG_DEVICES="+strings.Join(names, ","))
}

const defaultHookTimeout = 30 * time.Second

// Needs says what a sandbox must have for the devices. It fails if the host lacks any of that.
func Needs(devices []*Device) (*wire.Devices, error) {
	needs := &wire.Devices{}
	for _, edits := range allEdits(devices) {
		for _, listed := range edits.DeviceNodes {
			node, err := findNode(listed)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(needs.Nodes, node) {
				needs.Nodes = append(needs.Nodes, node)
			}
		}
		for _, listed := range edits.Mounts {
			if _, err := os.Stat(listed.HostPath); err != nil {
				return nil, missing("the driver's file", listed.HostPath, err)
			}
			mount := wire.DriverMount{Source: listed.HostPath, Target: listed.ContainerPath, Writable: !slices.Contains(listed.Options, "ro")}
			if !slices.Contains(needs.Mounts, mount) {
				needs.Mounts = append(needs.Mounts, mount)
			}
		}
		for _, listed := range edits.Hooks {
			if err := unix.Access(listed.Path, unix.X_OK); err != nil {
				return nil, missing("the hook", listed.Path, err)
			}
			hook := wire.Hook{Path: listed.Path, Args: listed.Args, Env: listed.Env, Timeout: defaultHookTimeout}
			if listed.Timeout != nil && *listed.Timeout > 0 {
				hook.Timeout = time.Duration(*listed.Timeout) * time.Second
			}
			needs.Hooks = append(needs.Hooks, hook)
		}
	}
	// A wider mount comes first, or it would cover the narrower.
	slices.SortStableFunc(needs.Mounts, func(a, b wire.DriverMount) int { return strings.Count(a.Target, "/") - strings.Count(b.Target, "/") })
	return needs, nil
}

func missing(what, path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s %s is missing", what, path)
	}
	return fmt.Errorf("%s %s cannot be used: %w", what, path, err)
}

func hostPath(node *specs.DeviceNode) string { return cmp.Or(node.HostPath, node.Path) }

// findNode prefers the numbers of the host's node to those in the file, since some change at each boot.
func findNode(listed *specs.DeviceNode) (wire.DeviceNode, error) {
	node := wire.DeviceNode{Path: listed.Path, ReadOnly: listed.Permissions != "" && !strings.Contains(listed.Permissions, "w")}
	var stat unix.Stat_t
	err := unix.Stat(hostPath(listed), &stat)
	if err != nil && listed.HostPath == "" && listed.Major > 0 {
		node.Block, node.Major, node.Minor = listed.Type == "b", uint32(listed.Major), uint32(listed.Minor)
		if _, unknown := os.Stat(inSysfs(node)); unknown == nil {
			return node, nil
		}
	}
	if err != nil {
		return node, missing("the device node", hostPath(listed), err)
	}
	kind := stat.Mode & unix.S_IFMT
	if kind != unix.S_IFCHR && kind != unix.S_IFBLK {
		return node, fmt.Errorf("%s is not a device node", hostPath(listed))
	}
	node.Block, node.Major, node.Minor = kind == unix.S_IFBLK, unix.Major(stat.Rdev), unix.Minor(stat.Rdev)
	return node, nil
}

func inSysfs(node wire.DeviceNode) string {
	kind := "char"
	if node.Block {
		kind = "block"
	}
	return fmt.Sprintf("/sys/dev/%s/%d:%d", kind, node.Major, node.Minor)
}

// Beyond lists the nodes that only the barred devices have. It leaves out numbers that the own devices share with them,
// and those of /dev/null and its kin, which every task has.
func Beyond(barred, own []*Device) (nodes []wire.DeviceNode) {
	numbers := func(edits *specs.ContainerEdits) (found []wire.DeviceNode) {
		for _, listed := range edits.DeviceNodes {
			if node, err := findNode(listed); err == nil {
				found = append(found, wire.DeviceNode{Block: node.Block, Major: node.Major, Minor: node.Minor})
			}
		}
		return found
	}
	var spared []wire.DeviceNode
	for _, edits := range allEdits(own) {
		spared = append(spared, numbers(edits)...)
	}
	const memoryDevices, terminals = 1, 5
	for _, d := range barred {
		for _, node := range numbers(d.edits) {
			if everyones := !node.Block && (node.Major == memoryDevices || node.Major == terminals); !everyones && !slices.Contains(spared, node) {
				nodes, spared = append(nodes, node), append(spared, node)
			}
		}
	}
	return nodes
}
