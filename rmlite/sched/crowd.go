package sched

import (
	"iter"

	"github.com/rung/rung/internal/resource"
)

// A crowd is the room that some masters take on each node, and in each user's and queue's books.
type crowd struct {
	onNode map[*node]resource.Room
	inBook map[*tally]resource.Room
}

// crowdOf leaves out the masters that are being preempted.
func crowdOf(masters iter.Seq[*Slot]) crowd {
	c := crowd{map[*node]resource.Room{}, map[*tally]resource.Room{}}
	for master := range masters {
		if !master.preempted {
			c.add(master, 1)
		}
	}
	return c
}

// add puts a master in (count is 1), or takes it out (-1).
func (c crowd) add(master *Slot, count int) {
	size := master.size().Times(count)
	c.onNode[master.node] = c.onNode[master.node].Add(size)
	for _, book := range master.Demand.user.books {
		c.inBook[book] = c.inBook[book].Add(size)
	}
}

// fit returns those of the nodes on which the demand's next task or gang fits beside the crowd, or nil if they or a cap
// leave too little. room is what a node has for tasks and masters together.
func (c crowd) fit(d *Demand, nodes []*node, room func(*node) resource.Room) (found []*node) {
	for _, a := range d.user.allowances() {
		if !a.limit.Allows(d.unitSize().Add(c.inBook[a.tally])) {
			return nil
		}
	}
	left := d.home.unit()
	for _, n := range nodes {
		if places := d.home.heldBy(room(n).Sub(c.onNode[n])); places > 0 && d.home.metBy(n) {
			found, left = append(found, n), left-places
		}
		if left <= 0 {
			return found
		}
	}
	return nil
}

// crowdedOut reports whether the masters alone keep the demand's next task or gang from starting.
func (s *Scheduler) crowdedOut(d *Demand, masters crowd) bool {
	room := func(n *node) resource.Room {
		if !s.couldRun(d.home, n) || d.barred(n) {
			return resource.Room{}
		}
		return n.Room
	}
	return masters.fit(d, s.nodes, room) == nil && crowd{}.fit(d, s.nodes, room) != nil
}

// expectedRoom is what the demand can expect of a node, if the masters there left.
func (s *Scheduler) expectedRoom(d *Demand, n *node) resource.Room {
	if !s.couldRun(d.home, n) || d.barred(n) {
		return resource.Room{}
	}
	return s.freeWithin(n, s.patience(d.home, d.servedAt)).Add(n.masters)
}
