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
	id    cluster.LinkID
	ctx   context.Context
	hang  context.CancelFunc
	ready chan struct{}
	queue []*api.Orders
}

func (s *switchboard) open(ctx context.Context) *line {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lines == nil {
		s.lines = map[cluster.LinkID]*line{}
	}
	s.last++
	l := &line{id: s.last, ready: make(chan struct{}, 1)}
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
			l.queue = append(l.queue, o.Orders)
			signal(l.ready)
		}
	}
	for _, id := range dropped {
		if l := s.lines[id]; l != nil {
			l.hang()
		}
	}
}

func (s *switchboard) take(l *line) []*api.Orders {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := l.queue
	l.queue = nil
	return queue
}

// signal wakes the reader of a channel with room for one.
func signal(ready chan struct{}) {
	select {
	case ready <- struct{}{}:
	default:
	}
}
