package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation"
)

// Simulated is the agent's loop with no host, no link and no goroutines, which e2e/simulation plays instead.
type Simulated struct{ n *node }

// NewSimulated returns an agent that has yet to Start.
func NewSimulated(name string, room, reserve resource.Room) *Simulated {
	a := &Agent{
		name: name, room: room, reserve: reserve, ctx: context.Background(), host: &isolation.Host{},
		identity: &identity{saved: savedIdentity{Instance: name, Epochs: map[uint32]uint64{}}},
	}
	a.settings.Store(&settings{})
	a.metrics = newMetrics(a)
	return &Simulated{&node{Agent: a}}
}

// Start begins a process of the agent, which keeps only the identity of the one before.
func (s *Simulated) Start(process, bootID string, recordsLost bool) {
	a := s.n.Agent
	a.process, a.bootID = process, bootID
	a.identity.saved.RecordsLost = a.identity.saved.RecordsLost || recordsLost
	s.n = newNode(a, 2, func(*attempt) {})
	s.n.offer()
}

// Adopt takes up an attempt whose record holds a note from Launched.
func (s *Simulated) Adopt(id *api.AttemptID, note []byte, launched time.Time) error {
	var saved savedNote
	err := json.Unmarshal(note, &saved)
	s.n.holdLaunched(id, saved, launched)
	return err
}

// Hello drops the link and begins another.
func (s *Simulated) Hello() *api.Hello { return s.n.hello() }

// Obey takes orders, unless they hold a welcome that the agent refuses.
func (s *Simulated) Obey(orders *api.Orders) error {
	if welcome := orders.GetWelcome(); welcome != nil {
		if _, err := s.n.identity.accept(welcome.GetCluster(), welcome.GetEpoch()); err != nil {
			return err
		}
		s.n.linked(welcome, make(chan *api.Report))
	}
	s.n.obey(orders)
	return nil
}

// Report takes the next report that is ready for the link, or nil. News that may wait does so until the next call.
func (s *Simulated) Report() *api.Report {
	report := s.n.outbox.first()
	if report == nil || s.n.reports == nil {
		s.n.outbox.due = len(s.n.outbox.reports) > 0
		return nil
	}
	s.n.outbox.sent()
	return report
}

// Checked gives a new verdict of the health checks.
func (s *Simulated) Checked(fitness *api.Offer) { s.n.checked(fitness) }

// SimulatedAttempt is what an attempt's goroutine has been told.
type SimulatedAttempt struct {
	ID *api.AttemptID
	// Assignment is nil if the attempt was adopted.
	Assignment *api.Assignment
	// HasTurn lasts until Launched or Finish. Halted says that the attempt is to stop.
	HasTurn, Halted bool
}

// Attempts gives out the turns that are due, and lists the attempts that the node holds, oldest first.
func (s *Simulated) Attempts() []SimulatedAttempt {
	s.n.giveTurns()
	var all []SimulatedAttempt
	for _, t := range s.n.attempts {
		all = append(all, SimulatedAttempt{t.id, t.assignment, t.phase == launching, len(t.halts) > 0})
	}
	slices.SortFunc(all, func(a, b SimulatedAttempt) int { return cmp.Compare(a.ID.GetSerial(), b.ID.GetSerial()) })
	return all
}

// Prepared says that an attempt has fetched all that it needs.
func (s *Simulated) Prepared(id *api.AttemptID) { s.n.lanes.Prepared(s.n.attempts[keyOf(id)]) }

// Launched starts an attempt that has its turn, and returns the note for its record.
func (s *Simulated) Launched(id *api.AttemptID, at time.Time) ([]byte, error) {
	t := s.n.attempts[keyOf(id)]
	s.n.started(t, at)
	return t.saveNote(<-t.turn)
}

// Finish gives the end of an attempt that the node holds.
func (s *Simulated) Finish(end *api.Ended) { s.n.finish(s.n.attempts[keyOf(end.GetId())], end) }
