package sched

import (
	"fmt"
	"strings"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/plural"
	"github.com/rung/rung/internal/resource"
)

// Explain says what the demand's waiting tasks wait for. It is empty if none waits.
func (s *Scheduler) Explain(d *Demand, now time.Time) string {
	if d.waiting == 0 {
		return ""
	}
	s.now = now
	if len(s.nodes) == 0 {
		return "no node has joined the cluster; start an agent"
	}
	if err := s.CouldFit(d.ask); err != nil {
		return "no node can run it: it " + err.Error()
	}
	if limit := s.explainLimit(d); limit != "" {
		return limit
	}
	parts := []string{s.explainNodes(d)}
	if c := d.class; len(c.holds) > 0 {
		parts = append(parts, "room for tasks of its size is being gathered on "+plural.Count(len(c.holds), "node"))
	}
	if d.ask.Lane == lane.Work && s.crowdedOut(d) {
		parts = append(parts, "it cannot start until an application master ends or is moved")
	}
	if at := d.user.queue.preemptAt; at.After(now) && d.user.queue.held == (resource.Room{}) {
		parts = append(parts, fmt.Sprintf("its queue is below its guarantee of %s and takes room back in %s",
			d.user.queue.Guarantee.AsLimit(), at.Sub(now).Round(time.Second)))
	}
	if d.ask.Lane != lane.Cleanup {
		parts = append(parts, s.explainShare(d)...)
	}
	return strings.Join(parts, "; ")
}

// explainLimit names the limit that holds the demand back however much room is free.
func (s *Scheduler) explainLimit(d *Demand) string {
	c, q := d.class, d.user.queue
	switch more := c.size.Times(c.unit()); {
	case d.wants == 0 && c.gang > 0:
		return fmt.Sprintf("its gang starts as one, and only %d of its %d members are ready to", d.waiting, c.gang)
	case d.wants == 0:
		return fmt.Sprintf("it has %s running and may run %d at once", plural.Count(d.running, "task"), d.ask.MaxRunning)
	case s.mayGrow(c, c.unit()):
		return ""
	case !q.limit.Allows(q.used.Add(more)):
		return fmt.Sprintf("queue %q is capped at %s and uses %s; it needs %s more", q.Name, q.limit, q.used, more)
	case s.capIsKept(q, more):
		return fmt.Sprintf("what is left of queue %q's cap of %s is kept for an application master's tasks", q.Name, q.limit)
	case !s.mastersFit(q.masters, more, q.limit):
		return fmt.Sprintf("application masters hold %s in queue %q and may hold %s of its cap of %s; one must end first",
			q.masters, q.Name, percent(s.config.MasterShare), q.limit)
	}
	return fmt.Sprintf("application masters hold %s and may hold %s of the cluster's %s, to leave room for their tasks",
		s.masters, percent(s.config.MasterShare), s.total)
}

// explainNodes counts the nodes by what keeps the demand off each.
func (s *Scheduler) explainNodes(d *Demand) string {
	var reasons []string
	counts := map[string]int{}
	for _, n := range s.nodes {
		reason := s.obstacle(d, n)
		if counts[reason]++; counts[reason] == 1 {
			reasons = append(reasons, reason)
		}
	}
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("%d %s", counts[reason], reason)
	}
	need := "it needs " + d.ask.Size.String()
	if c := d.class; c.gang > 0 {
		need += fmt.Sprintf(" for each of %d members at once, and there is room for %d", c.gang, s.countPlaces(c, d, c.gang))
	}
	return fmt.Sprintf("%s; of %s: %s", need, plural.Count(len(s.nodes), "node"), strings.Join(reasons, ", "))
}

func (s *Scheduler) obstacle(d *Demand, n *node) string {
	c := d.class
	switch {
	case !c.allows(n):
		return "other than the one it names"
	case !c.labelled(n):
		return "without its labels"
	case !c.mounted(n):
		return "without its mounts"
	case c.missingFeature(n) != "":
		return "whose agent must be upgraded for " + c.missingFeature(n)
	case !n.takes(c.lane):
		return "not taking work"
	case s.overruns(d, n) && d.ask.TimeLimit == 0:
		return "with maintenance planned, which only tasks with a time limit may precede (see `rung update --time`)"
	case s.overruns(d, n):
		return "with maintenance planned before its time limit would end"
	case d.barred(n):
		return "barred for this job"
	case s.places(d.home, n) == 0 && s.places(c, n) == 0:
		return s.shortage(c, n)
	case s.welcome(d, n):
		return "with room"
	}
	if reach, _ := s.reach(d); s.distance(d, n) > reach {
		return "passed over for a moment in the hope of a preferred one"
	}
	return "passed over for a moment because the task failed there"
}

func (s *Scheduler) shortage(c *class, n *node) string {
	var short []string
	for _, d := range c.size.Beyond(n.free()) {
		short = append(short, d.Noun)
	}
	switch {
	case !c.size.Fits(n.Room):
		return "too small"
	case s.portsFor(c, n) == 0:
		return "short of ports"
	case !c.size.Fits(n.Room.Sub(n.masters)):
		return "too small beside the application masters there"
	case len(short) > 0:
		return "short of " + strings.Join(short, " and ")
	case c.master && n.clearings > 0:
		return "kept for an application master's tasks"
	case !s.couldRun(c, n) && !n.hasMasters():
		return "kept clear of application masters, for tasks that need a whole node"
	case !s.couldRun(c, n):
		return "full of application masters"
	case n.hold != nil:
		return "holding room for another task"
	case len(n.backlog) > 0:
		return "working off a backlog"
	}
	return "throttled or on probation"
}

func (s *Scheduler) explainShare(d *Demand) []string {
	u, q := d.user, d.user.queue
	lower, earlier := 0, 0
	for _, other := range q.users {
		if len(other.lines) > 0 && other.standing.before(u.standing) {
			lower++
		}
	}
	for _, l := range u.lines {
		for _, other := range l.demands {
			if other.ask.Lane == d.ask.Lane && other.before(d) {
				earlier += other.waiting
			}
		}
	}
	parts := []string{fmt.Sprintf("user %q holds %s of the cluster and queue %q holds %s",
		u.name, percent(u.used.ShareOf(s.total)), q.Name, percent(q.used.ShareOf(s.total)))}
	if lower > 0 {
		parts = append(parts, "ahead of it in the queue: "+plural.Count(lower, "user")+" holding no more")
	}
	if earlier > 0 {
		parts = append(parts, "ahead of it from the same user: "+plural.Count(earlier, "task")+" of older or higher-priority jobs")
	}
	return parts
}

func percent(fraction float64) string { return fmt.Sprintf("%.3g%%", 100*fraction) }
