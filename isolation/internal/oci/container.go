package oci

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/cgroup"
	"github.com/rung/rung/isolation/internal/wire"
)

// ownDirs are directories in every sandbox, whatever the image has by their names.
var ownDirs = []string{"/dev", "/proc", "/sys", "/run", wire.TaskDir, wire.SharedDir, wire.TempDir}

// mounts has one for each place where init will mount something. What is mounted there does not matter yet.
func mounts(order Order) []*configs.Mount {
	all := []*configs.Mount{
		{Device: "proc", Source: "proc", Destination: "/proc"},
		// To bind /dev is what keeps libcontainer from filling it.
		{Device: "bind", Source: filepath.Join(order.Stage, stagedDev), Destination: "/dev", Flags: unix.MS_BIND},
	}
	// A place behind one of the image's links is left to init, which blames the job if that leads nowhere.
	missing := func(name string) bool {
		parent, err := os.Lstat(order.Root + filepath.Dir(name))
		if err == nil && parent.IsDir() {
			_, err = os.Lstat(order.Root + name)
		}
		return errors.Is(err, fs.ErrNotExist)
	}
	dirs := []string{"/sys", wire.TaskDir, wire.SharedDir, wire.TempDir}
	if missing(wire.VarTempDir) {
		dirs = append(dirs, wire.VarTempDir)
	}
	for _, dir := range dirs {
		all = append(all, &configs.Mount{Device: "tmpfs", Source: "tmpfs", Destination: dir})
	}
	for _, file := range slices.Concat(wire.ImageHostFiles, []string{"/etc/passwd", "/etc/group"}) {
		if missing(file) {
			all = append(all, &configs.Mount{Device: "bind", Source: os.DevNull, Destination: file, Flags: unix.MS_BIND})
		}
	}
	return all
}

// createContainer stops where a runtime's `create` does: all is in place, and nothing of the image's has run.
func createContainer(order Order) error {
	// Libcontainer asks for the devices controller unless it is told to skip it, and then refuses to start.
	resources := &cgroups.Resources{SkipDevices: true}
	container, err := libcontainer.Create(filepath.Join(order.Stage, stagedState), "base", &configs.Config{
		Rootfs:          filepath.Join(order.Stage, stagedRoot),
		Namespaces:      configs.Namespaces{{Type: configs.NEWNS}},
		Mounts:          mounts(order),
		Capabilities:    &configs.Capabilities{},
		NoNewPrivileges: true,
		NoNewKeyring:    true,
		Cgroups:         &cgroups.Cgroup{Path: "/container", Resources: resources},
	})
	if err != nil {
		return err
	}
	resources.SkipDevices = false
	// The program has only to exist, and this one does in any image.
	return container.Start(&libcontainer.Process{Init: true, Args: []string{"/proc/self/exe"}, Env: []string{"HOME=/"}, Cwd: "/"})
}

// narrowView changes the helper's own mount namespace. It gives it its own /proc, and the scratch group
// as the only cgroup, since libcontainer writes to every controller and ancestor that it sees.
func narrowView(scratch cgroup.Group) error {
	const top = "/sys/fs/cgroup"
	tree, err := unix.OpenTree(unix.AT_FDCWD, scratch.Pids, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	// A copy of a shared mount would pass these changes on to the host.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	if err := errors.Join(unix.Mount("proc", "/proc", "proc", 0, ""), unix.Unmount(top, unix.MNT_DETACH)); err != nil {
		return err
	}
	target := top
	if !scratch.Unified {
		target += "/pids"
		if err := unix.Mount("tmpfs", top, "tmpfs", 0, ""); err != nil {
			return err
		}
		if err := os.Mkdir(target, 0o755); err != nil {
			return err
		}
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
