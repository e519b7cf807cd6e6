package agent

import (
	"fmt"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/resource"
)

// Stopping a task frees nothing of its job's directory, and a job may run any number of tasks too short to be sampled.
// So a directory is sampled by itself, and one that is too large fails its whole job.

// jobDirUse sums up the directories whose jobs have not failed for their size.
type jobDirUse struct {
	total   resource.Bytes
	largest *jobDirPlace
	grown   bool
}

// jobDirsOn lists the directories on a disk, or on all if that is nil.
func (a *Agent) jobDirsOn(disk *workDisk) (places []*jobDirPlace) {
	a.jobDirs.mu.Lock()
	defer a.jobDirs.mu.Unlock()
	for _, d := range a.jobDirs.byKey {
		for _, place := range d.places {
			if !d.removing && (disk == nil || place.on == disk) {
				places = append(places, place)
			}
		}
	}
	return places
}

// used needs the lock.
func (d *jobDir) used() (sum resource.Bytes) {
	for _, place := range d.places {
		sum += place.disk.used()
	}
	return sum
}

// sampleJobDirs fails the jobs whose directories have passed their limits. spare is what all may still take.
func (a *Agent) sampleJobDirs(places []*jobDirPlace, spare resource.Bytes) (use jobDirUse) {
	for _, place := range places {
		d, since := place.of, place.disk.at
		grown := a.sampleJobDir(place, spare)
		a.jobDirs.mu.Lock()
		limit, overflow, inAll := d.limit, d.overflow, d.used()
		a.jobDirs.mu.Unlock()
		switch used := place.disk.used(); {
		case overflow != nil:
			// A cleanup may read it or shrink it. One that began since the last sample may not be what made it grow.
			if grown {
				a.stopJobDirUsers(d, overflow, since)
			}
		case limit > 0 && inAll > limit:
			a.overflowJobDir(d, inAll, limit)
		default:
			use.total, use.grown = use.total+used, use.grown || grown
			if use.largest == nil || used > use.largest.disk.used() {
				use.largest = place
			}
		}
	}
	return use
}

func (a *Agent) sampleJobDir(place *jobDirPlace, spare resource.Bytes) (grown bool) {
	before, began := place.disk.used(), time.Now()
	a.jobDirs.mu.Lock()
	due := (place.stale || place.users > 0) && place.disk.due(began, min(spare, place.of.limit-place.of.used()))
	place.stale = place.stale && !due
	a.jobDirs.mu.Unlock()
	if !due || a.ctx.Err() != nil {
		return false
	}
	used, err := a.host.JobDirUsage(place.name)
	place.disk.at, place.disk.took = began, time.Since(began)
	if err != nil {
		return false // It is being removed, or the health checks will find the disk's fault.
	}
	place.disk.bytes.Store(int64(used))
	return used > before
}

// overflowJobDir tells the RM, which fails the job. limit is 0 if it is the node's disk that has no room.
func (a *Agent) overflowJobDir(d *jobDir, used, limit resource.Bytes) {
	overflow := &api.Overflow{Bytes: int64(used), LimitBytes: int64(limit)}
	a.log.Warn("failing a job", "job", d.id.GetJob(), "reason", overflow.Reason(a.name))
	a.jobDirs.mu.Lock()
	d.overflow = overflow
	a.offerJobDirs()
	a.jobDirs.mu.Unlock()
	a.stopJobDirUsers(d, overflow, time.Now())
}

// stopJobDirUsers does not wait for the RM, which may be away.
func (a *Agent) stopJobDirUsers(d *jobDir, overflow *api.Overflow, launchedBefore time.Time) {
	key := d.id.Key()
	for _, t := range a.running() {
		if t.note.JobDir.Key == key && t.process.Launched().Before(launchedBefore) {
			t.process.KillForDisk(overflow.Reason(a.name))
		}
	}
}

// jobDirUsers names the directories in an alert about a disk.
func (a *Agent) jobDirUsers() (users []health.TaskUsage) {
	for _, place := range a.jobDirsOn(nil) {
		users = append(users, health.TaskUsage{Task: fmt.Sprintf("the directory of job %d", place.of.id.GetJob()), Bytes: place.disk.used()})
	}
	return users
}
