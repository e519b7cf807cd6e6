package sched

import (
	"cmp"
	"math"
	"slices"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// searchLooks bounds the nodes and slots that one Schedule looks at in order to preempt. The claim in hand is finished.
const searchLooks = 2_000_000

// A victimSearch serves the claims of one Schedule, which share its list of slots.
type victimSearch struct {
	s *Scheduler
	// slots are those that could be preempted, in the order in which they are taken. They are listed on first use.
	slots  []*Slot
	listed bool
	looks  int
}

func (v *victimSearch) spent() bool { return v.looks > searchLooks }

// preemptible lists the slots that may be preempted, node by node.
func (s *Scheduler) preemptible() (slots []*Slot) {
	for _, n := range s.nodes {
		for _, slot := range n.slots {
			if ask := &slot.Demand.ask; ask.Preemptible && ask.Lane != lane.Cleanup && !slot.preempted {
				slots = append(slots, slot)
			}
		}
	}
	return slots
}

// takenFirst puts the newest slots first, and those of attached runs last.
func takenFirst(a, b *Slot) int {
	if attached := a.Demand.ask.Attached; attached != b.Demand.ask.Attached {
		if attached {
			return 1
		}
		return -1
	}
	return cmp.Or(b.placedAt.Compare(a.placedAt), cmp.Compare(b.turn, a.turn))
}

// take stops the slots that make room for as many of the claim's tasks as it can, and promises that room to the
// demand. It reports whether there was room for any.
func (v *victimSearch) take(c claim) bool {
	if c.tasks == 0 || v.spent() {
		return false
	}
	if !v.listed {
		v.slots, v.listed = v.s.preemptible(), true
		slices.SortFunc(v.slots, takenFirst)
	}
	for len(v.slots) > 0 && v.slots[0].preempted {
		v.slots = v.slots[1:]
	}
	for c.tasks > 0 {
		e := v.s.planEviction(c, v.slots)
		if v.looks += e.looks; e.found == c.tasks {
			v.s.carryOut(e)
			return true
		}
		// A plan for fewer tasks may need fewer victims.
		e.undo()
		c.tasks = e.found - e.found%e.class.unit()
	}
	return false
}

// couldTake reports whether take would find room for the claim's next task or gang. It changes nothing.
func (s *Scheduler) couldTake(c claim) bool {
	if c.tasks == 0 {
		return false
	}
	c.tasks = c.demand.class.unit()
	e := s.planEviction(c, s.preemptible())
	e.undo()
	return e.found == c.tasks
}

// An eviction is a plan to free room for a claim. Its victims count as preempted until it is undone, but nothing is
// stopped until it is carried out.
type eviction struct {
	claim
	s       *Scheduler
	class   *class
	found   int // tasks that have room
	sites   []*site
	byNode  map[*node]*site
	victims []*Slot
	looks   int
}

// A site is a node on which an eviction makes room. For tasks with ports, it is all the nodes of one host.
type site struct {
	nodes []*node // those that could run the tasks
	tasks int
	// pending has slots that are not yet enough to make room for another task, and spare the room that they hold.
	pending []*Slot
	spare   resource.Room
}

func (s *Scheduler) planEviction(c claim, slots []*Slot) *eviction {
	e := &eviction{claim: c, s: s, class: c.demand.class, byNode: map[*node]*site{}, looks: len(s.nodes)}
	for _, a := range e.class.queue.caps {
		e.tasks = e.freeCap(a, slots)
	}
	for i := 0; i < len(s.nodes) && e.found < e.tasks; i++ {
		if n := s.nodes[i]; e.class.size.Fits(n.unpromised()) {
			e.count(e.siteOf(n))
		}
	}
	for i := 0; i < len(slots) && e.found < e.tasks; i++ {
		if e.looks++; e.mayTake(slots[i]) {
			e.consider(e.siteOf(slots[i].node), slots[i])
		}
	}
	return e
}

// mayTake reports whether the slot yields to the claim, and no guarantee that is not also the claim's covers it.
func (e *eviction) mayTake(slot *Slot) bool {
	if slot.preempted || !e.yields(slot) {
		return false
	}
	for q := slot.Demand.user.queue; !q.contains(e.class.queue); q = q.parent {
		if q.guarantees(slot.load(), q.staying()) {
			return false
		}
	}
	return true
}

// freeCap takes slots until a cap has room for the tasks, and returns for how many it has.
func (e *eviction) freeCap(a *allowance, slots []*Slot) int {
	fits := func(tasks int) bool { return a.limit.Admits(a.staying().Add(a.promised), e.class.load.Times(tasks)) }
	for i := 0; i < len(slots) && !fits(e.tasks); i++ {
		if e.looks++; !a.covers(slots[i].Demand.user) || !e.mayTake(slots[i]) {
			continue
		}
		needed := a.staying().Add(a.promised).Add(e.class.load.Times(e.tasks))
		if slots[i].load().ShareOf(needed.Sub(a.limit.Trim(needed))) > 0 {
			slots[i].countPreempted(1)
			e.victims = append(e.victims, slots[i])
		}
	}
	tasks := e.tasks
	for tasks > 0 && !fits(tasks) {
		tasks--
	}
	return tasks
}

func (e *eviction) siteOf(n *node) *site {
	if at := e.byNode[n]; at != nil {
		return at
	}
	at, together := &site{}, []*node{n}
	if e.class.ports > 0 {
		together = n.host.nodes
	}
	for _, n := range together {
		e.byNode[n] = at
		if e.s.suits(e.demand, n) && (n.reservation == nil || e.displaces(n.reservation)) {
			at.nodes = append(at.nodes, n)
		}
	}
	return at
}

// displaces reports whether the claim goes before a reservation. For a share, a user's own other tasks do not give way.
func (e *eviction) displaces(r *reservation) bool {
	c := r.class
	return c == e.class || c.lane != lane.Cleanup && e.urgent && (e.cause == ForGuarantee || c.head().user != e.demand.user)
}

// unpromised is the room that the node will have once its preempted tasks have stopped, and that nobody is promised.
func (n *node) unpromised() resource.Room { return n.free().Add(n.leaving).Sub(n.promised) }

// fit is how many tasks the site will have room for.
func (e *eviction) fit(at *site) (tasks int) {
	for _, n := range at.nodes {
		tasks += min(e.class.heldBy(n.unpromised()), math.MaxInt16)
	}
	if tasks > 0 && e.class.ports > 0 {
		tasks = min(tasks, e.s.unpromisedPorts(at.nodes[0].host)/e.class.ports)
	}
	return tasks
}

// count adds the room that the site has gained to what the eviction has found.
func (e *eviction) count(at *site) {
	if more := min(e.tasks-e.found, e.fit(at)-at.tasks); more > 0 {
		if at.tasks == 0 {
			e.sites = append(e.sites, at)
		}
		at.tasks, e.found = at.tasks+more, e.found+more
	}
}

// consider adds a slot to those that might be stopped at its site. Once they make room for another task, those of
// them that are needed become victims.
func (e *eviction) consider(at *site, slot *Slot) {
	at.pending, at.spare = append(at.pending, slot), at.spare.Add(slot.size())
	if len(at.nodes) == 0 || len(at.nodes) == 1 && e.class.heldBy(at.nodes[0].unpromised().Add(at.spare)) <= at.tasks {
		return
	}
	var chosen []*Slot
	for _, slot := range at.pending {
		if e.looks++; e.mayTake(slot) {
			slot.countPreempted(1)
			chosen = append(chosen, slot)
		}
	}
	enough := e.fit(at) > at.tasks
	for _, slot := range slices.Backward(chosen) {
		if slot.countPreempted(-1); enough && e.fit(at) <= at.tasks {
			slot.countPreempted(1)
			e.victims = append(e.victims, slot)
			at.pending, at.spare = without(at.pending, slot), at.spare.Sub(slot.size())
		}
	}
	e.count(at)
}

func (e *eviction) undo() {
	for _, slot := range e.victims {
		slot.countPreempted(-1)
	}
}

// carryOut gives the demand a class of its own, so that no other can use the room that is promised to it.
func (s *Scheduler) carryOut(e *eviction) {
	for _, slot := range e.victims {
		s.preempt(slot, e.cause)
	}
	// It has waited for its preferred hosts all along, and must not decline the room that is freed for it.
	e.demand.declinedAt = e.demand.waitingSince
	c := e.class
	if c.only == nil {
		c = s.classOfOne(e.demand)
	} else if !c.isPromised() {
		s.cancelReservations(c)
	}
	for _, at := range e.sites {
		for _, n := range at.nodes {
			if tasks := min(at.tasks, c.heldBy(n.unpromised())); tasks > 0 {
				s.addReservation(&reservation{class: c, node: n, tasks: tasks, firm: true, since: s.now})
				at.tasks -= tasks
			}
		}
	}
	s.move(e.demand, c)
	s.changed = true
}
