package device

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tags.cncf.io/container-device-interface/pkg/cdi"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/rung/rung/internal/resource"
)

// DefaultDirs are where the vendors' tools put CDI files.
func DefaultDirs() []string { return []string{"/etc/cdi", "/var/run/cdi"} }

const maxFile = 16 * resource.MiB

// Catalog is what a host's CDI files describe.
type Catalog struct {
	Devices []*Device
	// Faults name the files and devices that could not be used.
	Faults []error
}

// Read finds the GPUs in the directories, and the devices of the CDI kinds that `others` gives for counted resources.
// Of two devices with one name, that in the later directory counts.
func Read(dirs []string, others map[string]string) Catalog {
	var found []*Device
	files, faults := listFiles(dirs)
	named := map[string]bool{}
	for _, file := range files {
		devices, err := readFile(file, others)
		if err != nil {
			faults = append(faults, fmt.Errorf("the CDI file %s cannot be used: %w", file, err))
		}
		for _, d := range devices {
			if !named[d.Name] {
				named[d.Name], found = true, append(found, d)
			}
		}
	}
	devices, unclear := distinct(found)
	for _, d := range devices {
		d.NUMA = d.findNUMA()
	}
	return Catalog{devices, append(faults, unclear...)}
}

// Stamp changes when a CDI file in the directories does.
func Stamp(dirs []string) string {
	files, faults := listFiles(dirs)
	stamp := fmt.Sprint(faults)
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			stamp += fmt.Sprintln(file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}

// listFiles begins with the last directory.
func listFiles(dirs []string) (files []string, faults []error) {
	for _, dir := range slices.Backward(dirs) {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			faults = append(faults, fmt.Errorf("the CDI directory cannot be read: %w", err))
		}
		for _, entry := range entries {
			if ext := filepath.Ext(entry.Name()); !entry.IsDir() && (ext == ".json" || ext == ".yaml") {
				files = append(files, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return files, faults
}

func readFile(file string, others map[string]string) ([]*Device, error) {
	info, err := os.Stat(file)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || resource.Bytes(info.Size()) > maxFile {
		return nil, fmt.Errorf("it is not a plain file of at most %s", maxFile)
	}
	spec, err := readSpec(file)
	if err != nil {
		return nil, err
	}
	kind, wanted := resourceOf(spec, others)
	if !wanted {
		return nil, nil
	}
	if err := checkSupported(&spec.ContainerEdits); err != nil {
		return nil, err
	}
	var devices []*Device
	for _, listed := range spec.Devices {
		if listed.Name == "all" && len(spec.Devices) > 1 {
			continue
		}
		if err := checkSupported(&listed.ContainerEdits); err != nil {
			return nil, err
		}
		d := &Device{Name: spec.Kind + "=" + listed.Name, Resource: kind, common: &spec.ContainerEdits, edits: &listed.ContainerEdits}
		d.Own = nodePaths(d.edits)
		devices = append(devices, d)
	}
	return devices, nil
}

// readSpec turns the library's panic at an empty item of a list into an error.
func readSpec(file string) (spec *cdi.Spec, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("a list in it has an empty item")
		}
	}()
	if spec, err = cdi.ReadSpec(file, 0); err != nil {
		// The outer error only repeats the file's name.
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	return spec, nil
}

func resourceOf(spec *cdi.Spec, others map[string]string) (kind resource.Dimension, wanted bool) {
	for name, listed := range others {
		if listed == spec.Kind {
			return resource.Counted(name), true
		}
	}
	return resource.GPU, spec.GetClass() == "gpu"
}

// checkSupported refuses what a task would otherwise silently go without.
func checkSupported(edits *specs.ContainerEdits) error {
	for _, hook := range edits.Hooks {
		if !slices.Contains([]string{cdi.PrestartHook, cdi.CreateRuntimeHook, cdi.CreateContainerHook}, hook.HookName) {
			return fmt.Errorf("it has a %s hook, and Rung runs only prestart, createRuntime and createContainer hooks", hook.HookName)
		}
	}
	for _, mount := range edits.Mounts {
		if !slices.Contains([]string{"", "bind", "none"}, mount.Type) || !filepath.IsAbs(mount.HostPath) || !filepath.IsAbs(mount.ContainerPath) {
			return fmt.Errorf("its mount at %s is not a bind mount between two absolute paths", mount.ContainerPath)
		}
	}
	for _, node := range edits.DeviceNodes {
		if !filepath.IsAbs(node.Path) || !filepath.IsAbs(hostPath(node)) {
			return fmt.Errorf("its device node %s has a path that is not absolute", node.Path)
		}
	}
	if len(edits.NetDevices) > 0 {
		return errors.New("it has netDevices, and tasks share the host's network")
	}
	return nil
}

func nodePaths(edits *specs.ContainerEdits) (paths []string) {
	for _, node := range edits.DeviceNodes {
		path, err := filepath.EvalSymlinks(hostPath(node))
		if err != nil {
			path = filepath.Clean(hostPath(node)) // The device's check says what is wrong.
		}
		paths = append(paths, path)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// distinct keeps one entry for each real device, and parts its nodes into its own and the shared. A file lists a GPU
// by its number and again by its UUID, and may list groups. So an entry that has all the nodes of another is dropped.
func distinct(listed []*Device) (devices []*Device, faults []error) {
	users := map[string]int{}
	for i, d := range listed {
		repeats := false
		for j, other := range listed {
			if len(other.Own) > 0 && (j < i || len(other.Own) < len(d.Own)) && contains(d.Own, other.Own) {
				repeats = true
			}
		}
		// Within a kind, devices may share a node. Between kinds, that is one device as two tools see it.
		if !repeats && !slices.ContainsFunc(devices, func(other *Device) bool { return other.kind() != d.kind() && other.Overlaps(d) }) {
			devices = append(devices, d)
			for _, node := range d.Own {
				users[node]++
			}
		}
	}
	for _, d := range devices {
		// A node among the common edits goes to every task that has a device from that file.
		for _, node := range nodePaths(d.common) {
			users[node] += 2
		}
	}
	return slices.DeleteFunc(devices, func(d *Device) bool {
		nodes := d.Own
		d.Own = nil
		for _, node := range nodes {
			if users[node] == 1 {
				d.Own = append(d.Own, node)
			} else {
				d.Shared = append(d.Shared, node)
			}
		}
		if d.Own == nil {
			faults = append(faults, fmt.Errorf("%s is not used, because it has no device node of its own [%s]", d.Name, strings.Join(nodes, " ")))
		}
		return d.Own == nil
	}), faults
}

func (d *Device) kind() string {
	kind, _, _ := strings.Cut(d.Name, "=")
	return kind
}

func contains(all, some []string) bool {
	return !slices.ContainsFunc(some, func(node string) bool { return !slices.Contains(all, node) })
}
