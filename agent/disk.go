package agent

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

const (
	sampleTick = time.Second
	// An attempt that is far from any limit is sampled less often: as if it wrote fastestWrite each tick.
	fastestWrite = resource.GiB
	longestPause = 10 * time.Second
	// A sample walks the attempt's files, and is followed by a pause this many times as long.
	pauseFactor = 20
	// freeingTime is how long the disk is given to get a stopped task's room back, before another may be stopped.
	freeingTime = 10 * time.Second
)

// diskSample is the latest measure of an attempt's files, or of a job's directory. All but the atomic fields belong to watchDisk.
type diskSample struct {
	bytes atomic.Int64
	// sampled says that bytes is known, and watched that someone has looked at it since.
	sampled, watched atomic.Bool
	at               time.Time
	took             time.Duration
	stopped          bool
}

func (s *diskSample) used() resource.Bytes { return resource.Bytes(s.bytes.Load()) }

func (s *diskSample) due(now time.Time, headroom resource.Bytes) bool {
	pause := time.Duration(min(headroom/fastestWrite, resource.Bytes(longestPause/sampleTick))) * sampleTick
	if s.watched.Load() {
		pause = 0
	}
	return !s.stopped && now.Sub(s.at) >= max(pause, pauseFactor*s.took)
}

// watchDisk stops an attempt that passes its disk limit, and one that is about to fill the disk for everyone.
func (a *Agent) watchDisk(d *workDisk) {
	ticker := time.NewTicker(sampleTick)
	defer ticker.Stop()
	var lastStop time.Time
	for {
		select {
		case <-ticker.C:
		case <-a.ctx.Done():
			return
		}
		attempts, dirs := slices.DeleteFunc(a.running(), func(t *attempt) bool { return t.on != d }), a.jobDirsOn(d)
		if len(attempts)+len(dirs) == 0 {
			if d == a.disks.home {
				a.measureHeadroom()
			}
			continue
		}
		if d == a.disks.home {
			a.makeWay()
		}
		free, floor := spaceOf(d.dir)
		grower, use := a.sampleDisks(attempts, free-floor), a.sampleJobDirs(dirs, a.spaceFor(d, lane.Work).Free)
		if time.Since(lastStop) > freeingTime && a.spareTheDisk(d, grower, use) {
			lastStop = time.Now()
		}
	}
}

// spareTheDisk stops a task or fails a job if the disk is about to fill, and reports whether it did. It blames the
// largest task that has grown, or the largest job's directory if that is larger. grower may be nil.
func (a *Agent) spareTheDisk(d *workDisk, grower *attempt, dirs jobDirUse) bool {
	var growerUses resource.Bytes
	if grower != nil {
		growerUses = grower.disk.used()
	} else if !dirs.grown {
		return false
	}
	// A task that filled the disk during its sample will not be seen to grow again.
	free, floor := spaceOf(d.dir)
	// A directory may stay for as long as its job, so it must not even keep the node unhealthy.
	lack := -a.spaceFor(d, lane.Work).Free
	crowding := free < floor || lack > 0 && dirs.total > lack
	// A disk that something else has filled is no reason to blame either.
	switch {
	case crowding && dirs.total > floor && dirs.largest.disk.used() > growerUses:
		a.overflowJobDir(dirs.largest.of, dirs.largest.disk.used(), 0)
	case free < floor && growerUses > floor:
		a.stopForDisk(grower, fmt.Sprintf("and left %s free on the node's disk, so it was stopped to spare its neighbours; "+
			"write less, or write to a mount", free))
	default:
		return false
	}
	return true
}

// sampleDisks returns the largest of the attempts that have grown within their limits.
func (a *Agent) sampleDisks(attempts []*attempt, spare resource.Bytes) (grower *attempt) {
	for _, t := range attempts {
		before, limit, headroom, began := t.disk.used(), t.note.Disk, spare, time.Now()
		if limit > 0 {
			headroom = min(spare, limit-before)
		}
		if a.ctx.Err() != nil || !t.disk.due(began, headroom) {
			continue
		}
		used, err := t.process.DiskUsage()
		t.disk.at, t.disk.took = began, time.Since(began)
		if err != nil {
			continue // It has ended meanwhile, or the health checks will find the disk's fault.
		}
		t.disk.bytes.Store(int64(used))
		t.disk.sampled.Store(true)
		t.disk.watched.Store(false)
		t.process.KillAtQuota()
		if limit > 0 && used > limit {
			a.stopForDisk(t, fmt.Sprintf("and passed its disk limit of %s; raise `disk:`, or write to a mount", limit))
		} else if used > before && (grower == nil || used > grower.disk.used()) {
			grower = t
		}
	}
	return grower
}

func (a *Agent) stopForDisk(t *attempt, why string) {
	reason := "the task's files reached " + t.disk.used().String() + " " + why
	a.logOf(t).Warn("stopping a task", "reason", reason)
	t.disk.stopped = true
	t.process.KillForDisk(reason)
}

// spaceOf returns the bytes that tasks can still write in dir, and the floor below which the disk is as good as full.
func spaceOf(dir string) (free, floor resource.Bytes) {
	space := health.MeasureDisk(dir)
	return space.Free, space.Brink()
}

func (a *Agent) running() []*attempt {
	var attempts []*attempt
	if a.ask(a.ctx, func(n *node) {
		for _, t := range n.attempts {
			if n.roster.IsRunning(t.id) {
				attempts = append(attempts, t)
			}
		}
	}) != nil {
		return nil
	}
	return attempts
}

// diskUsers names the running tasks and the jobs' directories in an alert about a disk.
func (a *Agent) diskUsers() []health.TaskUsage {
	users := a.jobDirUsers()
	for _, t := range a.running() {
		used := t.disk.used()
		// A work disk may hang, and the alert must not.
		if used == 0 && t.on == a.disks.home {
			used, _ = t.process.DiskUsage() // It may have filled the disk before its first sample.
		}
		users = append(users, health.TaskUsage{Task: t.name(), Bytes: used})
	}
	return users
}
