// Package cgroup makes, limits, measures and removes one control group, on cgroup v1 or v2.
//
// It writes the kernel's files itself because rung-init uses it on every launch: containerd/cgroups would
// bring protobuf and D-Bus into a binary whose start-up time and memory are paid for each sandbox.
package cgroup

import (
	"errors"
	"io/fs"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Group is a control group's directory under each controller. On v2 all four are the same.
type Group struct {
	Unified                    bool
	CPU, CPUAcct, Memory, Pids string
}

// Limits is what a group may use.
type Limits struct {
	Millicores int64
	// Burst makes Millicores a weight only.
	Burst  bool
	Memory int64
	// Pids is zero for no limit.
	Pids int
}

// Child returns the group of that name beneath g, which need not exist.
func (g Group) Child(name string) Group {
	name = "/" + name
	return Group{g.Unified, g.CPU + name, g.CPUAcct + name, g.Memory + name, g.Pids + name}
}

// Dirs lists the group's distinct directories.
func (g Group) Dirs() []string {
	dirs := make([]string, 0, 4)
	for _, dir := range [...]string{g.CPU, g.CPUAcct, g.Memory, g.Pids} {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Make creates the group if it does not exist. A task can read its own limits, as a JVM does,
// but cannot list a group to find its neighbours.
func (g Group) Make() error {
	for _, dir := range g.Dirs() {
		if err := unix.Mkdir(dir, 0o711); err != nil && !errors.Is(err, unix.EEXIST) {
			return &fs.PathError{Op: "mkdir", Path: dir, Err: err}
		}
	}
	return nil
}

// Remove deletes the group and any beneath it. It fails with EBUSY while one holds a process.
func (g Group) Remove() error {
	var failed error
	for _, dir := range g.Dirs() {
		failed = errors.Join(failed, removeTree(dir))
	}
	return failed
}

func removeTree(dir string) error {
	err := unix.Rmdir(dir)
	if errors.Is(err, unix.EBUSY) {
		for _, child := range children(dir) {
			if err := removeTree(child); err != nil {
				return err
			}
		}
		err = unix.Rmdir(dir)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return &fs.PathError{Op: "rmdir", Path: dir, Err: err}
	}
	return nil
}

// Limit sets all of a group's limits.
func (g Group) Limit(limits Limits) error {
	err := errors.Join(g.limitCPU(limits.Millicores, limits.Burst), g.LimitMemory(limits.Memory))
	if err != nil || limits.Pids == 0 {
		return err
	}
	return writeInt(g.Pids+"/pids.max", int64(limits.Pids))
}

// Weight is in proportion to millicores, within the range of cpu.weight on v2 or of cpu.shares on v1.
func Weight(millicores int64, unified bool) int64 {
	if unified {
		return min(max(millicores/10, 1), 10000)
	}
	return min(max(millicores, 2), 1<<18)
}

// Quota is in microseconds of the kernel's default period of 100 ms. It takes none under 1 ms.
func Quota(millicores int64) int64 { return max(millicores*100, 1000) }

// limitCPU sets a weight in proportion to millicores and, without burst, a cap.
func (g Group) limitCPU(millicores int64, burst bool) error {
	file := "/cpu.shares"
	if g.Unified {
		file = "/cpu.weight"
	}
	if err := writeInt(g.CPU+file, Weight(millicores, g.Unified)); err != nil || burst {
		return err
	}
	return g.capCPU(millicores)
}

func (g Group) capCPU(millicores int64) error {
	file := "/cpu.cfs_quota_us"
	if g.Unified {
		file = "/cpu.max"
	}
	err := writeInt(g.CPU+file, Quota(millicores))
	if !g.Unified && errors.Is(err, unix.EINVAL) {
		// v1 refuses a quota above an ancestor's, which then is the cap, or below a running child's.
		return nil
	}
	return err
}

// LimitMemory caps memory and allows no swap beside it.
func (g Group) LimitMemory(bytes int64) error {
	if g.Unified {
		return errors.Join(writeInt(g.Memory+"/memory.max", bytes), optional(Write(g.Memory+"/memory.swap.max", "0")))
	}
	memory, withSwap := g.Memory+"/memory.limit_in_bytes", g.Memory+"/memory.memsw.limit_in_bytes"
	err := writeInt(memory, bytes)
	if errors.Is(err, unix.EINVAL) {
		// The limit with swap may never be the lower of the two, so it is raised first.
		return errors.Join(writeInt(withSwap, bytes), writeInt(memory, bytes))
	}
	if err != nil {
		return err
	}
	if err = writeInt(withSwap, bytes); errors.Is(err, fs.ErrNotExist) {
		return Write(g.Memory+"/memory.swappiness", "0")
	}
	return err
}

// KillTogether makes the kernel end the whole group when it kills one process for memory. Only v2 can.
func (g Group) KillTogether() error {
	if !g.Unified {
		return nil
	}
	return Write(g.Memory+"/memory.oom.group", "1")
}

func optional(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func writeInt(path string, value int64) error { return Write(path, strconv.FormatInt(value, 10)) }

// Write sets a kernel file. It spares the calls with which package os would offer the file to the poller.
func Write(path, value string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		// Lowering a memory limit gives up when a signal is pending.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Write(fd, []byte(value))
		}
		unix.Close(fd)
	}
	if err != nil {
		return &fs.PathError{Op: "write " + value + " to", Path: path, Err: err}
	}
	return nil
}
