// Package agent is the node daemon: its link to the RM, the life of an attempt, and recovery after a restart.
//
// Orders arrive in link.go. One loop (node.go) gives them to the roster, which decides, and carries out its decisions.
// Each attempt has a goroutine (attempt.go) that fetches what it needs, waits for its turn in the launcher, runs it
// through isolation and stores its output. Whatever may block happens there, and comes back to the loop as an event.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rung/rung/agent/filecache"
	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/health/janitor"
	"github.com/rung/rung/internal/bootid"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation"
	"github.com/rung/rung/isolation/device"
	"github.com/rung/rung/isolation/image"
)

// Options are what an agent is made from.
type Options struct {
	// Dir holds all of the agent's state. No second agent can open it.
	Dir    string
	Config Config
	// TLS is needed to reach an RM over TCP.
	TLS *tls.Config
	// LearnedRMs, if set, is given the addresses of the RMs that are alive when some are new to the agent.
	LearnedRMs func(addresses []string)
	// Hide lists further directories that tasks must not see.
	Hide []string
	// BinDir holds rung and rung-init. Empty means beside this executable.
	BinDir string
	// Log defaults to slog.Default.
	Log *slog.Logger
}

// Agent is one node. Its methods are safe for concurrent use.
type Agent struct {
	dirs                           dirs
	opened                         Config
	name, address, bootID, process string
	room, reserve                  resource.Room
	log                            *slog.Logger
	transferPatience               time.Duration
	settings                       atomic.Pointer[settings]

	// restrictions are what the RM last said of the node.
	restrictions atomic.Pointer[api.Restrictions]

	identity   *identity
	rms        *rms
	host       *isolation.Host
	files      *filecache.Cache
	images     *image.Store
	disks      workDisks
	lowOnSpace atomic.Bool
	digests    digests
	devices    deviceWatch
	// cannotGuard is why the node takes no gang.
	cannotGuard error
	// cores is empty unless tasks are pinned.
	cores      []device.Core
	jobDirs    jobDirs
	janitor    *janitor.Janitor
	copier     *copier
	monitor    *health.Monitor
	metrics    *metrics
	taskSocket net.Listener

	events       chan func(*node)
	welcomed     chan struct{}
	firstWelcome func()
	learnedRMs   func([]string)

	// ctx lasts from Open until the agent stops, and so do the workers.
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	// lifecycle keeps Run's start and Reload apart from the stop.
	lifecycle sync.Mutex
	closers   []func() error
}

// settings is the configuration that is in force.
type settings struct {
	Config
	allowed allowedMounts
}

func resolveSettings(config Config) (*settings, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	allowed, err := resolveMounts(config.Mounts)
	return &settings{config, allowed}, err
}

var errStopped = errors.New("the agent has stopped")

// eventBuffer lets attempts hand events to a busy loop without waiting for it.
const eventBuffer = 1024

// Open takes over the directory, adopts the tasks that an earlier agent left running, and starts the health checks.
// The caller must go on to Run or Destroy.
func Open(options Options) (*Agent, error) {
	a, err := describe(options)
	if err != nil {
		return nil, err
	}
	a.ctx, a.stop = context.WithCancel(context.Background())
	if err := a.open(options); err != nil {
		return nil, errors.Join(err, a.close())
	}
	return a, nil
}

// describe works out what the node is, and changes nothing.
func describe(options Options) (*Agent, error) {
	config := options.Config
	settings, err := resolveSettings(config)
	if err != nil {
		return nil, err
	}
	a := &Agent{
		opened: config, name: config.Name, process: rand.Text(), reserve: config.Reserve.room(),
		log:    cmp.Or(options.Log, slog.Default()).With("node", config.Name),
		events: make(chan func(*node), eventBuffer), welcomed: make(chan struct{}), transferPatience: time.Minute,
	}
	a.learnedRMs = options.LearnedRMs
	if a.learnedRMs == nil {
		a.learnedRMs = func([]string) {}
	}
	a.settings.Store(settings)
	a.firstWelcome = sync.OnceFunc(func() { close(a.welcomed) })
	size, err := hostSize()
	if err != nil {
		return nil, err
	}
	if a.room, err = config.roomOn(size); err != nil {
		return nil, err
	}
	if a.cores, err = a.coresToPin(); err != nil {
		return nil, err
	}
	if a.bootID, err = bootid.Read(); err != nil {
		return nil, err
	}
	if a.dirs, err = layOut(options.Dir, config); err != nil {
		return nil, err
	}
	a.identity, err = loadIdentity(a.dirs.identity)
	return a, err
}

func (a *Agent) open(options Options) (err error) {
	config := options.Config
	if a.rms, err = dialRMs(config.RM, options.TLS, a.name); err != nil {
		return err
	}
	a.closers = append(a.closers, a.rms.close)
	a.address = config.Address
	if a.address == "" {
		a.address = ownAddress(a.rms.all)
	}
	recovery, err := a.openHost(options)
	if err != nil {
		return err
	}
	if err := a.openShared(options.BinDir); err != nil {
		return err
	}
	if err := a.openCaches(); err != nil {
		return err
	}
	if err := a.openDisks(); err != nil {
		return err
	}
	if err := a.recoverJobDirs(); err != nil {
		return err
	}
	a.metrics, a.copier = newMetrics(a), newCopier(a)
	a.tryGuard()
	n := newNode(a, max(2, runtime.NumCPU()))
	n.configure()
	n.findDevices()
	if err := n.adopt(recovery); err != nil {
		return err
	}
	a.workers.Go(n.loop)
	a.tendDisks()
	return a.startMonitor()
}

