package isolation

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/bootid"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation/gangnet"
	"github.com/rung/rung/isolation/internal/filter"
	"github.com/rung/rung/isolation/internal/wire"
	"github.com/rung/rung/isolation/quota"
)

// Config describes a Host.
type Config struct {
	// Dir holds records and sandboxes. It is made with mode 0700, and locked against a second Host.
	Dir string
	// LogDir gets one entry for each attempt that writes anything, named by its key. It is made with mode 0700.
	LogDir string
	// InputDir is where the caller may Place directories of its own.
	InputDir string
	// SharedDir, if set, is shown read-only at /run/rung in every sandbox.
	SharedDir string
	// Hide lists further directories that tasks must not see.
	Hide []string
	// Account is a name or a numeric uid. Empty means rung-task, or nobody where that does not exist.
	Account string
	// Room is for work, and Reserve for cleanups beside it. A cgroup enforces each.
	Room, Reserve resource.Room
	// Cores, if set, are those to which attempts are pinned.
	Cores []int
	// InitPath is rung-init. Empty means beside this executable, or else on PATH.
	InitPath string
	// CgroupParent is a delegated group, such as /system.slice/rung-tasks.service. Empty means this process's own.
	CgroupParent string
	// StuckAfter is how long a process must survive KILL to be called stuck. Zero means a minute.
	StuckAfter time.Duration
	// NoteDamage, if set, must succeed before a damaged record is set aside, after which no restart would find it.
	NoteDamage func() error
	// Hurried, if set, reports whether the caller is waiting for a disk. Tasks that crowd that are then slowed.
	Hurried func() bool
	// Log defaults to slog.Default.
	Log *slog.Logger
}

// patience bounds a wait for an init that should answer or end at once.
const patience = 30 * time.Second

// ErrClosed is returned by a Host that is closed, and by its attempts.
var ErrClosed = errors.New("the agent is stopping")

// Host runs one node's attempts. It is safe for concurrent use.
type Host struct {
	cfg     Config
	dirs    stateDir
	boot    string
	account Account
	node    node
	setup   wire.Setup
	unlock  func()

	// open is held shared by whatever may start a sandbox or a goroutine, so that Close sees them all.
	open   sync.RWMutex
	closed chan struct{}
	tasks  sync.WaitGroup
	pool   pool
	fences fences
	guard  *gangnet.Guard
	// drafts are for records, and shells for the top directories of sandboxes.
	drafts, shells drafts
	mounts         hostMounts
	placed         placed
	refusals       *quota.Refusals
	bases          singleflight.Group

	// inherited holds the attempts from before a restart that still run.
	inheritedMu sync.Mutex
	inherited   []*Attempt
}

// Open prepares the host and recovers what an earlier agent left in cfg.Dir.
func Open(cfg Config) (*Host, Recovery, error) {
	if os.Geteuid() != 0 {
		return nil, Recovery{}, errors.New("running tasks needs root, to make their cgroups and namespaces; try again with sudo")
	}
	if errors.Is(unix.MountSetattr(-1, "", 0, &unix.MountAttr{}), unix.ENOSYS) {
		return nil, Recovery{}, errors.New("this kernel cannot make a whole tree of mounts read-only; Rung needs Linux 5.12 or later")
	}
	cfg.Log, cfg.StuckAfter = cmp.Or(cfg.Log, slog.Default()), cmp.Or(cfg.StuckAfter, time.Minute)
	h := &Host{cfg: cfg, closed: make(chan struct{})}
	err := h.prepare()
	if err == nil {
		h.unlock, err = h.dirs.lock()
	}
	if err != nil {
		return nil, Recovery{}, err
	}
	h.warn("remove the drafts of an earlier agent", emptyDir(h.dirs.drafts(), nil))
	h.refusals = quota.Listen()
	earlier := h.dirs.loadFences()
	recovery, err := h.recover()
	earlier.tidy()
	if err == nil && len(recovery.Attempts) > 0 {
		h.fences.mu.Lock()
		h.fences.legacy = earlier
		h.fences.mu.Unlock()
	}
	if err == nil {
		err = h.pool.start()
	}
	if err != nil {
		return nil, Recovery{}, errors.Join(err, h.Close())
	}
	h.refill("")
	if h.SharesBandwidth() {
		h.tasks.Go(h.shareBandwidth)
	}
	return h, recovery, nil
}

