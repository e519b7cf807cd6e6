package pid1

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/cgroup"
	"github.com/rung/rung/isolation/internal/wire"
)

// ground is what all of an init's sandboxes stand on. Init itself keeps the host's view, with the sandbox's directory
// as its current one.
type ground struct {
	wire.Setup
	// hostMounts is the agent's mount namespace.
	hostMounts int
	// home is where a thread that has forked returns to on cgroup v1.
	home         cgroup.Door
	removeAnchor func() error
}

func newGround(setup wire.Setup) (g ground, err error) {
	g = ground{Setup: setup, hostMounts: wire.HostMountsFD}
	// No mount of the sandbox's may reach the host, but init still needs those that the host makes later.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return g, os.NewSyscallError("mount", err)
	}
	if err = g.bridgeOldAgent(); err == nil && !g.Home.Unified {
		g.home, err = g.Home.OpenDoor()
	}
	g.removeAnchor = anchorRemover(g.hostMounts)
	return g, err
}

// sandbox is what one job's attempts use in turn: the file system that they see, and the means to start them in it.
type sandbox struct {
	ground
	tree
	launcher launcher
	// ownIPC says that the launcher's thread has an IPC namespace apart from the rest of init.
	ownIPC bool
	// underProc is the empty directory that /proc is mounted on. procDevice tells /proc from anything over it.
	underProc  int
	procDevice uint64
	// layer is nil unless the root is an image.
	layer *layer

	view wire.View
	// groups are the supplementary groups of the account and of the view's mounts.
	groups []uint32
	// mirror is nil until it is needed, and relaying is set once it stands in for an automount.
	mirror   *mirror
	relaying atomic.Bool
	// single means that the sandbox must not be used again. A mount point lies among the task's files, as under /tmp,
	// where a scrub would delete it, or a file system is closed only because its server was dead.
	single bool
}

// command is a process to start as the account.
type command struct {
	argv, env []string
	dir       string
	stdio     [3]int
	terminal  bool
	group     cgroup.Group
	groups    []uint32
	// fewPids says that the command may reach its limit of pids as soon as it runs.
	fewPids bool
	// hostname is empty for the host's own.
	hostname string
}

// newSandbox builds one whose root is an image, or else the host's. If tasks have run in init's IPC namespace, the
// sandbox needs its own.
func newSandbox(g ground, image *wire.Image, ownIPC bool) (*sandbox, error) {
	sb := &sandbox{ground: g, ownIPC: ownIPC}
	if person := g.Account.Person; person != nil {
		for _, group := range person.Groups {
			sb.groups = append(sb.groups, group.GID)
		}
	}
	sb.launcher = launcher{sb, lockedThread()}
	return sb, onThread(sb.launcher.work, func() (err error) {
		if ownIPC {
			if err := unix.Unshare(unix.CLONE_NEWIPC); err != nil {
				return os.NewSyscallError("unshare", err)
			}
		}
		if err := os.Mkdir(wire.Anchor, 0o700); err != nil {
			return err
		}
		if image != nil {
			err = sb.buildImageRoot(*image)
		} else {
			err = sb.buildHostRoot()
		}
		if err != nil {
			return fmt.Errorf("build the sandbox's file system: %w", err)
		}
		return sb.launcher.confineThread()
	})
}

func (sb *sandbox) start(cmd command) (int, error) {
	cmd.env, cmd.groups = lastOfEach(cmd.env), sb.groups
	if len(sb.view.Rules) > 0 {
		if err := sb.withMirror((*mirror).judgeAgain); err != nil {
			return 0, err
		}
	}
	if sb.relaying.Load() {
		if err := sb.wakeFor(cmd); err != nil {
			return 0, err
		}
		defer keepRelaying()()
	}
	if cmd.hostname != "" {
		return sb.startRenamed(cmd)
	}
	return sb.launcher.start(cmd)
}

// lastOfEach drops variables that are set again later, since programs disagree on which would count,
// and entries that are no variable.
func lastOfEach(env []string) []string {
	seen := make(map[string]bool, len(env))
	kept := make([]string, 0, len(env))
	for _, variable := range slices.Backward(env) {
		if name, _, ok := strings.Cut(variable, "="); ok && name != "" && !seen[name] {
			seen[name], kept = true, append(kept, variable)
		}
	}
	slices.Reverse(kept)
	return kept
}

// show adds a job's files and mounts to the sandbox.
func (sb *sandbox) show(view wire.View) error {
	sb.view = view
	for _, mount := range view.Mounts {
		if mount.Group != 0 {
			sb.groups = append(sb.groups, mount.Group)
		}
	}
	if err := sb.showDevices(view.Devices); err != nil {
		return err
	}
	if err := sb.showView(); err != nil || sb.layer == nil {
		return err
	}
	return sb.layer.remember()
}

func (sb *sandbox) showView() error {
	view := sb.view
	for _, file := range view.Files {
		if err := sb.showFile(file); err != nil {
			// The names in a job can clash or be too long. A missing source is the node's doing.
			return blameJobFor(fmt.Errorf("cannot place the file %s: %w", file.Name, err), unix.ENOTDIR, unix.EROFS, unix.ENAMETOOLONG, unix.EINVAL)
		}
	}
	if view.In != "" {
		if err := sb.bind(view.In, wire.InDir, readOnly|noDevices); err != nil {
			return fmt.Errorf("show the inputs: %w", err)
		}
	}
	if view.JobDir != "" {
		if err := sb.bind(view.JobDir, wire.JobDir, noDevices); err != nil {
			return fmt.Errorf("show the job's directory: %w", err)
		}
	}
	if len(view.Mounts)+len(view.Rules) == 0 {
		return nil
	}
	if err := sb.withMirror((*mirror).showHostPaths); err != nil {
		return err
	}
	if len(view.Rules) > 0 {
		go sb.mirror.keepClosed()
	}
	if len(view.Mounts) > 0 {
		go sb.mirror.followHost()
		var left wire.Result
		sb.inspect(&left)
		sb.single = sb.single || left.Litter || left.Output
	}
	return nil
}
