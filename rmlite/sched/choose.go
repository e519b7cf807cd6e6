package sched

import (
	"iter"
	"slices"
	"time"

	"github.com/rung/rung/internal/lane"
)

const (
	// lookahead is how many nodes with room are compared before a demand takes the best so far.
	lookahead = 16
	// shortLog is the length of log that is cheaper to read whole than to search rack by rack.
	shortLog = 128
)

// distance is how far a node is from where a demand would like to run.
type distance int

const (
	onHost distance = iota
	onRack
	anywhere
)

// The cost of a node is the sum of what is wrong with it. Each fault outweighs all of those below it.
const (
	costAvoided   = 1 << 44
	costAiling    = 1 << 43
	costDistance  = 1 << 40
	costStranding = 1 << 39 // work without GPUs on the last cores of a node with free ones
	costSibling   = 1 << 2  // for each task of a spread stage on the same rack
	costLastWhole = 1 << 1  // a master on the largest node that has none
	costOrdinary  = 1       // a cleanup that misses the reserve, or a master that is the first on its node
)

func (d *Demand) local() bool {
	return len(d.ask.PreferHosts)+len(d.ask.PreferRacks)+len(d.window.tasks) > 0
}

func (s *Scheduler) distance(d *Demand, n *node) distance {
	if len(d.window.tasks) > 0 && d.retryFor(n, s.now) < 0 {
		return d.window.distance(n)
	}
	if len(d.ask.PreferHosts)+len(d.ask.PreferRacks) == 0 || slices.Contains(d.ask.PreferHosts, n.Name) {
		return onHost
	}
	for name := range s.preferredRacks(d) {
		if name == n.Rack {
			return onRack
		}
	}
	return anywhere
}

// preferredRacks yields the racks that the demand names, and those of the hosts that it names.
func (s *Scheduler) preferredRacks(d *Demand) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, name := range d.ask.PreferRacks {
			if !yield(name) {
				return
			}
		}
		for _, host := range d.ask.PreferHosts {
			if n := s.byName[host]; n != nil && !yield(n.Rack) {
				return
			}
		}
	}
}

// reach is how far the demand will go now, and when it will go further. A cleanup never waits for locality.
func (s *Scheduler) reach(d *Demand) (distance, time.Time) {
	if !d.local() || d.ask.Lane == lane.Cleanup {
		return anywhere, time.Time{}
	}
	until := d.declinedAt
	if until.IsZero() {
		until = s.now
	}
	if len(d.ask.PreferHosts)+len(d.window.tasks) > 0 {
		if until = until.Add(s.config.HostWait); s.now.Before(until) {
			return onHost, until
		}
	}
	if until = until.Add(s.config.RackWait); s.now.Before(until) {
		return onRack, until
	}
	return anywhere, time.Time{}
}

// welcome reports whether the demand would send a task to the node now. No demand at all welcomes every node.
func (s *Scheduler) welcome(d *Demand, n *node) bool {
	if d == nil {
		return true
	}
	if d.barred(n) || s.overruns(d, n) || len(d.retries) > 0 && len(d.retries) == d.waiting && d.retryFor(n, s.now) < 0 {
		return false
	}
	reach, _ := s.reach(d)
	return reach == anywhere || s.distance(d, n) <= reach
}

// relentsAt is when the demand may next welcome a node that it declines now.
func (s *Scheduler) relentsAt(d *Demand) time.Time {
	_, at := s.reach(d)
	for _, r := range d.retries[:min(len(d.retries), retryLookahead)] {
		if s.now.Before(r.until) {
			at = earlier(at, r.until)
		}
	}
	return earlier(at, s.now.Add(reviewEvery))
}

func (s *Scheduler) cost(d *Demand, n *node) int64 {
	cost := int64(s.distance(d, n))*costDistance + int64(d.perRack[n.Rack])*costSibling
	if len(d.retries) > 0 && slices.Contains(d.retries[0].avoid, n.Name) {
		cost += costAvoided
	}
	if n.Room.GPUs > 0 && n.strandsGPUs(d.ask.Size) && !d.class.fitsReserve(n) {
		cost += costStranding
	}
	if d.ask.Master {
		cost += s.costOfMaster(n)
	}
	if d.ask.Lane == lane.Cleanup {
		if n.Accepts != AcceptsAll || n.Limit > 0 {
			cost += costAiling
		}
		if !d.class.fitsReserve(n) {
			cost += costOrdinary
		}
	}
	return cost
}

// search is the best node so far for a demand's next task.
type search struct {
	s    *Scheduler
	d    *Demand
	best *node
	cost int64
}

// try reports whether the node could take the task.
func (f *search) try(n *node) bool {
	if f.s.places(f.d.class, n) == 0 || f.d.taken[n] || !f.s.welcome(f.d, n) {
		return false
	}
	if cost := f.s.cost(f.d, n); f.best == nil || cost < f.cost {
		f.best, f.cost = n, cost
	}
	return true
}

func (f *search) perfect() bool { return f.best != nil && f.cost == 0 }

func (f *search) tryRack(r *rack) {
	for range r.nodes {
		r.next = (r.next + 1) % len(r.nodes)
		if f.try(r.nodes[r.next]) {
			return
		}
	}
}

// tryPreferred goes straight to the nodes that the demand would like.
func (f *search) tryPreferred() {
	s, d := f.s, f.d
	for _, host := range d.ask.PreferHosts {
		f.try(s.byName[host])
	}
	for _, task := range d.window.tasks[:min(len(d.window.tasks), lookahead)] {
		for _, host := range task.hosts {
			f.try(s.byName[host])
		}
	}
	for name := range s.preferredRacks(d) {
		if i, found := s.findRack(name); found && !f.perfect() {
			f.tryRack(s.racks[i])
		}
	}
	for i := 0; d.ask.Master && i < len(s.nodes) && !f.perfect(); i++ {
		if s.nodes[i].hasMasters() {
			f.try(s.nodes[i])
		}
	}
	for i := 0; d.ask.Spread && i < len(s.racks) && !f.perfect(); i++ {
		r := s.racks[(i+d.running)%len(s.racks)]
		if f.best == nil || int64(d.perRack[r.name])*costSibling < f.cost {
			f.tryRack(r)
		}
	}
}

// choose returns the node for the demand's next task, or nil if it declines all that have room. Among equals it
// takes the one that has been left alone longest, which spreads tasks over the nodes.
func (s *Scheduler) choose(d *Demand) *node {
	s.hasPlace(d.class)
	f, rest := search{s: s, d: d}, s.log[d.class.cursor:]
	left, spared := shortLog, 0
	if len(rest) > shortLog {
		f.tryPreferred()
		left = lookahead
	}
	for i := 0; i < len(rest) && left > 0 && !f.perfect(); i++ {
		switch n := rest[i]; {
		case !f.try(n):
		case spared < sparedNodes && n.Room.GPUs > 0 && n.strandsGPUs(d.ask.Size):
			spared++
		default:
			left--
		}
	}
	return f.best
}
