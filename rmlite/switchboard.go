package rmlite

import (
	"context"
	"sync"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
)

// switchboard takes orders to the links that they are for, and never waits for one. Its zero value is ready.
type switchboard struct {
	mu    sync.Mutex
	last  cluster.LinkID
	lines map[cluster.LinkID]*line
	calls map[string]*pendingCall
}

// line is the sending end of a link. Its queue is bounded by what the node holds, as a node that
// does not read gets no room back.
type line struct {
	id     cluster.LinkID
	stream api.Nodes_LinkServer
	ctx    context.Context
	hang   context.CancelFunc
	queue  []*api.Orders
	// sending is set while a goroutine empties the queue.
	sending bool
}

func (s *switchboard) open(stream api.Nodes_LinkServer) *line {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lines == nil {
		s.lines = map[cluster.LinkID]*line{}
	}
	s.last++
	l := &line{id: s.last, stream: stream}
	l.ctx, l.hang = context.WithCancel(stream.Context())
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
			l.queue = append(l.queue, o.Orders)
			if !l.sending {
				l.sending = true
				go s.send(l)
			}
		}
	}
	for _, id := range dropped {
		if l := s.lines[id]; l != nil {
			l.hang()
		}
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
