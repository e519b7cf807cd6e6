package sched

import (
	"path"
	"slices"
	"strings"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// needs is what a node must have, apart from room.
type needs struct {
	pin      string
	labels   map[string]string
	mounts   []string
	features []string
	avoid    []string
	within   *queue
}

func (s *Scheduler) needsOf(ask Ask) needs {
	return needs{ask.Node, ask.Labels, ask.Mounts, ask.Features, slices.Sorted(slices.Values(ask.Avoid)), s.findQueue(ask.Queue)}
}

func (w *needs) metBy(n *node) bool {
	return w.allows(n) && w.accepts(n) && w.within.uses(n) && w.labelled(n) && w.mounted(n) && w.missingFeature(n) == ""
}
func (w *needs) allows(n *node) bool { return w.pin == "" || w.pin == n.Name }

func (w *needs) accepts(n *node) bool {
	_, avoided := slices.BinarySearch(w.avoid, n.Name)
	return !avoided
}

// uses reports whether the node is open to the queue and all above it. No queue at all uses every node.
func (q *queue) uses(n *node) bool {
	for ; q != nil; q = q.parent {
		if q.nodes != nil && !q.nodes[n] {
			return false
		}
	}
	return true
}

func (w *needs) labelled(n *node) bool {
	if len(w.labels) == 0 {
		return true
	}
	for key, want := range w.labels {
		if value, ok := n.Labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}

func (w *needs) mounted(n *node) bool {
	for _, wanted := range w.mounts {
		if longestAbove(wanted, n.Mounts) <= longestAbove(wanted, n.FailingMounts) {
			return false
		}
	}
	return true
}

// brokenMount returns the allowed mount whose failing check keeps the demand off a node, or nothing.
func (w *needs) brokenMount(n *node) string {
	for _, wanted := range w.mounts {
		if length := longestAbove(wanted, n.FailingMounts); length > 0 && length >= longestAbove(wanted, n.Mounts) {
			return n.FailingMounts[slices.IndexFunc(n.FailingMounts, func(dir string) bool { return len(dir) == length && under(wanted, dir) })]
		}
	}
	return ""
}

// longestAbove is the length of the longest of the directories that hold a path, or 0 if none does.
func longestAbove(wanted string, dirs []string) (length int) {
	for _, dir := range dirs {
		if under(wanted, dir) {
			length = max(length, len(dir))
		}
	}
	return length
}

// missingFeature returns the first feature that is needed and that the node's agent is too old for.
func (w *needs) missingFeature(n *node) string {
	for _, feature := range w.features {
		if !slices.Contains(n.Features, feature) {
			return feature
		}
	}
	return ""
}

func under(wanted, allowed string) bool {
	allowed = path.Clean(allowed)
	rest, ok := strings.CutPrefix(path.Clean(wanted), allowed)
	return ok && (rest == "" || rest[0] == '/' || allowed == "/")
}

func (n *node) takes(l lane.Lane) bool {
	return n.Accepts == AcceptsAll || n.Accepts == AcceptsCleanup && l == lane.Cleanup
}

// couldRun reports whether the node's ordinary room would take a task of the class if the work on it ended.
func (s *Scheduler) couldRun(c *class, n *node) bool {
	if !c.size.Fits(n.Room) || !n.takes(c.lane) || !c.metBy(n) || c.ports > s.ports || s.tooLateFor(c, n) {
		return false
	}
	return !c.master || n.clearings == 0 && s.admitsMaster(c, n)
}

// fitsReserve reports whether the node's reserve admits a task of the class now.
func (c *class) fitsReserve(n *node) bool {
	if c.lane != lane.Cleanup || !lane.SuitsReserve(c.size, c.timeLimit, n.Reserve) {
		return false
	}
	all, own := c.size, c.size
	for _, slot := range n.inReserve {
		all = all.Add(slot.size())
		if slot.Demand.ask.User == c.cleanupUser {
			own = own.Add(slot.size())
		}
	}
	return all.Fits(n.Reserve) && own.Fits(lane.UserShare(n.Reserve))
}

// places is how many tasks of the class the node can start now, at least.
func (s *Scheduler) places(c *class, n *node) int {
	if n == nil {
		return 0
	}
	if c.lane == lane.Cleanup && n.takes(c.lane) && c.metBy(n) && c.fitsReserve(n) && s.welcome(c.only, n) {
		return min(1, s.portsFor(c, n))
	}
	free := n.free()
	if !c.size.Fits(free) || len(n.backlog) > 0 && c.lane == lane.Work || c.lane == lane.Cleanup && !s.mayOverflow(c, 1) {
		return 0
	}
	if n.isReserved() {
		free = free.Sub(s.keptFrom(c, n))
	}
	if !c.size.Fits(free) || !s.couldRun(c, n) || !s.welcome(c.only, n) {
		return 0
	}
	count := min(c.heldBy(free), s.portsFor(c, n))
	if c.master {
		count = min(count, 1)
	}
	if n.Limit > 0 && c.lane != lane.Cleanup {
		count = min(count, max(0, n.Limit-len(n.slots)-len(n.backlog)))
	}
	return count
}

// hasPlace moves the class's cursor to the first node that can start one of its tasks, if there is one.
func (s *Scheduler) hasPlace(c *class) bool {
	if c.lane != lane.Cleanup {
		c.cursor = max(c.cursor, s.firstVacancy(c))
	}
	for ; c.cursor < len(s.log); c.cursor++ {
		if n := s.log[c.cursor]; n != nil && s.places(c, n) > 0 {
			return true
		}
	}
	return false
}

// firstVacancy is a position in the log before which no node has room for the class. Most of the search is shared
// with the other classes of its size.
func (s *Scheduler) firstVacancy(c *class) int {
	v := c.vacancy
	if c.timeLimit > 0 || c.isPromised() || c.front != 0 { // It may be let into room that is reserved for others.
		for v.free < len(s.log) && (s.log[v.free] == nil || !c.size.Fits(s.log[v.free].free())) {
			v.free++
		}
		return v.free
	}
	for v.unreserved < len(s.log) && (s.log[v.unreserved] == nil || !c.size.Fits(s.log[v.unreserved].unreserved())) {
		v.unreserved++
	}
	first := v.unreserved
	for _, r := range c.reservations {
		if r.node.logged >= c.cursor {
			first = min(first, r.node.logged)
		}
	}
	return first
}

// unreserved is the node's free room, less what is reserved.
func (n *node) unreserved() resource.Room {
	if n.reservation == nil {
		return n.free()
	}
	return n.free().Sub(n.reservation.class.size.Times(n.reservation.tasks))
}

// ready reports whether the class may start a task, or a whole gang, and there is room for it.
func (s *Scheduler) ready(c *class) bool {
	if !s.hasPlace(c) || !s.mayGrow(c, c.unit()) {
		return false
	}
	if c.gang == 0 {
		return true
	}
	// Only nodes that changed since the last count can have made up what was lacking.
	for ; c.lacked > 0 && c.counted < len(s.log); c.counted++ {
		c.lacked -= s.places(c, s.log[c.counted])
	}
	if c.lacked <= 0 {
		c.lacked, c.counted = s.lacking(c, nil), len(s.log)
	}
	return c.lacked == 0
}

// lacking is the number of a gang's members for which there is no place that d welcomes.
func (s *Scheduler) lacking(c *class, d *Demand) int {
	return c.gang - s.countPlaces(c, d, c.gang)
}

// countPlaces counts, up to most, the places for the class on nodes that d welcomes.
func (s *Scheduler) countPlaces(c *class, d *Demand, most int) int {
	count, budget := 0, portBudget{}
	for i := c.cursor; i < len(s.log) && count < most; i++ {
		n := s.log[i]
		if places := s.places(c, n); places > 0 && s.welcome(d, n) {
			count += budget.take(n, places, s.portsFor(c, n))
		}
	}
	return min(count, most)
}