func (h *Host) prepare() (err error) {
	cfg := &h.cfg
	if h.boot, err = bootid.Read(); err != nil {
		return err
	}
	if h.account, err = findAccount(cfg.Account); err != nil {
		return err
	}
	h.setup.Account = wire.Account{Name: h.account.Name, UID: h.account.UID, GID: h.account.GID}
	if h.setup.Filter, err = filter.Compile(); err != nil {
		return err
	}
	if cfg.InitPath, err = findInitProgram(cfg.InitPath); err != nil {
		return err
	}
	if cfg.Dir, err = privateDir(cfg.Dir); err != nil {
		return err
	}
	if cfg.LogDir, err = privateDir(cfg.LogDir); err != nil {
		return err
	}
	h.dirs = stateDir(cfg.Dir)
	if cfg.SharedDir != "" {
		if h.setup.Shared, err = realPath(cfg.SharedDir); err != nil {
			return err
		}
	}
	for _, dir := range slices.Concat(cfg.Hide, []string{cfg.Dir, cfg.LogDir}) {
		if dir, err = realPath(dir); err != nil {
			return err
		} else if dir != "/" {
			h.setup.Hide = append(h.setup.Hide, dir)
		}
	}
	// A parent comes first, and then its children need no hiding.
	slices.Sort(h.setup.Hide)
	h.drafts.prefix, h.shells.prefix = h.dirs.drafts()+"/", h.dirs.drafts()+"/shell-"
	for _, dir := range []string{h.dirs.records(), h.dirs.drafts(), h.dirs.sandboxes(), h.dirs.root()} {
		err = errors.Join(err, os.MkdirAll(dir, 0o700))
	}
	return err
}

func findInitProgram(given string) (string, error) {
	const name = "rung-init"
	candidates := []string{given}
	if given == "" {
		self, _ := os.Executable() // Without it, PATH is left.
		candidates = []string{filepath.Join(filepath.Dir(self), name), name}
	}
	for _, candidate := range candidates {
		if found, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(found)
		}
	}
	return "", fmt.Errorf("cannot find %s at %s or on PATH; install it beside rungd", name, candidates[0])
}

var nodeName = regexp.MustCompile(`^rung-[0-9a-f]{16}$`)

// makeNode keeps the cgroup of an earlier agent while attempts run in it, and otherwise starts afresh.
func (h *Host) makeNode(keep bool) error {
	if !keep {
		parent, err := findParent(h.cfg.CgroupParent)
		if err != nil {
			return err
		}
		name, err := h.dirs.name()
		if err != nil {
			return err
		}
		h.node = node{parent.Child(name)}
		if err := h.dirs.saveNode(h.node, h.boot); err != nil {
			return err
		}
	}
	h.setup.Home = h.node.inits()
	return h.node.make()
}

// limitRoom enforces the configured room. An agent that restarts with less than is running keeps the larger
// limit for as long as it is needed, for to lower it would kill tasks.
func (h *Host) limitRoom() error {
	h.inheritedMu.Lock()
	defer h.inheritedMu.Unlock()
	h.inherited = slices.DeleteFunc(h.inherited, (*Attempt).ended)
	var err error
	for reserve, room := range map[bool]resource.Room{false: h.cfg.Room, true: h.cfg.Reserve} {
		var held resource.Room
		for _, a := range h.inherited {
			if limits := a.record.Limits; a.record.Reserve == reserve {
				held = held.Add(resource.Room{CPU: resource.Millicores(limits.Millicores), Memory: resource.Bytes(limits.Memory)})
			}
		}
		room = room.Max(held)
		// Work may fill every core. The reserve weighs as much as all of it, so a cleanup gets its CPU on whichever core it runs.
		err = errors.Join(err, h.node.limit(reserve, room, max(room.CPU, h.cfg.Room.CPU)))
	}
	return err
}

// Account returns who tasks run as.
func (h *Host) Account() Account { return h.account }

// Probe runs a trivial command in a new sandbox.
func (h *Host) Probe(ctx context.Context) error {
	a, err := h.Start(Spec{
		Key: probePrefix + rand.Text(), Argv: []string{"/bin/sh", "-c", ":"}, TimeLimit: patience,
		Room: resource.Room{CPU: resource.Core / 4, Memory: 16 * resource.MiB}, Reserve: true,
	})
	if err != nil {
		return err
	}
	select {
	case <-a.Done():
	case <-ctx.Done():
		a.Kill("the probe took too long")
		return errors.Join(fmt.Errorf("a trivial command has not ended: %w", ctx.Err()), a.Forget())
	}
	if outcome := a.Outcome(); !outcome.Succeeded() {
		err = errors.New(outcome.Reason)
	}
	return errors.Join(err, a.Forget())
}

// probePrefix marks the keys of probes, which recovery does not return.
const probePrefix = "+probe-"

// whileOpen calls do unless the host is closed, and holds off Close meanwhile. It must not be nested.
func (h *Host) whileOpen(do func()) bool {
	h.open.RLock()
	defer h.open.RUnlock()
	if h.isClosed() {
		return false
	}
	do()
	return true
}

func (h *Host) isClosed() bool { return isDone(h.closed) }

func isDone(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Close removes the warm sandboxes, and leaves attempts running for the next Host to find. Their Done never closes.
func (h *Host) Close() error {
	h.open.Lock()
	already := h.isClosed()
	if !already {
		close(h.closed)
	}
	h.open.Unlock()
	if already {
		return nil
	}
	for _, sb := range h.pool.close() {
		sb.leave()
	}
	h.tasks.Wait()
	h.refusals.Close()
	defer h.unlock()
	return emptyDir(h.dirs.drafts(), nil)
}

// Destroy closes the host and wipes it.
func (h *Host) Destroy() error { return errors.Join(h.Close(), Wipe(h.cfg.Dir)) }

func (h *Host) warn(what string, err error) {
	if err != nil {
		h.cfg.Log.Warn("cannot "+what, "err", err)
	}
}
