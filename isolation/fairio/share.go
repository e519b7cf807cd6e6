package fairio

import (
	"maps"
	"time"
)

// This file decides. It does no I/O and reads no clock.

const (
	// A disk is congested when its requests take this long on average, and at least leastQueue of them wait.
	slowRequest = 10 * time.Millisecond
	leastQueue  = 2
	// heavyShare of what the heaviest task writes makes a task heavy too.
	heavyShare = 0.25
	// capShare of a disk's throughput is left to its heavy writers together.
	capShare = 0.4
	// leastCap keeps a capped task moving, in bytes a second.
	leastCap = 256 << 10
	// patience is how long the caps stay after anyone last waited.
	patience = 3 * time.Second
	// weight is that of the latest tick in an average. The kernel writes in bursts.
	weight = 0.25
)

// load is what a disk did in one tick.
type load struct {
	elapsed time.Duration
	// bytes and requests were completed, and took waited in all. queued were still under way at the end.
	bytes, requests, queued uint64
	waited                  time.Duration
}

func (l load) congested() bool {
	if l.requests == 0 {
		return l.queued >= leastQueue
	}
	return l.waited >= leastQueue*l.elapsed && l.waited >= slowRequest*time.Duration(l.requests)
}

// use is what a task did on a disk in one tick.
type use struct {
	written uint64
	waits   bool
}

// share divides one disk. While the disk is congested and a task that writes little waits for it, the heavy writers
// together are held to capShare of its throughput. They are let go once nobody else has waited for a while.
type share struct {
	// throughput is the disk's average while congested, and rates are the tasks' writes, in bytes a second.
	throughput float64
	rates      map[string]float64
	lastWait   map[string]time.Time
	heavy      map[string]bool
}

func newShare() *share {
	return &share{rates: map[string]float64{}, lastWait: map[string]time.Time{}}
}

// self stands among the tasks for the agent, whose health probes wait for the disk as well.
const self = ""

// step takes a tick, and returns the cap of each task that is to have one.
func (s *share) step(now time.Time, disk load, tasks map[string]use) map[string]uint64 {
	congested := disk.congested()
	s.note(now, disk, congested, tasks)
	if congested {
		s.findHeavy()
	}
	someoneWaits := false
	for task, at := range s.lastWait {
		someoneWaits = someoneWaits || !s.heavy[task] && now.Sub(at) < patience
	}
	if !someoneWaits {
		s.heavy = nil
	}
	caps := map[string]uint64{}
	for task := range s.heavy {
		caps[task] = max(uint64(s.throughput*capShare)/uint64(len(s.heavy)), leastCap)
	}
	return caps
}

func (s *share) note(now time.Time, disk load, congested bool, tasks map[string]use) {
	gone := func(task string) bool { _, there := tasks[task]; return !there }
	maps.DeleteFunc(s.rates, func(task string, _ float64) bool { return gone(task) })
	maps.DeleteFunc(s.lastWait, func(task string, _ time.Time) bool { return gone(task) })
	maps.DeleteFunc(s.heavy, func(task string, _ bool) bool { return gone(task) })
	for task, used := range tasks {
		s.rates[task] += weight * (float64(used.written)/disk.elapsed.Seconds() - s.rates[task])
		// One that is stuck behind the file system's journal shows no sign of waiting, so it waits while the congestion lasts.
		if used.waits || congested && now.Sub(s.lastWait[task]) < patience {
			s.lastWait[task] = now
		}
	}
	if rate := float64(disk.bytes) / disk.elapsed.Seconds(); congested && s.throughput == 0 {
		s.throughput = rate
	} else if congested {
		s.throughput += weight * (rate - s.throughput)
	}
}

func (s *share) findHeavy() {
	var most float64
	for _, rate := range s.rates {
		most = max(most, rate)
	}
	s.heavy = map[string]bool{}
	for task, rate := range s.rates {
		if rate > 0 && rate >= heavyShare*most {
			s.heavy[task] = true
		}
	}
}
