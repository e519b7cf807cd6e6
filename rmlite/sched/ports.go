package sched

import "math"

// host is the ports of one address. Agents that share a host share its ports too.
type host struct {
	nodes []*node
	held  map[uint32]bool
	last  uint32
}

// SetPorts bounds the ports that tasks are allotted. Those that are held outside the range count until they are freed.
func (s *Scheduler) SetPorts(first, last uint32) {
	s.firstPort, s.ports = first, int(last-first)+1
	s.rewind()
}

// AdoptPorts records the ports that an adopted slot was allotted.
func (s *Scheduler) AdoptPorts(slot *Slot, address string, ports []uint32) {
	slot.host, slot.Ports = s.host(address), ports
	for _, port := range ports {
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
	return max(0, s.ports-len(n.host.held)) / c.ports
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
	for _, n := range slot.host.nodes {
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
