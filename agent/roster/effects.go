package roster

import (
	"time"

	"github.com/rung/rung/agent/allot"
	"github.com/rung/rung/api"
)

// An Effect is something that the agent must do for one attempt. Do is one of the types below.
type Effect struct {
	ID *api.AttemptID
	Do Action
}

// Action is what an Effect asks for.
type Action interface{ action() }

// Begin is a new attempt. The agent fetches what it needs, and says when it is Prepared.
type Begin struct {
	Assignment *api.Assignment
	Order      *api.Order
}

// Launch is the attempt's turn. The agent answers with Started or Finish.
type Launch struct {
	InReserve bool
	Waited    time.Duration
	// Claim has its devices and cores. It is nil for a plain attempt.
	Claim *allot.Claim
}

// Halt ends an attempt that has had its turn.
type Halt int

// The ways to halt.
const (
	// Stop is TERM, the grace period and KILL.
	Stop Halt = iota
	// Dismiss is a stop after which the output is stored.
	Dismiss
	// Kill gives no grace.
	Kill
)

// Renew makes the attempt's lease count from an uptime.
type Renew struct{ From time.Duration }

// Retime gives the attempt another time limit, whether it has started or not.
type Retime struct{ Limit time.Duration }

// End is the attempt's one result. Whatever is still being done for it is of no use.
type End struct{ *api.Ended }

// Forget says that the RM has acknowledged that result. The roster no longer holds the attempt.
type Forget struct{ *api.Ended }

func (Begin) action()  {}
func (Launch) action() {}
func (Halt) action()   {}
func (Renew) action()  {}
func (Retime) action() {}
func (End) action()    {}
func (Forget) action() {}

func (r *Roster) do(t *attempt, action Action) { r.effects = append(r.effects, Effect{t.id, action}) }

// Effects returns what has become due since the last call, in the order in which to do it.
func (r *Roster) Effects() []Effect {
	effects := r.effects
	r.effects = nil
	return effects
}
