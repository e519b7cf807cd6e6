package election

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/rung/rung/rmlite/store"
)

// Campaign waits until this RM leads.
func (e *Etcd) Campaign(ctx context.Context) (*Term, error) {
	// The work goes on in the background because etcd's election, when it is
	// cancelled, waits for etcd however long that takes.
	campaign, stop := context.WithCancel(e.life)
	defer stop()
	won := make(chan *Term)
	if e.life.Err() == nil {
		e.workers.Go(func() {
			e.turn.Lock()
			defer e.turn.Unlock()
			for campaign.Err() == nil {
				e.stand(campaign, won)
			}
		})
	}
	select {
	case term := <-won:
		return term, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-e.life.Done():
		return nil, ErrClosed
	}
}

func (e *Etcd) mayLead(s state) bool {
	return s.lease != clientv3.NoLease && !s.passedOver(s.lease) && (!e.manual || s.chosen == s.lease)
}

// stand is one candidacy: it waits to be allowed, queues, serves a term if it
// wins one, and takes its key away, so that the next has a new epoch.
func (e *Etcd) stand(ctx context.Context, won chan<- *Term) {
	unseat, stop := context.WithCancel(ctx)
	defer stop()
	e.workers.Go(func() { e.unseatSilent(unseat) })
	s, err := e.await(ctx, func(s state) bool { return e.mayLead(s) && time.Since(s.renewed) < patience })
	if err != nil {
		return
	}
	key, released := e.key(candidatesDir, s.lease), make(chan struct{})
	defer close(released)
	epoch, err := e.queue(ctx, s.lease)
	stop()
	e.report(err)
	if err == nil {
		term := newTerm(e.life, uint64(epoch))
		term.Guard, term.released = store.Guard{Key: key, Revision: epoch, Lost: term.Lost()}, released
		select {
		case won <- term:
			e.serve(term, s.lease)
		case <-ctx.Done():
			term.end(errResigned)
		}
	}
	for e.life.Err() == nil && persist(e.life, func(ctx context.Context) error {
		_, err := e.client.Delete(ctx, key)
		return err
	}) != nil {
		pause(e.life)
	}
	if err != nil && !errors.Is(err, errPassedOver) {
		pause(ctx)
	}
}

var errPassedOver = errors.New("another RM was chosen to lead")

// queue waits to be first in etcd's election, and returns the epoch.
func (e *Etcd) queue(ctx context.Context, lease clientv3.LeaseID) (int64, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ousted := func(s state) bool { return s.lease != lease || !e.mayLead(s) }
	e.workers.Go(func() {
		if _, err := e.await(ctx, ousted); err == nil {
			cancel(errPassedOver)
		}
	})
	session, err := concurrency.NewSession(e.client, concurrency.WithLease(lease), concurrency.WithContext(ctx))
	if err != nil {
		return 0, err
	}
	session.Orphan() // keepLease renews it, and more often
	election := concurrency.NewElection(session, e.prefix+candidatesDir[:len(candidatesDir)-1])
	if err = election.Campaign(ctx, e.self.Name); err == nil {
		// Campaign succeeds even if the lease was revoked while it waited.
		err = persist(ctx, e.refresh)
	}
	switch s, _ := e.look(); {
	case err != nil:
		return 0, errors.Join(err, context.Cause(ctx))
	case ousted(s) || s.epoch != election.Rev():
		return 0, errPassedOver
	}
	return election.Rev(), nil
}

// serve returns when the term is over.
func (e *Etcd) serve(term *Term, lease clientv3.LeaseID) {
	var cleared int64
	_, _ = e.await(term.ctx, func(s state) bool {
		switch {
		case s.lease != lease || s.epoch != term.Guard.Revision:
			term.end(errors.New("etcd took this RM for dead, and ended its term"))
		case !e.mayLead(s):
			term.end(errPassedOver)
		case time.Since(s.renewed) > patience:
			term.end(fmt.Errorf("this RM has not heard from etcd for %v", patience))
		case s.chosen == lease && !e.manual && s.chosenAt != cleared:
			// The handover is done, so the others may queue again.
			cleared = s.chosenAt
			e.workers.Go(func() { _ = e.unchoose(term.ctx, s.chosenAt) })
		}
		return term.Err() != nil
	})
}

// unseatSilent revokes the lease of a dead RM that stands in this one's way.
func (e *Etcd) unseatSilent(ctx context.Context) {
	for pause(ctx) {
		s, _ := e.look()
		obstacle := s.first
		if s.passedOver(s.lease) {
			obstacle = s.chosen
		}
		if obstacle == clientv3.NoLease || obstacle == s.lease || e.manual && s.chosen != s.lease {
			continue
		}
		e.workers.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			silent, _ := e.silent(ctx, obstacle)
			if s, _ := e.look(); silent && s.steady(time.Now()) {
				if _, err := e.client.Revoke(ctx, obstacle); err == nil {
					slog.Warn("removed an RM that fell silent", "rm", s.members[obstacle].Name)
				}
			}
		})
	}
}
