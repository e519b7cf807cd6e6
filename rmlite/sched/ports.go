package sched

import (
	"math"
	"time"

	"github.com/rung/rung/internal/resource"
)

// ports counts in shares as any resource does. Nodes do not offer it, since the nodes of a host have the same ports.
var ports = resource.Counted("ports")

func withPorts(room resource.Room, count int) resource.Room {
	if count == 0 {
		return room
	}
	return room.With(ports, int64(count))
}

// withPorts adds the ports of every host to some room of the whole cluster.
func (s *Scheduler) withPorts(room resource.Room) resource.Room {
	return withPorts(room, s.ports*len(s.hosts))
}

// inService is how much of a resource there is for new tasks, were the cluster idle.
func (s *Scheduler) inService(d resource.Dimension) int64 {
	if d == ports {
		return int64(s.ports * len(s.hosts))
	}
	return s.total.Amount(d)
}

// host is the ports of one address. Agents that share a host share its ports too.
type host struct {
	nodes []*node
	held  map[uint32]bool
	last  uint32
}

// SetPorts bounds the ports that tasks are allotted. Those that are held outside the range count until they are freed.
func (s *Scheduler) SetPorts(first, last uint32) {
	s.firstPort, s.ports, s.resized = first, int(last-first)+1, true
	s.rewind()
}

// AdoptPorts records the ports that an adopted slot was allotted.
func (s *Scheduler) AdoptPorts(slot *Slot, address string, allotted []uint32) {
	slot.host, slot.Ports = s.host(address), allotted
	for _, port := range allotted {
		slot.host.held[port] = true
	}
}

func (s *Scheduler) host(address string) *host {
	if s.hosts[address] == nil {
		s.hosts[address] = &host{held: map[uint32]bool{}}
	}
	return s.hosts[address]
}

func (s *Scheduler) leaveHost(n *node) {
	if h := n.host; h != nil {
		if h.nodes, n.host = without(h.nodes, n), nil; len(h.nodes)+len(h.held) == 0 {
			delete(s.hosts, n.Address)
		}
	}
}

// portsFor is for how many tasks of the class the node has free ports.
func (s *Scheduler) portsFor(c *class, n *node) int {
	if c.ports == 0 {
		return math.MaxInt32
	}
	return max(0, s.portsOpenTo(c, n.host)) / c.ports
}

// portsOpenTo counts the host's ports that are free, and not reserved for another class.
func (s *Scheduler) portsOpenTo(c *class, h *host) int {
	free := s.ports - len(h.held)
	for _, n := range h.nodes {
		if n.isReserved() {
			free -= int(s.keptFrom(c, n).Amount(ports))
		}
	}
	return free
}

// reservablePorts is for how many tasks of the class the node will have ports, once the tasks that are expected to end in time have.
func (s *Scheduler) reservablePorts(c *class, n *node, patience time.Duration) int {
	if c.ports == 0 {
		return math.MaxInt32
	}
	free := s.ports - len(n.host.held)
	for _, other := range n.host.nodes {
		if r := other.reservation; r != nil && r.class != c && (other != n || !n.openTo(c)) {
			free -= r.tasks * r.class.ports
		}
		free -= int(other.promised.Amount(ports))
		for _, slot := range other.slots {
			if len(slot.Ports) > 0 && slot.expectedLeft(s.now) <= patience {
				free += len(slot.Ports)
			}
		}
	}
	return max(0, free) / c.ports
}

// unpromisedPorts counts the ports that the host will have once its preempted tasks have stopped, and that nobody is promised.
func (s *Scheduler) unpromisedPorts(h *host) int {
	free := s.ports - len(h.held)
	for _, n := range h.nodes {
		free += int(n.leaving.Amount(ports) - n.promised.Amount(ports))
	}
	return free
}

// allotPorts goes round the range, so that a port just freed has time to leave TIME_WAIT.
func (s *Scheduler) allotPorts(slot *Slot) {
	h := slot.node.host
	for slot.host = h; len(slot.Ports) < slot.Demand.ask.Ports; {
		if h.last++; h.last < s.firstPort || h.last >= s.firstPort+uint32(s.ports) {
			h.last = s.firstPort
		}
		if !h.held[h.last] {
			h.held[h.last], slot.Ports = true, append(slot.Ports, h.last)
		}
	}
}

func (s *Scheduler) freePorts(slot *Slot) {
	if len(slot.Ports) == 0 {
		return
	}
	for _, port := range slot.Ports {
		delete(slot.host.held, port)
	}
	s.touchHost(slot.host)
}

func (s *Scheduler) touchHost(h *host) {
	for _, n := range h.nodes {
		s.touch(n)
	}
}

// portBudget counts places on several nodes, so that those of one host do not count its ports twice.
type portBudget map[*host]int

// take returns how many of a node's places are left, if its host has ports for so many tasks in all.
func (b portBudget) take(n *node, places, tasks int) int {
	places = min(places, tasks-b[n.host])
	b[n.host] += places
	return places
}
