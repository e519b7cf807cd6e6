package sched

import (
	"cmp"
	"slices"
	"time"
)

// A Snapshot is what decides a scheduler's next moves, at one moment. It is quick to take, and another goroutine can
// make a second scheduler from it and run that ahead of time.
type Snapshot struct {
	at           time.Time
	config       Config
	firstPort    uint32
	ports        int
	turn         uint64
	nodes        []Node
	queues       []queueState
	demands      []demandState
	slots        []slotState
	reservations []reservationState
	// log has the names of the nodes, in the order in which they last changed.
	log []string

	sharesFound, sharesAt time.Time
}

type queueState struct {
	name        string
	hasChildren bool
	past        past
	served      uint64
	preemptAt   time.Time
	users       []userState
}

type userState struct {
	name                                           string
	past                                           past
	served                                         uint64
	waitingSince, shortSince, starvedSince, takeAt time.Time
}

type demandState struct {
	ask                    *Ask // which never changes
	serial                 uint64
	waiting, ended         int
	waitingSince, servedAt time.Time
	mean, longest          time.Duration
}

type slotState struct {
	ask             *Ask
	node, address   string
	ports           []uint32
	turn            uint64
	placedAt, since time.Time
	// leaving is set if it is being preempted, or is in a backlog. In the copy its task waits.
	leaving bool
}

type reservationState struct {
	// ask is that of the first demand in the reservation's class.
	ask   *Ask
	node  string
	tasks int
	firm  bool
	since time.Time
}

// Snapshot notes the scheduler's state. open has every demand that is not closed.
func (s *Scheduler) Snapshot(open []*Demand, now time.Time) *Snapshot {
	shot := &Snapshot{at: now, config: s.config, firstPort: s.firstPort, ports: s.ports, turn: s.turn, sharesFound: s.sharesFound, sharesAt: s.sharesAt}
	for _, d := range open {
		shot.demands = append(shot.demands, demandState{&d.ask, d.serial, d.waiting, d.ended, d.waitingSince, d.servedAt, d.mean, d.longest})
	}
	for _, n := range s.nodes {
		shot.nodes = append(shot.nodes, n.Node)
		for _, r := range n.reservations() {
			if len(r.class.lines) > 0 {
				shot.reservations = append(shot.reservations, reservationState{&r.class.head().ask, n.Name, r.tasks, r.firm, r.since})
			}
		}
		for _, slots := range [][]*Slot{n.slots, n.backlog} {
			for _, slot := range slots {
				shot.slots = append(shot.slots, slotState{&slot.Demand.ask, n.Name, n.Address, slot.Ports, slot.turn, slot.placedAt, slot.since, slot.preempted || slot.Backlog})
			}
		}
	}
	for _, n := range s.log {
		if n != nil {
			shot.log = append(shot.log, n.Name)
		}
	}
	for _, top := range s.root.children {
		top.each(func(q *queue) {
			state := queueState{name: q.Name, hasChildren: q.hasChildren, past: *q.past, served: q.rank.served, preemptAt: q.preemptAt}
			for _, u := range q.users {
				state.users = append(state.users, userState{u.name, *u.past, u.rank.served, u.waitingSince, u.shortSince, u.starvedSince, u.takeAt})
			}
			shot.queues = append(shot.queues, state)
		})
	}
	return shot
}

// Patience is the longest that a waiting task may have to wait before time alone gets it room.
func (shot *Snapshot) Patience() time.Duration {
	longest := max(shot.config.PreemptAfter, shot.config.RetryWait, shot.config.HostWait+shot.config.RackWait)
	note := func(wait Wait) {
		if wait != Never {
			longest = max(longest, time.Duration(wait))
		}
	}
	note(shot.config.PreemptUsersAfter)
	for entry := range shot.config.AllQueues() {
		if entry.PreemptUsersAfter != nil {
			note(*entry.PreemptUsersAfter)
		}
	}
	return longest
}

// Detached returns the ask without what would call back into the RM.
func (a Ask) Detached() Ask {
	a.Barred, a.HostsOf = nil, nil
	return a
}

// Since is when the slot's task started, or else when it got its room.
func (slot *Slot) Since() time.Time { return slot.since }

// Copy makes a scheduler in the noted state, and returns it with its demands and slots. It keeps no backlogs.
func (shot *Snapshot) Copy() (*Scheduler, []*Demand, []*Slot) {
	config := shot.config
	config.Backlog = 0
	s := New(config)
	s.now, s.firstPort, s.ports, s.turn = shot.at, shot.firstPort, shot.ports, shot.turn
	for _, n := range shot.nodes {
		s.SetNode(n)
	}
	var demands []*Demand
	copies, waiting := map[*Ask]*Demand{}, map[*Demand]int{}
	copyOf := func(ask *Ask) *Demand {
		if copies[ask] == nil {
			copies[ask] = s.Open(ask.Detached(), shot.at)
			demands = append(demands, copies[ask])
		}
		return copies[ask]
	}
	noted := slices.SortedFunc(slices.Values(shot.demands), func(a, b demandState) int { return cmp.Compare(a.serial, b.serial) })
	for _, state := range noted {
		waiting[copyOf(state.ask)] = state.waiting
	}
	var slots []*Slot
	for _, state := range shot.slots {
		d := copyOf(state.ask)
		if state.leaving {
			waiting[d]++
			continue
		}
		slot := s.Adopt(d, 0, state.node, state.placedAt, true)
		slot.since, slot.turn = state.since, state.turn
		s.AdoptPorts(slot, state.address, state.ports)
		slots = append(slots, slot)
	}
	for _, d := range demands {
		s.SetWaiting(d, waiting[d], shot.at)
	}
	for _, state := range noted {
		d := copies[state.ask]
		d.ended, d.mean, d.longest = state.ended, state.mean, state.longest
		if state.waiting > 0 {
			d.waitingSince, d.servedAt = state.waitingSince, state.servedAt
		}
	}
	s.rescale()
	for _, state := range shot.queues {
		s.restoreQueue(state)
	}
	s.rankAll()
	for _, state := range shot.reservations {
		s.restoreReservation(state, copyOf(state.ask))
	}
	for _, name := range shot.log {
		s.touch(s.byName[name])
	}
	s.sharesFound, s.sharesAt = shot.sharesFound, shot.sharesAt
	return s, demands, slots
}

func (s *Scheduler) restoreQueue(state queueState) {
	q := s.findQueue(state.name)
	if state.hasChildren {
		q = s.parents[state.name]
	}
	if q == nil {
		return
	}
	*q.past, q.rank.served, q.preemptAt = state.past, state.served, state.preemptAt
	for _, noted := range state.users {
		if u := q.users[noted.name]; u != nil {
			*u.past, u.rank.served = noted.past, noted.served
			u.waitingSince, u.shortSince, u.starvedSince, u.takeAt = noted.waitingSince, noted.shortSince, noted.starvedSince, noted.takeAt
		}
	}
}

func (s *Scheduler) restoreReservation(state reservationState, d *Demand) {
	if state.firm && d.class.only == nil {
		s.move(d, s.classOfOne(d))
	}
	if c := d.class; c.reservedFor+state.tasks <= c.mostReserved() && (len(c.reservations) == 0 || c.isPromised() == state.firm) {
		s.addReservation(&reservation{class: c, node: s.byName[state.node], tasks: state.tasks, firm: state.firm, since: state.since})
	}
}
