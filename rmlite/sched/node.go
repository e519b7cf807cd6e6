package sched

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/internal/resource"
)

// Accepts says which new tasks a node takes.
type Accepts int

// What a node may accept.
const (
	AcceptsAll Accepts = iota
	AcceptsCleanup
	AcceptsNothing
)

// Node is what the scheduler is told of a node.
type Node struct {
	Name, Rack string
	// Address is where its ports are.
	Address       string
	Labels        map[string]string
	Room, Reserve resource.Room
	// Mounts are the allowed paths that are healthy, and FailingMounts the others. For each of a demand's paths,
	// the longest that holds it must be healthy.
	Mounts, FailingMounts []string
	// Features are what its agent can do.
	Features []string
	Accepts  Accepts
	// Away says that it is out of service, and not only paused.
	Away bool
	// Lost says that it no longer counts as part of the cluster.
	Lost bool
	// Limit is the most slots at once, from a throttle or probation; 0 is no limit. It does not hold up a cleanup.
	Limit int
	// ClosesAt, if set, is when its maintenance begins. It takes only cleanups, and tasks that will have ended by then.
	ClosesAt time.Time
}

type node struct {
	used        resource.Room // by slots; the backlog and the reserve are apart
	reservation *reservation
	promises    []*reservation // in the order in which they are served
	backlog     []*Slot        // in the order in which the node will start them
	Node

	// own is the room that it offers, to which Room adds the pool. pooled is the part of Room that is counted there.
	own, pooled resource.Room

	host      *host
	slots     []*Slot
	inReserve []*Slot // in the cleanup reserve
	masters   resource.Room
	// leaving is the load of its slots that are being preempted, and promised that of its promises.
	leaving, promised resource.Room
	brief             resource.Room // the part of used that short tasks hold
	logged            int           // its position in the log, or -1
	clearings         int           // that keep masters off it
	unlaunched        int           // its on-demand slots that have not started
	hungry            bool
	failing           bool
	known             bool // false while it has only been named by Adopt
}

type rack struct {
	name  string
	nodes []*node
	next  int // where the next search starts, so that the nodes take turns
}

// SetNode adds a node or changes it. Its room may shrink below what is in use.
func (s *Scheduler) SetNode(to Node) {
	s.outline = nil
	n := s.node(to.Name)
	if !n.known {
		s.nodes = append(s.nodes, n)
	}
	if !n.known || n.Rack != to.Rack {
		s.leaveRack(n)
		s.joinRack(n, to.Rack)
	}
	if !n.known || n.Address != to.Address {
		s.leaveHost(n)
		n.host = s.host(to.Address)
		n.host.nodes = append(n.host.nodes, n)
	}
	own := to.Room
	to.Room = own.Or(s.pool.room())
	s.resized = s.resized || n.Room != to.Room || n.Lost != to.Lost || n.Address != to.Address
	s.total, s.capacity = s.total.Sub(n.offered()), s.capacity.Sub(n.counted())
	relabelled := !n.known || !maps.Equal(n.Labels, to.Labels)
	n.Node, n.known, n.own, n.pooled = to, true, own, s.pool.part(to.Room)
	s.total, s.capacity = s.total.Add(n.offered()), s.capacity.Add(n.counted())
	if relabelled {
		s.assignToQueues(n)
	}
	s.cancelLapsed(n.reservations())
	s.promote(n)
	s.rewindMasters()
	s.touch(n)
}

// RemoveNode forgets a node. The caller releases its slots first.
func (s *Scheduler) RemoveNode(name string) {
	n := s.byName[name]
	if n == nil {
		return
	}
	s.total, s.capacity, s.resized = s.total.Sub(n.offered()), s.capacity.Sub(n.counted()), true
	n.Accepts = AcceptsNothing
	s.cancelLapsed(n.reservations())
	s.leaveRack(n)
	s.leaveHost(n)
	s.rewindMasters()
	s.unlog(n)
	s.nodes, s.outline = without(s.nodes, n), nil
	delete(s.byName, name)
	n.known, s.changed = false, true
	s.assignToQueues(n)
}

// Used returns the ordinary room that a node's tasks hold, and the number of its slots, with those in its reserve
// and its backlog.
func (s *Scheduler) Used(name string) (room resource.Room, slots int) {
	if n := s.byName[name]; n != nil {
		room = n.used
		room.Counts = room.Counts.Among(n.own.Counts)
		return room, n.count()
	}
	return resource.Room{}, 0
}

func (s *Scheduler) node(name string) *node {
	n := s.byName[name]
	if n == nil {
		n = &node{Node: Node{Name: name, Accepts: AcceptsNothing}, logged: -1}
		s.byName[name] = n
	}
	return n
}

func (n *node) free() resource.Room { return n.Room.Sub(n.used) }
func (n *node) count() int          { return len(n.slots) + len(n.backlog) + len(n.inReserve) }

func (n *node) offered() resource.Room {
	if n.Accepts != AcceptsAll {
		return resource.Room{}
	}
	return n.Room.Sub(n.pooled)
}

// counted is what the node adds to the cluster's capacity.
func (n *node) counted() resource.Room {
	if n.Lost {
		return resource.Room{}
	}
	return n.Room.Sub(n.pooled)
}

func (s *Scheduler) findRack(name string) (int, bool) {
	return slices.BinarySearchFunc(s.racks, name, func(r *rack, name string) int { return strings.Compare(r.name, name) })
}

func (s *Scheduler) joinRack(n *node, name string) {
	i, found := s.findRack(name)
	if !found {
		s.racks = slices.Insert(s.racks, i, &rack{name: name})
	}
	s.racks[i].nodes = append(s.racks[i].nodes, n)
}

func (s *Scheduler) leaveRack(n *node) {
	if i, found := s.findRack(n.Rack); found && n.known {
		if s.racks[i].nodes = without(s.racks[i].nodes, n); len(s.racks[i].nodes) == 0 {
			s.racks = slices.Delete(s.racks, i, i+1)
		}
	}
}

// touch moves a node to the end of the log, where every class will look at it again. It must follow anything
// that may let the node take a task that it could not take before.
func (s *Scheduler) touch(n *node) {
	s.changed, s.unswept = true, len(s.parked)
	if !n.known {
		return
	}
	s.unlog(n)
	if len(s.log) > 2*len(s.nodes)+len(s.classes)/16+64 {
		s.compactLog()
	}
	n.logged = len(s.log)
	s.log = append(s.log, n)
}

func (s *Scheduler) unlog(n *node) {
	if n.logged >= 0 {
		s.log[n.logged], n.logged = nil, -1
	}
}

func (s *Scheduler) compactLog() {
	moved := make([]int, len(s.log)+1)
	kept := 0
	for i, n := range s.log {
		if n != nil {
			s.log[kept], n.logged = n, kept
			kept++
		}
		moved[i+1] = kept
	}
	clear(s.log[kept:])
	s.log = s.log[:kept]
	for _, c := range s.classes {
		c.cursor, c.counted = moved[c.cursor], moved[c.counted]
	}
	for _, v := range s.vacancies {
		v.free, v.unreserved = moved[v.free], moved[v.unreserved]
	}
}

// without removes an element and keeps the order of the rest.
func without[T comparable](list []T, element T) []T {
	if i := slices.Index(list, element); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
