// Package election decides which RM leads: the only one there is, or the one
// that wins etcd's election.
//
// Nothing here needs to be exact about time. An RM that wrongly believes that
// it leads can commit nothing, because etcd checks its term's guard.
package election

import (
	"context"
	"errors"

	"github.com/rung/rung/rmlite/store"
)

// Election is one RM's part in choosing the leader.
type Election interface {
	// Campaign waits until this RM leads, through any outage of etcd. It may be
	// called again once the term is over. The term outlives ctx.
	Campaign(ctx context.Context) (*Term, error)
	// Leader returns the leader as last seen, and does no I/O.
	Leader() (leader Member, known bool)
	// Members lists the RMs that are alive, by name.
	Members(ctx context.Context) ([]Member, error)
	// Failover makes the RM with a name or address the leader, or with "" any
	// standby, and waits until it is. Any RM can ask for it.
	Failover(ctx context.Context, to string) error
	// Close ends this RM's term, if it has one, and leaves the election.
	Close() error
}

// Member is an RM.
type Member struct {
	Name string `json:"name"`
	// Address is where agents and clients reach it.
	Address string `json:"address"`
	// Leader and Epoch are set only for the leader.
	Leader bool   `json:"-"`
	Epoch  uint64 `json:"-"`
}

// Why a term ended, or a campaign did.
var (
	ErrClosed   = errors.New("this RM has left the election")
	errResigned = errors.New("this RM resigned")
)

// Term is one spell of leadership.
type Term struct {
	// Epoch is above that of every earlier term.
	Epoch uint64
	// Guard is for store.OpenEtcd.
	Guard store.Guard

	ctx      context.Context
	end      context.CancelCauseFunc
	released <-chan struct{} // closed once the next leader is free to start
}

func newTerm(parent context.Context, epoch uint64) *Term {
	ctx, end := context.WithCancelCause(parent)
	return &Term{Epoch: epoch, ctx: ctx, end: end, released: ctx.Done()}
}

// Lost is closed when the term is over, or may be.
func (t *Term) Lost() <-chan struct{} { return t.ctx.Done() }

// Err says why the term is over, and is nil until it is.
func (t *Term) Err() error { return context.Cause(t.ctx) }

// Resign ends the term, and waits until another RM is free to lead.
func (t *Term) Resign(ctx context.Context) error {
	t.end(errResigned)
	select {
	case <-t.released:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
