// Package fairio keeps a task that writes without pause from stalling the others on its disk, with the io controller
// of cgroup v2.
//
// It sets io.max, and only while somebody is held up. Weights would be simpler, but they work only once the host's own
// scheduler or cost model has been changed for the whole disk, and even then a task that syncs waits behind the
// requests that are already queued.
package fairio

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/containerd/cgroups/v3/cgroup2/stats"
	"github.com/shirou/gopsutil/v3/disk"
)

// Tick is how often Step should be called.
const Tick = 500 * time.Millisecond

// Task is a running attempt.
type Task struct {
	Key string
	// Group is its cgroup's directory.
	Group string
	// Urgent makes it count as waiting for every disk, whatever it is seen to do.
	Urgent bool
}

// Governor sets the caps. One goroutine uses it.
type Governor struct {
	at       time.Time
	counters map[string]disk.IOCountersStat
	// shares has the disks that are congested or were so just now, by name. Tasks are looked at only while there are any.
	shares map[string]*share
	tasks  map[string]*watched
}

type device struct{ major, minor uint64 }

// watched is a task's counters at the last look, and the caps that it has, by the names of disks.
type watched struct {
	group   *cgroup2.Manager
	devices map[string]device
	written map[string]uint64
	stalled time.Duration
	caps    map[string]uint64
	// grown and waits cover the time between the last two looks.
	grown map[string]uint64
	waits bool
}

const noCap = math.MaxUint64

// Step looks at the disks and moves the caps. hurried says that the agent itself is waiting for a disk.
func (g *Governor) Step(now time.Time, tasks []Task, hurried bool) error {
	err := g.release(tasks)
	if len(tasks) == 0 {
		*g = Governor{}
		return err
	}
	loads, unread := g.measure(now)
	if unread != nil {
		return unread
	}
	if len(g.shares) == 0 {
		g.tasks = nil
		return err
	}
	g.look(tasks)
	for name, share := range g.shares {
		uses := map[string]use{self: {waits: hurried}}
		for _, task := range tasks {
			w := g.tasks[task.Key]
			_, onDisk := w.devices[name]
			uses[task.Key] = use{written: w.grown[name], waits: task.Urgent || onDisk && w.waits}
		}
		caps := share.step(now, loads[name], uses)
		for key, w := range g.tasks {
			err = errors.Join(err, w.setCap(name, caps[key]))
		}
		if len(caps) == 0 && !loads[name].congested() {
			delete(g.shares, name)
		}
	}
	return err
}

// release lifts the caps of those that are no longer among the tasks, since the group of one may serve the next.
func (g *Governor) release(tasks []Task) (err error) {
	for key, w := range g.tasks {
		if len(w.caps) > 0 && !slices.ContainsFunc(tasks, func(task Task) bool { return task.Key == key }) {
			for disk := range w.caps {
				err = errors.Join(err, w.setCap(disk, 0))
			}
			delete(g.tasks, key)
		}
	}
	return err
}

// measure gives each disk's load since the last call, and begins a share for those that are congested.
func (g *Governor) measure(now time.Time) (map[string]load, error) {
	counters, err := disk.IOCounters()
	if err != nil {
		return nil, fmt.Errorf("read the disks' counters: %w", err)
	}
	if g.shares == nil {
		g.shares = map[string]*share{}
	}
	loads := map[string]load{}
	for name, before := range g.counters {
		after := counters[name]
		loads[name] = load{
			elapsed: now.Sub(g.at), queued: min(before.IopsInProgress, after.IopsInProgress),
			bytes:    growth(before.ReadBytes+before.WriteBytes, after.ReadBytes+after.WriteBytes),
			requests: growth(before.ReadCount+before.WriteCount, after.ReadCount+after.WriteCount),
			waited:   time.Duration(growth(before.ReadTime+before.WriteTime, after.ReadTime+after.WriteTime)) * time.Millisecond,
		}
		if g.shares[name] == nil && loads[name].congested() {
			g.shares[name] = newShare()
		}
	}
	g.at, g.counters = now, counters
	return loads, nil
}

// growth is zero for a counter that has wrapped, or whose device has gone.
func growth(before, after uint64) uint64 { return after - min(before, after) }

func (g *Governor) look(tasks []Task) {
	known := g.tasks
	g.tasks = map[string]*watched{}
	for _, task := range tasks {
		w := known[task.Key]
		if w == nil {
			w = watch(task.Group)
		} else {
			w.look()
		}
		g.tasks[task.Key] = w
	}
}

// leastStall is the share of its time that a task must spend waiting for disks to count as held up.
const leastStall = 0.05

// watch takes the first look at a task, which tells whether it has waited lately but not yet how much it writes.
func watch(group string) *watched {
	w := &watched{devices: map[string]device{}, written: map[string]uint64{}, caps: map[string]uint64{}}
	w.group, _ = cgroup2.Load("/", cgroup2.WithMountpoint(group)) // It checks only the name, which is valid.
	pressure := w.look()
	w.grown, w.waits = nil, pressure == nil || pressure.GetAvg10() >= 100*leastStall
	return w
}

// look returns the task's pressure, or nil on a kernel that keeps none. There, any write counts as a wait.
func (w *watched) look() *stats.PSIData {
	metrics, _ := w.group.StatFiltered(cgroup2.StatIO) // A group that has gone reads as empty.
	w.grown, w.waits = map[string]uint64{}, false
	for _, entry := range metrics.GetIo().GetUsage() {
		on := device{entry.GetMajor(), entry.GetMinor()}
		name := on.name()
		w.grown[name] = growth(w.written[name], entry.GetWbytes())
		w.devices[name], w.written[name] = on, entry.GetWbytes()
		w.waits = w.waits || w.grown[name] > 0
	}
	pressure := metrics.GetIo().GetPSI().GetSome()
	if pressure != nil {
		stalled := time.Duration(pressure.GetTotal()) * time.Microsecond
		w.stalled, w.waits = stalled, (stalled-w.stalled).Seconds() >= leastStall*Tick.Seconds()
	}
	return pressure
}

func (d device) name() string {
	target, _ := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", d.major, d.minor)) // One that has gone matches no disk.
	return filepath.Base(target)
}

// setCap lifts the cap if rate is zero.
func (w *watched) setCap(disk string, rate uint64) error {
	if w.caps[disk] == rate {
		return nil
	}
	w.caps[disk] = rate
	if rate == 0 {
		rate = noCap
	}
	return w.limit(w.devices[disk], rate)
}

func (w *watched) limit(on device, rate uint64) error {
	entry := cgroup2.Entry{Type: cgroup2.WriteBPS, Major: int64(on.major), Minor: int64(on.minor), Rate: rate}
	if err := w.group.Update(&cgroup2.Resources{IO: &cgroup2.IO{Max: []cgroup2.Entry{entry}}}); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil // The task has ended.
}

// Lift removes whatever caps the tasks have. An agent that was killed may have left some.
func Lift(tasks []Task) (err error) {
	for _, task := range tasks {
		w := watch(task.Group)
		for _, on := range w.devices {
			err = errors.Join(err, w.limit(on, noCap))
		}
	}
	return err
}
