package rmlite

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/rmlite/election"
	"github.com/rung/rung/rmlite/store"
)

// backing is where the state lives, and who decides which RM may change it.
type backing struct {
	election.Election
	// open gives the store for a term, and what to call when the term is over.
	open func(context.Context, *election.Term) (st *store.Store, done func() error, err error)
	// peek reads a key at any time.
	peek func(context.Context, string) ([]byte, error)
	// shared is set when other RMs may lead.
	shared bool
}

func (rm *RM) storeFile() string { return filepath.Join(rm.dir, "rung.db") }

func (rm *RM) openBacking(ctx context.Context, config Config) error {
	self := election.Member{Name: rm.name, Address: rm.address}
	if len(config.Etcd.Endpoints) == 0 {
		st, err := store.OpenBolt(rm.storeFile())
		if err != nil {
			return err
		}
		rm.backing = backing{
			Election: election.NewStatic(self, filepath.Join(rm.dir, "epoch")),
			peek:     st.Get,
			open: func(context.Context, *election.Term) (*store.Store, func() error, error) {
				return st, func() error { return nil }, nil
			},
		}
		rm.closers = append(rm.closers, st.Close, rm.backing.Close)
		return nil
	}
	if config.Blobs == "" {
		return errors.New("RMs that share an etcd must share their blobs too; give --blobs a shared directory or an s3:// URL")
	}
	shared, err := election.JoinEtcd(ctx, config.Etcd, self, config.Failover == "manual")
	if err != nil {
		return err
	}
	rm.backing = backing{Election: shared, shared: true, open: func(ctx context.Context, term *election.Term) (*store.Store, func() error, error) {
		st, err := store.OpenEtcd(ctx, shared.Client(), shared.Prefix(), term.Guard)
		return st, st.Close, err
	}}
	rm.backing.peek = store.NewEtcdPeeker(shared.Client(), shared.Prefix()).Get
	rm.closers = append(rm.closers, shared.Close)
	return nil
}

// standing is what the RM is just now: the leader, or why not.
type standing struct {
	leader *leader
	why    error
	// over is closed when it no longer holds.
	over chan struct{}
}

var (
	errStandby = errors.New("standby")
	errLoading = errors.New("loading")
)

func (rm *RM) stand(l *leader, why error) {
	if before := rm.standing.Swap(&standing{l, why, make(chan struct{})}); before != nil {
		close(before.over)
	}
}

// leading returns the present leader if this RM is it. With wait, it holds a call while it is about to be.
func (rm *RM) leading(ctx context.Context, wait bool) (*leader, error) {
	now := rm.standing.Load()
	for wait && (errors.Is(now.why, errLoading) || (errors.Is(now.why, errStandby) && !rm.backing.shared)) {
		select {
		case <-now.over:
			now = rm.standing.Load()
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
	if now.leader != nil {
		return now.leader, nil
	}
	return nil, status.Error(codes.Unavailable, rm.whyNotLeading(now.why))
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
	settle := sync.OnceFunc(func() { close(rm.settled) })
	if rm.backing.shared {
		settle()
	}
	for {
		term, err := rm.backing.Campaign(ctx)
		if err != nil {
			return err
		}
		led, err := rm.lead(ctx, term, settle)
		deposed := term.Err() != nil || errors.Is(err, store.ErrNotLeader)
		if deposed && rm.backing.shared {
			rm.stand(nil, errStandby)
		} else {
			rm.stand(nil, err)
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
	rm.stand(nil, errLoading)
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
	l, err := rm.newLeader(ctx, st, term.Epoch)
	if err != nil {
		return false, err
	}
	if rm.backing.shared {
		rm.log.Info("this RM leads", "epoch", term.Epoch)
	}
	rm.stand(l, nil)
	loaded()
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(l.sample)
	chores.Go(l.keepTidy)
	chores.Go(l.refreshRacks)
	chores.Go(l.introduceRMs)
	l.run(endTerm)
	return true, context.Cause(ctx)
}

// tcpAddresses lists where other hosts reach the RMs that are alive.
func (rm *RM) tcpAddresses(ctx context.Context) (addresses []string, err error) {
	members, err := rm.backing.Members(ctx)
	for _, m := range members {
		if !rmconn.IsSocket(m.Address) {
			addresses = append(addresses, m.Address)
		}
	}
	return addresses, err
}

// introduceRMs tells the nodes of RMs that started after they joined. A node that did not know the next leader would be lost.
func (l *leader) introduceRMs() {
	for l.backing.shared {
		if addresses, err := l.tcpAddresses(l.ctx); err == nil && len(addresses) > 1 {
			l.links.tellRMs(addresses)
		}
		select {
		case <-time.After(2 * time.Second):
		case <-l.ctx.Done():
			return
		}
	}
}

// ListRMs lists the RMs that are alive.
func (s clusterService) ListRMs(ctx context.Context, _ *emptypb.Empty) (*api.ListRMsReply, error) {
	members, err := s.rm.backing.Members(ctx)
	reply := &api.ListRMsReply{}
	for _, m := range members {
		reply.Rms = append(reply.Rms, &api.RM{Name: m.Name, Address: m.Address, Leader: m.Leader, Epoch: m.Epoch})
	}
	return reply, err
}

// AwaitLead returns once this RM leads in a term that is new to the caller.
func (s clusterService) AwaitLead(ctx context.Context, known *api.Term) (*api.Term, error) {
	for {
		now := s.rm.standing.Load()
		if now.leader != nil && !proto.Equal(now.leader.term, known) {
			return now.leader.term, nil
		}
		select {
		case <-now.over:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Failover hands the lead to another RM.
func (s clusterService) Failover(ctx context.Context, request *api.FailoverRequest) (*emptypb.Empty, error) {
	if err := s.rm.backing.Failover(ctx, request.To); err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return &emptypb.Empty{}, nil
}
