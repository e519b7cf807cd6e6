package cluster

import (
	"cmp"
	"time"
)

// abandonAfter is how long an attached job may go without its client.
const abandonAfter = time.Minute

// delay is something to do after a back-off. It is not stored: after a restart the thing is done at once.
type delay struct {
	until time.Time
	order uint64
	do    func()
}

func (d delay) before(other delay) bool {
	return cmp.Or(d.until.Compare(other.until), cmp.Compare(d.order, other.order)) < 0
}

// after runs do when wait has passed, or now if it is 0.
func (c *Cluster) after(wait time.Duration, do func()) {
	if wait == 0 {
		do()
		return
	}
	c.at(c.now.Add(wait), do)
}

// soon runs do in the next Flush, and never within the caller's own step.
func (c *Cluster) soon(do func()) { c.at(c.now, do) }

func (c *Cluster) at(when time.Time, do func()) {
	c.delayed++
	c.delays.ReplaceOrInsert(delay{when, c.delayed, do})
}

func (c *Cluster) endDelays() {
	for first, ok := c.delays.Min(); ok && !first.until.After(c.now); first, ok = c.delays.Min() {
		c.delays.DeleteMin()
		first.do()
	}
}

func (c *Cluster) heartbeat() time.Duration { return c.config.NodeExpiry / 6 }

func (c *Cluster) tickEvery() time.Duration { return min(time.Second, c.heartbeat()) }

// NextWake is when Flush must next be called if nothing happens before.
func (c *Cluster) NextWake() time.Time {
	if c.more {
		return c.now
	}
	wake := c.lastTick.Add(c.tickEvery())
	if first, ok := c.delays.Min(); ok && first.until.Before(wake) {
		wake = first.until
	}
	if next := c.sched.NextWake(); !next.IsZero() && next.Before(wake) {
		wake = next
	}
	return wake
}

func (c *Cluster) tick() {
	late := c.now.Sub(c.lastTick) - c.tickEvery()
	if late < 0 {
		return
	}
	c.savePastUse(c.lastTick)
	c.lastTick, c.assignedBefore, c.assigned = c.now, c.assigned, 0
	// While the RM was frozen or busy it could hear nobody, so that time counts against nobody.
	c.checkNodes(late)
	c.cancelAbandoned(late)
	c.blacklist.Tick(c.now)
	c.countRunning()
	for _, item := range c.out.lazy {
		// A task or job that has ended since was stored then.
		if item.hot() {
			c.save(item)
		}
	}
	c.out.lazy = nil
}

func (c *Cluster) cancelAbandoned(deaf time.Duration) {
	for _, id := range sortedKeys(c.attached) {
		j := c.attached[id]
		if j == nil || j.watchers > 0 {
			continue
		}
		if c.seemsCutOff() {
			j.unwatched = c.now // Its client cannot reach the RM, any more than the nodes can.
		} else if j.unwatched = j.unwatched.Add(deaf); c.now.Sub(j.unwatched) > abandonAfter {
			c.cancel(j, "the `rung run` or `rung pool` that held it went away; use `rung submit` for work that should outlive its client")
		}
	}
}

// Watch counts a client that watches a job (+1) or has ceased to (-1). An attached job needs one.
// heard is when the client last gave a sign of life.
func (c *Cluster) Watch(id uint64, change int, heard time.Time) {
	if j := c.attached[id]; j != nil {
		j.watchers += change
		if heard.After(j.unwatched) {
			j.unwatched = heard
		}
	}
}
