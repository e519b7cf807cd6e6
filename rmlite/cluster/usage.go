package cluster

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// An attempt is counted at the end of each hour that it runs through, and the rest of it when it ends. Its node's record
// says how far that has got, and is stored in the same commit. So each second is counted once.

// maxProjects bounds the rows of usage, which are kept for ever, that one user's submits can add in an hour.
const maxProjects = 100

// usage is what this term has counted in the present hour and the one before.
type usage struct{ present, previous hourOfUsage }

type hourOfUsage struct {
	start time.Time
	// rows is by user, queue and project.
	rows map[[3]string]*usageRow
	// projects has those that each user has named.
	projects map[string]map[string]bool
}

type usageRow struct {
	*api.UsageRow
	key string
}

func (r *usageRow) appendOps(ops []store.Op) []store.Op {
	return append(ops, record.Put(r.key, r.UsageRow))
}

// hours moves on to the present hour. A clock that is set back must not reopen one, whose rows would be overwritten.
func (c *Cluster) hours() *usage {
	fresh := func(start time.Time) hourOfUsage {
		return hourOfUsage{start, map[[3]string]*usageRow{}, map[string]map[string]bool{}}
	}
	switch start := c.now.Truncate(time.Hour); {
	case start.Equal(c.usage.present.start.Add(time.Hour)):
		c.usage = usage{fresh(start), c.usage.present}
	case start.After(c.usage.present.start):
		c.usage = usage{fresh(start), fresh(start.Add(-time.Hour))}
	}
	return &c.usage
}

func (c *Cluster) row(hour hourOfUsage, j *job) *usageRow {
	owner := [3]string{j.Summary.User, j.Summary.Queue, j.Summary.Project}
	row := hour.rows[owner]
	if row == nil {
		row = &usageRow{UsageRow: &api.UsageRow{User: owner[0], Queue: owner[1], Project: owner[2]}}
		row.key = record.UsageKey(hour.start, c.identity.Cluster, c.epoch, row.UsageRow)
		hour.rows[owner] = row
	}
	return row
}

func (c *Cluster) count(hour hourOfUsage, j *job, used *api.Usage) {
	row := c.row(hour, j)
	row.Usage = api.SumUsage(row.Usage, used)
	c.save(row)
}

func (c *Cluster) checkProject(user, project string) error {
	if named := c.hours().present.projects[user]; project != "" && !named[project] && len(named) >= maxProjects {
		return errs.Exhausted.Errorf("%s has named %d projects in this hour, the most allowed; tell jobs apart by their names instead", user, len(named))
	}
	return nil
}

func (c *Cluster) countJob(j *job) {
	hour := c.hours().present
	if user, project := j.Summary.User, j.Summary.Project; project != "" {
		if hour.projects[user] == nil {
			hour.projects[user] = map[string]bool{}
		}
		hour.projects[user][project] = true
	}
	row := c.row(hour, j)
	row.Jobs++
	c.save(row)
}

// ranBefore is how long a task's attempt had run by some time, as far as the RM knows.
func (t *task) ranBefore(end time.Time) time.Duration {
	attempt := t.attempt()
	if attempt.StartedAt == nil {
		return 0
	}
	// The node's clock may be behind.
	return max(0, min(end.Sub(attempt.StartedAt.AsTime()), end.Sub(attempt.AssignedAt.AsTime())))
}

// counted is how much of a task's attempt the stored usage has.
func (t *task) counted() time.Duration {
	if t.node.CountedUntil == 0 {
		return 0
	}
	return t.ranBefore(time.Unix(t.node.CountedUntil, 0))
}

// uncounted is what a task's attempt has held up to some time, and the stored usage lacks. It may be nil.
func (t *task) uncounted(end time.Time) *api.Usage {
	if length := t.ranBefore(end) - t.counted(); length > 0 {
		return charge(&api.Usage{WallTime: durationpb.New(length)}, t.size())
	}
	return nil
}

// hasReported is false of a node that is away or just back, whose attempts may have ended long ago.
func (c *Cluster) hasReported(n *node) bool {
	return n.link != nil && c.now.Sub(n.link.since) >= c.heartbeat()
}

// countRunning counts the attempts that ran through the end of an hour.
func (c *Cluster) countRunning() {
	hours := c.hours()
	due := map[string]*node{}
	for name, n := range c.nodes {
		if c.hasReported(n) && len(n.tasks) > 0 && n.CountedUntil < hours.present.start.Unix() {
			due[name] = n
		}
	}
	for _, name := range sortedKeys(due) {
		n := due[name]
		for _, serial := range sortedKeys(n.tasks) {
			if used := n.tasks[serial].uncounted(hours.present.start); used != nil {
				c.count(hours.previous, n.tasks[serial].stage.job, used)
			}
		}
		n.CountedUntil = hours.present.start.Unix()
		c.save(n)
	}
}

// countLateStart makes up for an attempt whose start was not known when its node's were counted.
func (c *Cluster) countLateStart(t *task) {
	if missed := t.counted(); missed > 0 {
		c.count(c.hours().previous, t.stage.job, charge(&api.Usage{WallTime: durationpb.New(missed)}, t.size()))
		c.save(t)
	}
}

// countEnd counts the rest of an attempt. used is nil if its node could not tell.
func (c *Cluster) countEnd(t *task, used *api.Usage) {
	if used == nil {
		return
	}
	if counted := t.counted(); counted > 0 {
		used = proto.CloneOf(used)
		used.WallTime = durationpb.New(max(0, used.WallTime.AsDuration()-counted))
	}
	c.count(c.hours().present, t.stage.job, charge(used, t.size()))
}

// RecentUsage returns this term's rows for the last two hours by their keys, with what running attempts have held so far.
func (c *Cluster) RecentUsage(now time.Time) map[string]*api.UsageRow {
	c.now = now
	hours, running := c.hours(), map[*usageRow]*api.Usage{}
	for _, n := range c.nodes {
		for _, t := range n.tasks {
			if used := t.uncounted(now); used != nil && n.link != nil {
				row := c.row(hours.present, t.stage.job)
				running[row] = api.SumUsage(running[row], used)
			}
		}
	}
	recent := map[string]*api.UsageRow{}
	for _, hour := range []hourOfUsage{hours.previous, hours.present} {
		for _, row := range hour.rows {
			recent[row.key] = proto.CloneOf(row.UsageRow)
			recent[row.key].Usage = api.SumUsage(recent[row.key].Usage, running[row])
		}
	}
	return recent
}

// charge adds to what an attempt used the room that it held meanwhile.
func charge(used *api.Usage, size *api.Room) *api.Usage {
	if used == nil {
		return nil
	}
	seconds := used.WallTime.AsDuration().Seconds()
	charged := &api.Usage{
		CpuTime: used.CpuTime, ThrottledTime: used.ThrottledTime, WallTime: used.WallTime, PeakMemoryBytes: used.PeakMemoryBytes,
		CoreSeconds:       seconds * float64(size.Millicores) / float64(resource.Core),
		MemoryByteSeconds: seconds * float64(size.MemoryBytes),
		GpuSeconds:        seconds * float64(size.Gpus),
	}
	for name, amount := range size.Counts {
		if charged.CountSeconds == nil {
			charged.CountSeconds = map[string]float64{}
		}
		charged.CountSeconds[name] = seconds * float64(amount)
	}
	return charged
}
