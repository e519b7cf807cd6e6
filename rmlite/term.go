package rmlite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/election"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/rpc"
	"github.com/rung/rung/rmlite/store"
)

// role is what the RM is just now: the leader, or why not.
type role struct {
	parts *parts
	why   error
	// over is closed when it no longer holds.
	over chan struct{}
}

var (
	errStandby = errors.New("standby")
	errLoading = errors.New("loading")
)

func (rm *RM) setRole(p *parts, why error) {
	if before := rm.role.Swap(&role{p, why, make(chan struct{})}); before != nil {
		close(before.over)
	}
}

// leading returns the parts of the present term if this RM leads. With wait, it holds a call while it is about to be.
func (rm *RM) leading(ctx context.Context, wait bool) (*rpc.Parts, error) {
	now := rm.role.Load()
	for wait && (errors.Is(now.why, errLoading) || (errors.Is(now.why, errStandby) && !rm.backing.shared)) {
		select {
		case <-now.over:
			now = rm.role.Load()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if now.parts != nil {
		return &now.parts.Parts, nil
	}
	return nil, errs.Unavailable.New(rm.whyNotLeading(now.why))
}

// otherLeader goes by the address too, since RMs on one host have the same name by default.
func (rm *RM) otherLeader() (other election.Member, known bool) {
	other, known = rm.backing.Leader()
	return other, known && (other.Name != rm.name || other.Address != rm.address)
}

func (rm *RM) whyNotLeading(why error) string {
	switch other, known := rm.otherLeader(); {
	case known:
		return fmt.Sprintf("RM %s is a standby; the leader is %s at %s; give every RM's HOST:PORT, with commas between", rm.name, other.Name, other.Address)
	case !errors.Is(why, errStandby) && !errors.Is(why, errLoading):
		return fmt.Sprintf("RM %s cannot lead: %v", rm.name, why)
	case rm.config.Load().Failover == "manual":
		return "no RM leads, or etcd is out of reach; failover is manual, so an admin must run `rung failover NAME`"
	default:
		return "no RM leads just now; if this lasts, etcd is down or out of reach at " + strings.Join(rm.config.Load().Etcd.Endpoints, ",")
	}
}

// campaign leads whenever this RM is elected. It returns when ctx ends, or if the state cannot be used at all.
func (rm *RM) campaign(ctx context.Context) error {
	markReady := sync.OnceFunc(func() { close(rm.ready) })
	if rm.backing.shared {
		markReady()
	}
	for {
		term, err := rm.backing.Campaign(ctx)
		if err != nil {
			return err
		}
		led, err := rm.lead(ctx, term, markReady)
		deposed := term.Err() != nil || errors.Is(err, store.ErrNotLeader)
		if deposed && rm.backing.shared {
			rm.setRole(nil, errStandby)
		} else {
			rm.setRole(nil, err)
		}
		if ctx.Err() != nil {
			return nil // Closing the election resigns.
		}
		// No later term could load a state that is damaged or too new. A full etcd can be given room.
		if !led && (!rm.backing.shared || !deposed && !errors.Is(err, store.ErrFull)) {
			return err
		}
		if !rm.backing.shared && errors.Is(err, syscall.EIO) {
			return err // The file takes no more commits until it is opened again.
		}
		rm.log.Warn("this RM has stopped leading", "epoch", term.Epoch, "reason", err)
		if term.Err() == nil {
			// Unless etcd has just deposed it, the fault is this RM's own, such as a full disk. Let another lead, and do not spin.
			resigning, cancel := context.WithTimeout(ctx, time.Second)
			_ = term.Resign(resigning) // The term is over here whether or not etcd heard.
			<-resigning.Done()
			cancel()
		}
	}
}

// lead serves one term, and says whether the state loaded and why the term ended.
func (rm *RM) lead(ctx context.Context, term *election.Term, loaded func()) (led bool, why error) {
	rm.setRole(nil, errLoading)
	ctx, endTerm := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer endTerm(nil)
	running.Go(func() {
		select {
		case <-term.Lost():
			endTerm(term.Err())
		case <-ctx.Done():
		}
	})
	st, done, err := rm.backing.open(ctx, term)
	if err != nil {
		return false, err
	}
	defer func() { why = errors.Join(why, done()) }()
	p, err := rm.loadParts(ctx, st, term.Epoch)
	if err != nil {
		return false, err
	}
	if rm.backing.shared {
		rm.log.Info("this RM leads", "epoch", term.Epoch)
	}
	rm.setRole(p, nil)
	loaded()
	return true, rm.runParts(p)
}

// awaitLead returns once this RM leads in a term that is new to the caller.
func (rm *RM) awaitLead(ctx context.Context, known *api.Term) (*api.Term, error) {
	for {
		now := rm.role.Load()
		if now.parts != nil && !proto.Equal(now.parts.Term, known) {
			return now.parts.Term, nil
		}
		select {
		case <-now.over:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
