package oci

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/cgroup"
	"github.com/rung/rung/isolation/internal/wire"
)

func start(launch wire.Launch) (int, error) {
	if launch.Version != wire.Version {
		return 0, fmt.Errorf("rungd has been upgraded to version %d since this sandbox was made with %d", wire.Version, launch.Version)
	}
	argv, err := resolveCommand(launch)
	if err != nil {
		return 0, err
	}
	var members []*os.File
	for _, dir := range launch.Cgroup.Dirs() {
		file, err := os.OpenFile(dir+"/cgroup.procs", os.O_WRONLY, 0)
		if err != nil {
			return 0, err
		}
		defer file.Close()
		members = append(members, file)
	}
	if err := narrowView(launch.Scratch); err != nil {
		return 0, fmt.Errorf("prepare for libcontainer: %w", err)
	}
	process := newProcess(launch, argv)
	container, err := create(launch)
	if err == nil {
		err = container.Start(process)
	}
	if err != nil {
		if _, why, isCommand := strings.Cut(err.Error(), "exec: "); isCommand {
			return 0, &wire.Failure{Code: wire.NotExecutable, Why: "cannot run " + why}
		}
		return 0, err
	}
	// The container now waits before its exec. Moved only here, the task is not charged for libcontainer's work.
	pid, err := process.Pid()
	for _, file := range members {
		if err == nil {
			_, err = file.WriteString(strconv.Itoa(pid))
		}
	}
	if err == nil {
		err = container.Exec()
	}
	if err != nil {
		return 0, errors.Join(err, process.Signal(unix.SIGKILL))
	}
	return pid, nil
}

func newProcess(launch wire.Launch, argv []string) *libcontainer.Process {
	process := &libcontainer.Process{
		Init: true, Args: argv, Env: launch.Env, Cwd: launch.Dir,
		UID: int(launch.Account.UID), GID: int(launch.Account.GID),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	for _, group := range launch.Groups {
		process.AdditionalGroups = append(process.AdditionalGroups, int(group))
	}
	return process
}

func create(launch wire.Launch) (*libcontainer.Container, error) {
	// Libcontainer asks for the devices controller unless it is told to skip it, and then refuses to start.
	// Tasks need none: they cannot make devices, and their mounts allow only those that init made.
	resources := &cgroups.Resources{SkipDevices: true}
	defer func() { resources.SkipDevices = false }()
	return libcontainer.Create(launch.State, "task", &configs.Config{
		Rootfs:     launch.Root,
		Namespaces: configs.Namespaces{{Type: configs.NEWNS}},
		// To name /dev is what keeps libcontainer from filling it.
		Mounts:          []*configs.Mount{{Device: "bind", Source: launch.Root + "/dev", Destination: "/dev", Flags: unix.MS_BIND | unix.MS_REC}},
		Capabilities:    &configs.Capabilities{},
		NoNewPrivileges: true,
		NoNewKeyring:    true,
		Cgroups:         &cgroups.Cgroup{Path: "/container", Resources: resources},
	})
}

// narrowView changes the helper's own mount namespace. It gives it the sandbox's /proc, and the scratch group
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
