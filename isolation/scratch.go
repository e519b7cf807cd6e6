package isolation

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
	"github.com/rung/rung/isolation/quota"
)

// scratchName, in a sandbox's directory, holds all that its tasks write if that is on a work disk or under a quota.
// The usual names are then links into it, so init need not know. Otherwise there is none, which is quicker.
const scratchName = "scratch"

// taskTrees are the names in a sandbox's directory beneath which tasks write.
var taskTrees = []string{wire.Task, wire.Temp, wire.VarTemp, wire.Layer}

// scratch returns the directory that really holds a sandbox's taskTrees.
func (d stateDir) scratch(id string) string {
	name := filepath.Join(d.sandbox(id), scratchName)
	if _, err := os.Lstat(name); err != nil {
		return d.sandbox(id)
	}
	return follow(name)
}

// makeScratch makes the directories that a task can reach, on the sandbox's disk.
func (sb *sandbox) makeScratch() error {
	h, dir := sb.host, sb.dir()
	sb.limit, sb.hasQuota = 0, h.HasQuotas(sb.fit.disk)
	if sb.fit.disk == "" && !sb.hasQuota {
		return makeTaskDirs(dir, sb.account)
	}
	scratch, err := h.Place(filepath.Join(dir, scratchName), sb.fit.disk)
	if err == nil && sb.hasQuota {
		err = quota.Claim(scratch)
	}
	if err != nil {
		return err
	}
	for _, name := range taskTrees {
		if err := os.Symlink(scratchName+"/"+name, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return errors.Join(os.Mkdir(filepath.Join(scratch, wire.Layer), 0o700), makeTaskDirs(scratch, sb.account))
}

// removeScratch does nothing to a sandbox that has none.
func (h *Host) removeScratch(id string) error {
	scratch := h.dirs.scratch(id)
	if scratch == h.dirs.sandbox(id) {
		return nil
	}
	if project, ok := quota.Of(scratch); ok {
		_ = project.Limit(0) // It only keeps the project out of admins' reports. Its next user resets it anyway.
	}
	return h.Remove(filepath.Join(h.dirs.sandbox(id), scratchName))
}

// removeTaskTrees deletes all that a sandbox's tasks could reach.
func (h *Host) removeTaskTrees(id string) error {
	err, dir := h.removeScratch(id), h.dirs.sandbox(id)+"/"
	// Most tasks leave these empty, and then nothing has to be listed.
	for _, name := range []string{wire.Work, wire.In, wire.Out} {
		_ = unix.Rmdir(dir + name)
	}
	for _, name := range taskTrees {
		if unix.Rmdir(dir+name) != nil {
			err = errors.Join(err, removeTree(dir+name))
		}
	}
	return err
}

// removeDirs deletes a sandbox's directory, and what it has on a work disk.
func (h *Host) removeDirs(id string) error {
	return errors.Join(h.removeScratch(id), removeTree(h.dirs.sandbox(id)))
}

// Disk is the attempt's Spec.Disk.
func (a *Attempt) Disk() string { return a.record.Disk }
