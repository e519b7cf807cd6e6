package pid1

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/isolation/internal/hostfs"
	"github.com/rung/rung/isolation/internal/wire"
)

// driverDir, in the sandbox's directory, is a tmpfs for the hooks' bundle and for what is added to the host's files.
const driverDir = "drivers"

// outfit gives one sandbox its devices, with their driver's files.
type outfit struct {
	*sandbox
	// unsealed holds the overlays that must be read-only before the command starts.
	unsealed []int
}

// showDevices comes before the rest of the view, so that hooks see none of the job's files and rules cover all.
func (sb *sandbox) showDevices(devices *wire.Devices) error {
	if devices == nil {
		return nil
	}
	o := &outfit{sandbox: sb}
	err := errors.Join(o.supply(devices), o.seal())
	if err == nil {
		return nil
	}
	err = fmt.Errorf("cannot set up the task's devices: %w", err)
	if sb.layer != nil {
		// The agent has checked the host's side, and an image may have anything where the driver's files belong.
		return &wire.Failure{Code: wire.NotExecutable, Why: err.Error()}
	}
	return err
}

func (o *outfit) supply(devices *wire.Devices) error {
	if err := os.Mkdir(driverDir, 0o700); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", driverDir, "tmpfs", 0, "mode=700,size=256m"); err != nil {
		return pathError("mount", driverDir, err)
	}
	if len(devices.Hooks) > 0 {
		// Hooks make links beside the driver's files, and write the linker's cache.
		dirs := []string{"/etc", "/usr"}
		for _, mount := range devices.Mounts {
			dirs = append(dirs, path.Dir(mount.Target))
		}
		for _, dir := range dirs {
			if err := o.unseal(dir); err != nil {
				return err
			}
		}
	}
	for _, node := range devices.Nodes {
		if err := o.makeNode(node); err != nil {
			return err
		}
	}
	for _, mount := range devices.Mounts {
		attributes := uint64(readOnly | noDevices)
		if mount.Writable {
			attributes = noDevices
		}
		if err := o.place(mount.Source, mount.Target, attributes); err != nil {
			return err
		}
	}
	return o.runHooks(devices.Hooks)
}

// makeNode opens the node to everyone, since only the task can reach it. Outside /dev no node would work, so one
// that belongs there is made apart, and mounted.
func (o *outfit) makeNode(node wire.DeviceNode) error {
	mode := uint32(unix.S_IFCHR | 0o666)
	if node.Block {
		mode = unix.S_IFBLK | 0o666
	}
	if node.ReadOnly {
		mode &^= 0o222
	}
	mknod := func(dir int, name string) error {
		defer unix.Umask(unix.Umask(0))
		_ = unix.Unlinkat(dir, name, 0) // It may be one that every sandbox has.
		return pathError("mknod", node.Path, unix.Mknodat(dir, name, mode, int(unix.Mkdev(node.Major, node.Minor))))
	}
	if target := path.Clean(node.Path); paths.Within(target, "/dev") {
		dir, err := o.mountPoint(path.Dir(target), true)
		if err != nil {
			return err
		}
		defer unix.Close(dir)
		return mknod(dir, path.Base(target))
	}
	dir, err := os.MkdirTemp(driverDir, "")
	if err == nil {
		err = mknod(unix.AT_FDCWD, dir+"/node")
	}
	if err != nil {
		return err
	}
	return o.place(dir+"/node", node.Path, readOnly)
}

// place shows a host path in the sandbox, also where the host has nothing at the target.
func (o *outfit) place(source, target string, attributes uint64) error {
	err := o.bind(source, target, attributes)
	if errors.Is(err, unix.EROFS) {
		if err = o.unseal(path.Dir(target)); err == nil {
			err = o.bind(source, target, attributes)
		}
	}
	return err
}

// unseal lets root write in a read-only directory, or in the nearest above it that exists. It covers that with an
// overlay, so the host's own files never change.
func (o *outfit) unseal(dir string) error {
	lower, err := o.find(dir, unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) {
		return o.unseal(path.Dir(dir))
	} else if err != nil {
		return pathError("open", dir, err)
	}
	defer unix.Close(lower)
	var system unix.Statfs_t
	if err := unix.Fstatfs(lower, &system); err != nil || system.Flags&unix.ST_RDONLY == 0 {
		return pathError("stat", dir, err)
	}
	if dir == "/" {
		return errors.New("the CDI file puts a file in a top-level directory that the host lacks; make that directory on the host")
	}
	// An overlay shows one file system, so the mounts beneath the directory, some of which hide things, are put back.
	beneath, err := mountsBeneath(lower)
	defer func() {
		for _, fd := range beneath {
			unix.Close(fd)
		}
	}()
	if err == nil {
		err = o.mountOverlay(lower)
	}
	if err != nil {
		return pathError("mount an overlay on", dir, err)
	}
	top, err := o.find(dir, unix.O_DIRECTORY)
	if err != nil {
		return pathError("open", dir, err)
	}
	o.unsealed = append(o.unsealed, top)
	for name, source := range beneath {
		point, err := resolve(unix.AT_FDCWD, name, unix.O_NOFOLLOW, 0)
		if err == nil {
			err = errors.Join(attach(source, point, 0), unix.Close(point))
		}
		if err != nil {
			return pathError("mount again", name, err)
		}
	}
	return nil
}

func (o *outfit) mountOverlay(lower int) error {
	layer := driverDir + "/layer" + strconv.Itoa(len(o.unsealed))
	upper, work := layer+"/upper", layer+"/work"
	var stat unix.Stat_t
	if err := errors.Join(unix.Fstat(lower, &stat), os.MkdirAll(upper, 0o700), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	if err := errors.Join(os.Chown(upper, int(stat.Uid), int(stat.Gid)), unix.Chmod(upper, stat.Mode&0o7777)); err != nil {
		return err
	}
	options := "lowerdir=" + wire.FDPath(lower) + ",upperdir=" + upper + ",workdir=" + work
	return unix.Mount("overlay", wire.FDPath(lower), "overlay", unix.MS_NOSUID|unix.MS_NODEV, options)
}

// mountsBeneath opens the outermost mounts beneath a directory, by their paths as init sees them.
func mountsBeneath(dir int) (map[string]int, error) {
	name, nameErr := os.Readlink(wire.FDPath(dir))
	table, tableErr := os.ReadFile("/proc/thread-self/mountinfo")
	if err := errors.Join(nameErr, tableErr); err != nil {
		return nil, err
	}
	found := map[string]int{}
	var points []string
	for _, mount := range hostfs.Parse(string(table)).Visible {
		if mount.Point != name && paths.Within(mount.Point, name) && !hostfs.WithinAny(mount.Point, points) {
			fd, err := resolve(unix.AT_FDCWD, mount.Point, unix.O_NOFOLLOW, 0)
			if err != nil {
				return found, pathError("open", mount.Point, err)
			}
			found[mount.Point], points = fd, append(points, mount.Point)
		}
	}
	return found, nil
}

// seal makes the overlays read-only. It acts on the file systems, since a later overlay may have copied a mount.
func (o *outfit) seal() (err error) {
	defer closeAll(o.unsealed)
	const flags = unix.MS_REMOUNT | unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV
	for _, fd := range o.unsealed {
		err = errors.Join(err, os.NewSyscallError("make an overlay read-only", unix.Mount("", wire.FDPath(fd), "", flags, "")))
	}
	return err
}
