package cgroup

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// CanRefresh reports whether the group's memory has a directory to itself, as it usually has on v1.
func (g Group) CanRefresh() bool {
	return g.Memory != g.CPU && g.Memory != g.CPUAcct && g.Memory != g.Pids
}

// RemoveMemory removes the part of an empty group that cannot serve again.
func (g Group) RemoveMemory() error { return removeTree(g.Memory) }

// Refresh follows RemoveMemory, and makes the group as good as a new one with the limits that it had.
// To set a quota also refills it.
func (g Group) Refresh(limits Limits) error {
	if err := unix.Mkdir(g.Memory, 0o711); err != nil {
		return &fs.PathError{Op: "mkdir", Path: g.Memory, Err: err}
	}
	err := errors.Join(g.LimitMemory(limits.Memory), Write(g.CPUAcct+"/cpuacct.usage", "0"))
	if err != nil || limits.Burst {
		return err
	}
	return g.capCPU(limits.Millicores)
}