func (a *Agent) openHost(options Options) (recovery isolation.Recovery, err error) {
	if err := a.dirs.create(); err != nil {
		return recovery, err
	}
	config := isolation.Config{
		Dir: a.dirs.tasks, LogDir: a.dirs.logs, SharedDir: a.dirs.shared, Hide: append([]string{a.dirs.top}, options.Hide...),
		Account: options.Config.Account, Room: a.room, Reserve: a.reserve, Cores: coreIDs(a.cores),
		CgroupParent: options.Config.CgroupParent, Log: a.log,
		InputDir: a.dirs.inputs, Hurried: a.disks.anySlow,
		NoteDamage: func() error { return a.identity.establish(true) },
	}
	if options.BinDir != "" {
		config.InitPath = filepath.Join(options.BinDir, "rung-init")
	}
	if a.host, recovery, err = isolation.Open(config); err != nil {
		return recovery, err
	}
	a.closers = append(a.closers, a.host.Close)
	if err := a.identity.establish(false); err != nil {
		return recovery, fmt.Errorf("saving the node's identity: %w", err)
	}
	if account := a.host.Account(); account.Fallback {
		a.log.Info("there is no account rung-task, so tasks run as "+account.Name, "uid", account.UID)
	}
	return recovery, nil
}

func (a *Agent) openCaches() (err error) {
	// Files are not synced, so none is trusted after a reboot.
	if a.files, err = filecache.Open(a.dirs.files, a.bootID, a.opened.FileCacheSize); err != nil {
		return err
	}
	account := a.host.Account()
	if a.images, err = image.Open(a.dirs.images, image.Owner{UID: int(account.UID), GID: int(account.GID)}, a.opened.Images); err != nil {
		return err
	}
	a.closers = append(a.closers, func() error { a.images.Close(); return nil })
	return nil
}

// openShared fills the directory that tasks see as /run/rung.
func (a *Agent) openShared(binDir string) (err error) {
	if binDir == "" {
		self, _ := os.Executable() // Without it, shareCLI says that it finds no program.
		binDir = filepath.Dir(self)
	}
	if err := shareCLI(filepath.Join(binDir, "rung"), a.dirs.shared); err != nil {
		a.log.Warn("gangs and application masters will not find the rung program; install it beside rungd", "error", err)
	}
	if a.taskSocket, err = listenForTasks(a.dirs.shared); err != nil {
		return fmt.Errorf("making the tasks' socket in %s: %w", a.dirs.shared, err)
	}
	a.closers = append(a.closers, func() error {
		_ = a.taskSocket.Close() // Its server has closed it, if the agent ever ran.
		return nil
	})
	return nil
}

// Run serves the RM until ctx ends or Destroy is called. It then closes the agent, and leaves tasks running.
func (a *Agent) Run(ctx context.Context) error {
	a.lifecycle.Lock()
	if a.ctx.Err() == nil {
		a.workers.Go(func() { a.keepLinked(a.ctx) })
		a.workers.Go(func() { a.serveTasks(a.ctx) })
		a.workers.Go(func() { a.copier.run(a.ctx) })
	}
	a.lifecycle.Unlock()
	select {
	case <-ctx.Done():
	case <-a.ctx.Done():
	}
	return a.close()
}

func (a *Agent) close() error {
	a.lifecycle.Lock()
	defer a.lifecycle.Unlock()
	a.stop()
	if a.monitor != nil {
		a.monitor.Close()
	}
	a.workers.Wait()
	var errs []error
	for _, closer := range slices.Backward(a.closers) {
		errs = append(errs, closer())
	}
	a.monitor, a.closers = nil, nil
	return errors.Join(errs...)
}

// Welcomed is closed once an RM has first accepted the node.
func (a *Agent) Welcomed() <-chan struct{} { return a.welcomed }

// Alive returns nil once the agent's loop has taken a turn.
func (a *Agent) Alive(ctx context.Context) error { return a.ask(ctx, func(*node) {}) }

// Reload puts a new configuration in force for tasks that start from now on. After an error the old one stays.
func (a *Agent) Reload(config Config) error {
	a.lifecycle.Lock()
	defer a.lifecycle.Unlock()
	settings, err := resolveSettings(config)
	if err := cmp.Or(err, context.Cause(a.ctx)); err != nil {
		return err
	}
	if err := a.monitor.Reconfigure(config.Health); err != nil {
		return err
	}
	a.settings.Store(settings)
	a.monitor.SetMounts(settings.allowed.checks())
	a.janitor.SetLimits(config.Logs)
	a.files.SetLimit(config.FileCacheSize)
	a.images.Configure(config.Images)
	a.post((*node).configure)
	a.monitor.CheckNow(devicesCheck)
	if names := a.opened.needRestart(config); len(names) > 0 {
		a.log.Warn("some settings take effect only when the agent is restarted, which disturbs no task", "settings", names)
	}
	return nil
}

// Destroy stops the agent, ends its tasks and removes all that it made, but for the node's identity and logs.
func (a *Agent) Destroy() error {
	return errors.Join(a.close(), StopTasks(a.dirs.top))
}
