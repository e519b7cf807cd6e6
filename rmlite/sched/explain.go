package sched

import (
	"fmt"
	"maps"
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
	limit, preemption := s.explainLimit(d), s.explainPreemption(d)
	if limit != "" {
		return strings.Join(append([]string{limit}, preemption...), "; ")
	}
	parts := []string{s.explainNodes(d)}
	if c := d.class; len(c.reservations) > 0 && !c.isPromised() {
		parts = append(parts, "room for tasks of its size is reserved on "+plural.Count(len(c.reservations), "node"))
	}
	if d.ask.Lane == lane.Work && s.crowdedOut(d, crowdOf(maps.Values(s.masterOf))) {
		parts = append(parts, "it cannot start until an application master ends or is preempted")
	}
	parts = append(parts, preemption...)
	if d.ask.Lane != lane.Cleanup {
		parts = append(parts, s.explainShare(d)...)
	}
	return strings.Join(parts, "; ")
}

// explainLimit names the limit that holds the demand back however much room is free.
func (s *Scheduler) explainLimit(d *Demand) string {
	c, q := d.class, d.user.queue
	more := c.load.Times(c.unit())
	switch {
	case d.wants == 0 && c.gang > 0:
		return fmt.Sprintf("its gang starts as one, and only %d of its %d members are ready to", d.waiting, c.gang)
	case d.wants == 0:
		return fmt.Sprintf("it has %s running and may run %d at once", plural.Count(d.running, "task"), d.ask.MaxRunning)
	case c.lane == lane.Cleanup:
		return s.explainOverflow(c)
	case q.paused:
		return fmt.Sprintf("queue %q is paused; ask an admin to open it, or use another queue", q.Name)
	}
	for _, a := range d.user.allowances() {
		if obstacle := s.explainCap(a, c, more); obstacle != "" {
			return obstacle
		}
	}
	switch {
	case s.mayGrow(c, c.unit()):
		return ""
	case c.fixed && s.borrowsGuarantee(q, more):
		return "it cannot be preempted, so it may not borrow room that is guaranteed to other queues, and too little else is left; " +
			"let it be run again (drop `rerun: false` or --no-rerun), or use a queue with a guarantee"
	case c.master && !s.mastersFit(s.root.masters, more, s.total.AsLimit()):
		return fmt.Sprintf("application masters hold %s and may hold %s of the cluster's %s, to leave room for their tasks",
			s.root.masters, percent(s.config.MasterShare), s.total)
	}
	return ""
}

func (s *Scheduler) explainCap(a *allowance, c *class, more resource.Room) string {
	switch {
	case a.isPool() && (!a.hasRoom(c, more) || s.poolIsKept(c, more)):
		return s.explainPool(more)
	case !a.hasRoom(c, more) && a.isRation:
		return fmt.Sprintf("%s, and its user holds %s; it needs %s more", a.sentence(), a.used, more)
	case !a.hasRoom(c, more):
		return fmt.Sprintf("%s and uses %s; it needs %s more", a.sentence(), a.used.Add(a.promised), more)
	case !c.master || s.admitsMasters(a, more):
		return ""
	case s.capIsKept(a, more):
		return fmt.Sprintf("what is left of %s is kept for an application master's tasks", a)
	}
	return fmt.Sprintf("application masters hold %s and may hold %s of %s; one must end first", a.masters, percent(s.config.MasterShare), a)
}

// explainPreemption says whether room will be taken for the demand. It promises that only if a trial finds some.
func (s *Scheduler) explainPreemption(d *Demand) []string {
	u, c := d.user, d.class
	if c.isPromised() {
		return []string{"other tasks are being preempted to make room for it"}
	}
	if d.line == nil || d.line.state != listed || c.lane == lane.Cleanup {
		return nil
	}
	var parts []string
	in := func(at time.Time) time.Duration { return max(0, at.Sub(s.now)).Round(time.Second) }
	if claim := s.guaranteeClaim(d); claim.tasks > 0 && !u.queue.preemptAt.IsZero() {
		below := "its queue is below its guarantee of " + s.guarantor(c).guarantee.AsLimit().String()
		if s.couldTake(claim) {
			return []string{fmt.Sprintf("%s and takes room back in %s", below, in(u.queue.preemptAt))}
		}
		parts = append(parts, below+", but no tasks that may be preempted would make room for it, so it waits for some to end")
	}
	if u.starvedSince.IsZero() {
		return parts
	}
	at := later(u.takeAt, u.patientUntil(u.starvedSince))
	if s.couldTake(s.shareClaim(d, at)) {
		return append(parts, fmt.Sprintf("its user holds under half of their share, and takes room from users above theirs in %s", in(at)))
	}
	if s.couldTake(s.firstTaskClaim(d, at)) {
		return append(parts, fmt.Sprintf("its user holds nothing, and takes room for a first task in %s", in(at)))
	}
	return parts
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
	case !c.queue.uses(n):
		return "outside its queue"
	case !c.labelled(n):
		return "without its labels"
	case c.brokenMount(n) != "":
		return "where the mount " + c.brokenMount(n) + " is broken"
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
	case n.isReserved():
		return "reserved for another task"
	case len(n.backlog) > 0:
		return "working off a backlog"
	}
	return "throttled or on probation"
}

func (s *Scheduler) explainShare(d *Demand) []string {
	u, q := d.user, d.user.queue
	lower, earlier := 0, 0
	for _, other := range q.users {
		if len(other.lines) > 0 && other.rank.before(u.rank) {
			lower++
		}
	}
	for l := range u.allLines() {
		for _, other := range l.demands {
			if other.ask.Lane != lane.Cleanup && other.before(d) {
				earlier += other.waiting
			}
		}
	}
	whole := s.whole()
	parts := []string{fmt.Sprintf("user %q holds %s of the cluster and queue %q holds %s",
		u.name, percent(s.useOf(&u.account, whole).Share), q.Name, percent(s.useOf(&q.account, whole).Share))}
	if lower > 0 {
		parts = append(parts, "ahead of it in the queue: "+plural.Count(lower, "user")+" holding no more, with past use counted")
	}
	if earlier > 0 {
		parts = append(parts, "ahead of it from the same user: "+plural.Count(earlier, "task")+" of older or higher-priority jobs")
	}
	return parts
}

func percent(fraction float64) string { return fmt.Sprintf("%.3g%%", 100*fraction) }
