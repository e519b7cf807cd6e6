package agent

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rung/rung/agent/diskchoice"
	"github.com/rung/rung/agent/diskspace"
	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation"
)

const (
	// The names of the disks' checks.
	homeCheck, workDirCheck = "work", "work_dir"
	// sweepEvery is how often garbage is looked for on a work disk, and how soon after it is back.
	sweepEvery = 5 * time.Second
)

// workDisk is a disk that tasks write to.
type workDisk struct {
	// dir is one of the work_dirs, and own the agent's directory inside it. The agent's home disk has no own.
	dir, own string
	space    diskspace.Disk
	device   atomic.Uint64
	// blamed says that a task has failed through its fault.
	blamed atomic.Bool
}

// workDisks are the node's disks. The lists do not change.
type workDisks struct {
	// home has the agent's directory. offered are those for new tasks: the work_dirs, or else home.
	// all also has any that are no longer listed, but still hold tasks or jobs' directories.
	home         *workDisk
	offered, all []*workDisk
	list         *diskList
	// monitor is nil until the checks have started.
	monitor atomic.Pointer[health.Monitor]

	mu sync.Mutex
	// tasks counts the attempts on each of offered.
	tasks []int
}

// openDisks touches none of the work disks, since any may hang.
func (a *Agent) openDisks() (err error) {
	disks := &a.disks
	disks.home = &workDisk{dir: a.dirs.top, space: diskspace.Disk{Evict: a.freeCaches}}
	disks.all = []*workDisk{disks.home}
	var owned []string
	add := func(own string) *workDisk {
		if !slices.Contains(owned, own) {
			noCaches := func(context.Context, resource.Bytes) {}
			owned = append(owned, own)
			disks.all = append(disks.all, &workDisk{dir: filepath.Dir(own), own: own, space: diskspace.Disk{Evict: noCaches}})
		}
		return disks.at(own)
	}
	for _, dir := range a.opened.WorkDirs {
		disks.offered = append(disks.offered, add(a.ownDirIn(dir)))
	}
	for _, own := range a.host.WorkDisks() {
		add(own)
	}
	if len(disks.offered) == 0 {
		disks.offered = []*workDisk{disks.home}
	}
	disks.tasks = make([]int, len(disks.offered))
	if disks.list, err = loadDiskList(a.dirs.diskList); err != nil {
		return err
	}
	return disks.list.keep(owned)
}

// at finds a disk by the name that isolation has for it.
func (ds *workDisks) at(own string) *workDisk {
	return ds.all[max(0, slices.IndexFunc(ds.all, func(d *workDisk) bool { return d.own == own }))]
}

// diskChecks lists home, and the work_dirs in their order.
func (a *Agent) diskChecks() []health.Disk {
	checks := []health.Disk{{Name: homeCheck, Dir: a.dirs.top, Free: a.freeCaches}}
	for _, d := range a.disks.offered {
		ready := func() (health.Traits, error) { return a.readyDisk(d) }
		if d == a.disks.home {
			checks[0].Ready = ready
		} else {
			checks = append(checks, health.Disk{Name: workDirCheck, Dir: d.dir, Ready: ready, Optional: true})
		}
	}
	return checks
}

func (a *Agent) readyDisk(d *workDisk) (health.Traits, error) {
	if d.own != "" {
		device, err := a.disks.list.ready(d.own, d.device.Load())
		d.device.Store(device)
		if err != nil {
			return health.Traits{}, err
		}
	}
	return health.Traits{HardLimit: a.host.HasQuotas(d.own), FairBandwidth: a.host.SharesBandwidth()}, nil
}

// states are those of offered, or none before the checks have started.
func (ds *workDisks) states() []report.Disk {
	if monitor := ds.monitor.Load(); monitor != nil {
		return monitor.TaskDisks()
	}
	return nil
}

