package cluster

// portPool allots the ports of one address. Agents that share a host share its ports too.
type portPool struct {
	// used counts the attempts that hold each port.
	used map[uint32]int
	last uint32
}

func (c *Cluster) portsAt(address string) *portPool {
	if c.ports[address] == nil {
		c.ports[address] = &portPool{used: map[uint32]int{}}
	}
	return c.ports[address]
}

// allot goes round the range, so that a port just freed has time to leave TIME_WAIT.
// When every port is held it gives out held ones, and the task's failure to bind names the port.
func (p *portPool) allot(count, first, last uint32) []uint32 {
	var ports []uint32
	for tried := uint32(0); uint32(len(ports)) < count; tried++ {
		if p.last++; p.last < first || p.last > last {
			p.last = first
		}
		if p.used[p.last] == 0 || tried > last-first {
			p.used[p.last]++
			ports = append(ports, p.last)
		}
	}
	return ports
}

func (p *portPool) take(ports []uint32) {
	for _, port := range ports {
		p.used[port]++
	}
}

func (p *portPool) free(ports []uint32) {
	for _, port := range ports {
		if p.used[port]--; p.used[port] == 0 {
			delete(p.used, port)
		}
	}
}
