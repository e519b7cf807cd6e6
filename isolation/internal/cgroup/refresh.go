package cgroup

import (
	"errors"
	"io/fs"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// CanRefresh reports whether the group's memory has a directory to itself, as it usually has on v1.
func (g Group) CanRefresh() bool {
	return g.Memory != g.CPU && g.Memory != g.CPUAcct && g.Memory != g.Pids
}

// Retire removes the part of an empty group that cannot serve again, and sets the count of CPU time back.
func (g Group) Retire() error {
	return errors.Join(removeTree(g.Memory), Write(g.CPUAcct+"/cpuacct.usage", "0"))
}

// Name is the last element of the group's path.
func (g Group) Name() string { return path.Base(g.Memory) }

// Sibling returns the group of that name beneath g's parent, which need not exist.
func (g Group) Sibling(name string) Group {
	return Group{g.Unified, path.Dir(g.CPU), path.Dir(g.CPUAcct), path.Dir(g.Memory), path.Dir(g.Pids)}.Child(name)
}

// Names lists the groups that are beneath g under any controller.
func (g Group) Names() (names []string) {
	for _, dir := range g.Dirs() {
		for _, child := range children(dir) {
			names = append(names, path.Base(child))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// RenameKept renames what Retire has left of a group, if anything.
func (g Group) RenameKept(name string) error {
	for _, dir := range g.Dirs() {
		if dir == g.Memory {
			continue
		}
		if err := optional(unix.Rename(dir, path.Join(path.Dir(dir), name))); err != nil {
			return &fs.PathError{Op: "rename", Path: dir, Err: err}
		}
	}
	return nil
}

// Refresh follows Retire, and makes the group as good as a new one with the limits that it had.
// To set a quota also refills it.
func (g Group) Refresh(limits Limits) error {
	if err := unix.Mkdir(g.Memory, 0o711); err != nil {
		return &fs.PathError{Op: "mkdir", Path: g.Memory, Err: err}
	}
	if err := g.LimitMemory(limits.Memory); err != nil || limits.Burst {
		return err
	}
	return g.capCPU(limits.Millicores)
}