func (ds *workDisks) anySlow() bool {
	return slices.ContainsFunc(ds.states(), func(d report.Disk) bool { return d.Slow && d.LeftOut == "" })
}

// usable reports whether a new attempt may be given a disk. The home disk's faults stop the whole node instead.
// One that is no longer listed has no checks, so it serves until it fails a task.
func (ds *workDisks) usable(d *workDisk, in lane.Lane) bool {
	if at := slices.Index(ds.offered, d); at >= 0 && d != ds.home {
		return diskchoice.Usable(ds.states()[at], in == lane.Cleanup)
	}
	return !d.blamed.Load()
}

// chooseDisk gives an attempt its disk when it first needs one. Later calls make sure that it can still be used.
func (a *Agent) chooseDisk(t *attempt) error {
	ds := &a.disks
	switch {
	case ds.offered[0] == ds.home:
		t.on = ds.home
	case t.on == nil:
		states := ds.states()
		ds.mu.Lock()
		defer ds.mu.Unlock()
		at := diskchoice.Choose(states, ds.tasks, t.note.Lane == lane.Cleanup)
		if at < 0 {
			return &fault{api.Cause_CAUSE_NO_SPACE, "none of the node's work_dirs can be used just now; `rung why` on the node says why"}
		}
		ds.count(t, at)
	case !ds.usable(t.on, t.note.Lane):
		return &fault{api.Cause_CAUSE_NO_SPACE, fmt.Sprintf("the node's disk %s, which held the task's inputs, was left out", t.on.dir)}
	}
	return nil
}

// count needs the lock.
func (ds *workDisks) count(t *attempt, at int) {
	ds.tasks[at]++
	t.on, t.leaveDisk = ds.offered[at], sync.OnceFunc(func() {
		ds.mu.Lock()
		defer ds.mu.Unlock()
		ds.tasks[at]--
	})
}

// adopt is chooseDisk for an attempt that an earlier agent launched.
func (ds *workDisks) adopt(t *attempt) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	t.on = ds.at(t.process.Disk())
	if at := slices.Index(ds.offered, t.on); at >= 0 {
		ds.count(t, at)
	}
}

func (ds *workDisks) checkNow() {
	if monitor := ds.monitor.Load(); monitor != nil {
		monitor.CheckNow("disk."+workDirCheck+".write", "disk."+workDirCheck+".space", "disk."+workDirCheck+".inodes")
	}
}

// sweepDisk removes what a work disk would not give up before, and what a reboot has left there.
func (a *Agent) sweepDisk(d *workDisk) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		// A disk has a device only while it is the one that the agent knows. The checks report any fault.
		if d.device.Load() != 0 {
			_ = a.host.Sweep(d.own)
		}
		select {
		case <-ticker.C:
		case <-a.ctx.Done():
			return
		}
	}
}

// tendDisks gives each disk goroutines of its own, so that one that hangs holds up no other.
func (a *Agent) tendDisks() {
	for _, d := range a.disks.all {
		a.workers.Go(func() { a.watchDisk(d) })
		if d != a.disks.home {
			a.workers.Go(func() { a.sweepDisk(d) })
		}
	}
}

func disksOnOffer(states []report.Disk) (disks []*api.Disk) {
	for _, d := range states {
		disks = append(disks, &api.Disk{
			Dir: clip(d.Dir, maxReason), LeftOut: clip(d.LeftOut, maxReason), HardLimit: d.HardLimit, FairBandwidth: d.FairBandwidth,
		})
	}
	return disks
}

// wipeDisks removes the directories that a stopped agent has on its work disks.
func wipeDisks(d dirs) error {
	list, err := loadDiskList(d.diskList)
	if err != nil {
		return err
	}
	for own := range list.mountPoints {
		// Whatever the file says, nothing but a directory of the agent's own may go.
		if ownDirName.MatchString(filepath.Base(own)) {
			err = cmp.Or(isolation.WipeDisk(own), err)
		}
	}
	return err
}
