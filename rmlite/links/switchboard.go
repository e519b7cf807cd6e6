package links

import (
	"context"
	"slices"
	"sync"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
)

// switchboard takes orders to the links that they are for, and never waits for one. Its zero value is ready.
type switchboard struct {
	mu    sync.Mutex
	last  cluster.LinkID
	lines map[cluster.LinkID]*line
	// rms is what every node is told of the RMs, or nil.
	rms *api.Orders
}

// line is the sending end of a link. Its queue needs no limit: a node that does not read its orders never finishes
// them, so it fills up and is assigned nothing more.
type line struct {
	id     cluster.LinkID
	stream NodeStream
	ctx    context.Context
	hang   context.CancelFunc
	queue  []*api.Orders
	// sending is set while a goroutine empties the queue.
	sending  bool
	welcomed bool
}

func (s *switchboard) open(ctx context.Context, stream NodeStream) *line {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lines == nil {
		s.lines = map[cluster.LinkID]*line{}
	}
	s.last++
	l := &line{id: s.last, stream: stream}
	l.ctx, l.hang = context.WithCancel(ctx)
	s.lines[l.id] = l
	return l
}

func (s *switchboard) close(l *line) {
	l.hang()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.lines, l.id)
}

func (s *switchboard) line(id cluster.LinkID) *line {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lines[id]
}

func (s *switchboard) deliver(orders []cluster.LinkOrders, dropped []cluster.LinkID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range orders {
		if l := s.lines[o.Link]; l != nil {
			s.enqueue(l, o.Orders)
			if !l.welcomed && s.rms != nil {
				s.enqueue(l, s.rms)
			}
			l.welcomed = true
		}
	}
	for _, id := range dropped {
		if l := s.lines[id]; l != nil {
			l.hang()
		}
	}
}

func (s *switchboard) tellRMs(addresses []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Equal(s.rms.GetRms(), addresses) {
		return
	}
	s.rms = &api.Orders{Rms: addresses}
	for _, l := range s.lines {
		if l.welcomed {
			s.enqueue(l, s.rms)
		}
	}
}

// enqueue needs s.mu.
func (s *switchboard) enqueue(l *line, orders *api.Orders) {
	l.queue = append(l.queue, orders)
	if !l.sending {
		l.sending = true
		go s.send(l)
	}
}

// send lasts only while there is something to send, so that thousands of quiet links hold no stacks.
// A node that stops reading blocks only its own sender, which ends with the stream.
func (s *switchboard) send(l *line) {
	for queue := s.take(l); len(queue) > 0; queue = s.take(l) {
		for _, orders := range queue {
			for _, part := range split(orders) {
				if l.stream.Send(part) != nil {
					l.hang()
					return
				}
			}
		}
	}
}

func (s *switchboard) take(l *line) []*api.Orders {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := l.queue
	l.queue, l.sending = nil, len(queue) > 0
	return queue
}

// split keeps messages under gRPC's limit, and their fields in order. An assignment can be half a MiB.
func split(orders *api.Orders) []*api.Orders {
	const assignmentsAtOnce = 4
	if len(orders.Assignments) <= assignmentsAtOnce && len(orders.Calls) <= 1 {
		return []*api.Orders{orders}
	}
	parts := []*api.Orders{{Welcome: orders.Welcome, Acknowledged: orders.Acknowledged}}
	for assignments := range slices.Chunk(orders.Assignments, assignmentsAtOnce) {
		parts = append(parts, &api.Orders{Assignments: assignments})
	}
	rest := &api.Orders{}
	for field, value := range orders.ProtoReflect().Range {
		rest.ProtoReflect().Set(field, value)
	}
	rest.Welcome, rest.Acknowledged, rest.Assignments, rest.Calls = nil, nil, nil, nil
	parts = append(parts, rest)
	for calls := range slices.Chunk(orders.Calls, 1) {
		parts = append(parts, &api.Orders{Calls: calls})
	}
	return parts
}
