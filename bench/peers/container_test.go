package peers

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/containerd/cgroups/v3"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

const containerSettings = "`run --no-new-keyring --no-pivot` of one bundle; PID, mount and IPC namespaces; 1 CPU, 1GiB without swap, 4096 pids; " +
	"uid 65534, no capabilities; a read-only root with /usr, /proc, /dev and /dev/shm; no seccomp filter, logs or stored result"

// bundle is what a Rung task gets, less the parts that would only slow a runtime down.
func bundle(b *testing.B, group string) specs.Spec {
	root := b.TempDir()
	measure.Check(b, os.Chmod(root, 0o755))
	spec := specs.Spec{
		Version: "1.0.2",
		Root:    &specs.Root{Path: root, Readonly: true},
		Process: &specs.Process{
			Args: []string{measure.True}, Cwd: "/", Env: []string{"PATH=/bin", "HOME=/"}, User: specs.User{UID: 65534, GID: 65534},
			NoNewPrivileges: true, Capabilities: &specs.LinuxCapabilities{},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=755"}},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm"},
		},
		Linux: &specs.Linux{
			CgroupsPath: group,
			Namespaces:  []specs.LinuxNamespace{{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.IPCNamespace}},
			Resources: &specs.LinuxResources{
				CPU:    &specs.LinuxCPU{Shares: new(uint64(1000)), Quota: new(int64(100_000))},
				Memory: &specs.LinuxMemory{Limit: new(int64(1 << 30)), Swap: new(int64(1 << 30))},
				Pids:   &specs.LinuxPids{Limit: new(int64(4096))},
			},
		},
	}
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if target, err := os.Readlink(dir); err == nil {
			measure.Check(b, os.Symlink(target, root+dir))
		} else if !errors.Is(err, fs.ErrNotExist) {
			spec.Mounts = append(spec.Mounts, specs.Mount{Destination: dir, Type: "bind", Source: dir, Options: []string{"bind", "ro"}})
		}
	}
	return spec
}

const cgroupTop = "/sys/fs/cgroup"

// ownCgroups returns the path beneath which a runtime may make its groups. One path has to serve every v1
// controller, so this mount namespace is left with only this process's own groups, each as its hierarchy's top.
// It also loses the unified hierarchy of a hybrid host, which crun refuses, and the controllers that Rung does
// not use, but for devices, which runc insists on.
func ownCgroups(b *testing.B) string {
	testenv.NeedNamespaces(b)
	own, unified, err := cgroups.ParseCgroupFileUnified("/proc/self/cgroup")
	if measure.Check(b, err); cgroups.Mode() == cgroups.Unified {
		return unified
	}
	trees, links := map[string]int{}, map[string]string{}
	for _, controller := range []string{"cpu", "cpuacct", "memory", "pids", "devices"} {
		top, err := filepath.EvalSymlinks(filepath.Join(cgroupTop, controller))
		if measure.Check(b, err); filepath.Base(top) != controller {
			links[controller] = top
		}
		if _, have := trees[top]; !have {
			trees[top], err = unix.OpenTree(unix.AT_FDCWD, top+own[controller], unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
			measure.Check(b, err)
		}
	}
	measure.Check(b, unix.Unmount(cgroupTop, unix.MNT_DETACH))
	measure.Check(b, unix.Mount("tmpfs", cgroupTop, "tmpfs", 0, "mode=755,size=1m"))
	for top, tree := range trees {
		measure.Check(b, os.Mkdir(top, 0o755))
		measure.Check(b, unix.MoveMount(tree, "", unix.AT_FDCWD, top, unix.MOVE_MOUNT_F_EMPTY_PATH))
		unix.Close(tree)
	}
	for controller, top := range links {
		measure.Check(b, os.Symlink(top, filepath.Join(cgroupTop, controller)))
	}
	return "/"
}

// container is an OCI runtime whose state is in memory. Each caller takes a bundle, with a cgroup of its own.
func container(b *testing.B, name, parent string) *contender {
	program, state := testenv.Need(b, name), testenv.SmallDisk(b, 64*resource.MiB)
	version, err := exec.Command(program, "--version").Output()
	measure.Check(b, err)
	bundles := make(chan string, mostPerCore*runtime.NumCPU())
	for range cap(bundles) {
		dir := filepath.Join(state, "rung-peer-"+rand.Text())
		config, err := json.Marshal(bundle(b, path.Join(parent, filepath.Base(dir))))
		measure.Check(b, errors.Join(err, os.Mkdir(dir, 0o755), os.WriteFile(dir+"/config.json", config, 0o600)))
		bundles <- dir
	}
	firstLine, _, _ := strings.Cut(string(version), "\n")
	return spawning(b, firstLine, containerSettings, func(int) error {
		dir := <-bundles
		defer func() { bundles <- dir }()
		return measure.Spawn(program, "--root", state+"/state", "run", "--no-new-keyring", "--no-pivot", "--bundle", dir, filepath.Base(dir))
	})
}
