package isolation

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation/internal/wire"
)

// JobDir is where an attempt finds the directory that its Spec names.
const JobDir = wire.JobDir

// Jobs' directories outlast their attempts and the agent. Their files are not synced, so a reboot could leave one
// half written. Each boot therefore has a parent of its own for them.

func (d stateDir) jobDirs() string { return string(d) + "/jobs" }

func (h *Host) jobDirLink(name string) string { return filepath.Join(h.dirs.jobDirs(), h.boot, name) }

// JobDirPath is where a job's directory is on the host.
func (h *Host) JobDirPath(name string) string { return follow(h.jobDirLink(name)) }

// JobDirDisk is the work disk that a job's directory is on, if any.
func (h *Host) JobDirDisk(name string) string { return diskOf(h.jobDirLink(name)) }

// MakeJobDir makes a directory in which attempts can write, on a work disk if one is given. The name is the caller's
// own, and a plain file name.
func (h *Host) MakeJobDir(name, disk string) (path string, err error) {
	if err := os.MkdirAll(h.jobDirLink(""), 0o700); err != nil {
		return "", err
	}
	if path, err = h.Place(h.jobDirLink(name), disk); err != nil {
		return "", err
	}
	var stat unix.Stat_t
	// Once it is the account's, its mode is the job's to choose.
	if err := unix.Lstat(path, &stat); err != nil || stat.Uid == h.account.UID {
		return path, err
	}
	return path, errors.Join(os.Chmod(path, wire.TaskDirMode), os.Chown(path, int(h.account.UID), int(h.account.GID)))
}

// RecoverJobDirs names the directories that an earlier agent made since the host booted, and removes all others.
func (h *Host) RecoverJobDirs() (names []string, err error) {
	if err := emptyDir(h.dirs.jobDirs(), map[string]bool{h.boot: true}); err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.cfg.Log.Warn("cannot remove the jobs' directories from before the last boot", "error", err)
	}
	entries, err := os.ReadDir(h.jobDirLink(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// JobDirUsage samples the disk that a job's directory takes.
func (h *Host) JobDirUsage(name string) (resource.Bytes, error) {
	sum := diskSum{seen: map[uint64]bool{}}
	err := sum.addTree(h.JobDirPath(name))
	return sum.total, err
}

// RemoveJobDir may fail while an attempt still writes there.
func (h *Host) RemoveJobDir(name string) error { return h.Remove(h.jobDirLink(name)) }
