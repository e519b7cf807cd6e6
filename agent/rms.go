package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/direct"
	"github.com/rung/rung/internal/rmconn"
)

// rm is one RM. Bulk data has a connection of its own, so that it never delays control.
type rm struct {
	address       string
	control, bulk *rmconn.Conn
}

// rms sends bulk calls to the RM that holds the link, and ends them with it, so that none hangs on a frozen RM.
type rms struct {
	node string
	tls  *tls.Config
	// all only grows, and only keepLinked changes it.
	all []*rm
	// store is the way around them, to blobs in S3.
	store direct.Store

	mu      sync.Mutex
	current *rm
	link    context.Context
	// relinked is closed and replaced at each welcome.
	relinked chan struct{}
	// failures has why each RM was last not reached, by address, since the last welcome.
	failures map[string]string
}

func dialRMs(addresses string, tlsConfig *tls.Config, node string) (*rms, error) {
	r := &rms{node: node, tls: tlsConfig, relinked: make(chan struct{}), failures: map[string]string{}}
	for address := range strings.SplitSeq(addresses, ",") {
		if err := r.add(strings.TrimSpace(address)); err != nil {
			return nil, errors.Join(err, r.close())
		}
	}
	return r, nil
}

func (r *rms) add(address string) error {
	control, err := rmconn.Dial(address, r.tls, api.NodeKey, r.node)
	if err != nil {
		return err
	}
	bulk, err := rmconn.Dial(address, r.tls)
	if err != nil {
		return errors.Join(err, control.Close())
	}
	r.all = append(r.all, &rm{address: address, control: control, bulk: bulk})
	return nil
}

// learn adds those that are new of the RMs that one has named, and returns them.
func (r *rms) learn(from *rm, addresses []string) (added []string) {
	var known []string
	for _, rm := range r.all {
		known = append(known, rm.address)
	}
	for _, address := range rmconn.Unknown(from.address, addresses, known) {
		if r.add(address) == nil {
			added = append(added, address)
		}
	}
	return added
}

func (r *rms) controls() (conns []grpc.ClientConnInterface) {
	for _, rm := range r.all {
		conns = append(conns, rm.control)
	}
	return conns
}

func (r *rms) close() error {
	var errs []error
	for _, rm := range r.all {
		errs = append(errs, rm.control.Close(), rm.bulk.Close())
	}
	return errors.Join(errs...)
}

// use makes rm the one to call for as long as link lasts.
func (r *rms) use(link context.Context, rm *rm) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current, r.link = rm, link
	clear(r.failures)
	close(r.relinked)
	r.relinked = make(chan struct{})
}

const unlinked = "the node has no link to the RM"

var errUnlinked = status.Error(codes.Unavailable, unlinked)

func (r *rms) failed(rm *rm, reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures[rm.address] = reason
}

// check fails while there is no link, and says of each RM why.
func (r *rms) check() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil && r.link.Err() == nil {
		return nil
	}
	parts := []string{unlinked}
	for _, address := range slices.Sorted(maps.Keys(r.failures)) {
		parts = append(parts, "at "+address+": "+clip(r.failures[address], maxReason))
	}
	return errors.New(strings.Join(parts, "; "))
}

// call makes one call, which fails as unavailable if there is no link or the link ends.
func (r *rms) call(ctx context.Context, call func(context.Context, *rmconn.Conn) error) error {
	r.mu.Lock()
	rm, link := r.current, r.link
	r.mu.Unlock()
	if rm == nil || link.Err() != nil {
		return errUnlinked
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(link, cancel)()
	err := call(ctx, rm.bulk)
	if err != nil && link.Err() != nil {
		return errUnlinked
	}
	return err
}

// nodeCall is a bulk call that the node makes in its own name.
type nodeCall func(context.Context, api.NodesClient) error

func (r *rms) callAsNode(ctx context.Context, call nodeCall) error {
	return r.call(metadata.AppendToOutgoingContext(ctx, api.NodeKey, r.node), func(ctx context.Context, conn *rmconn.Conn) error {
		return call(ctx, api.NewNodesClient(conn))
	})
}

// triesOnRMFault lasts about two minutes, in which the RM's own disk or blob store may come back.
const triesOnRMFault = 200

// persist repeats a call for as long as the RM is away, and for a while if the RM fails it.
func (r *rms) persist(ctx context.Context, call nodeCall) error {
	var backoff rmconn.Backoff
	for faults := 0; ; {
		r.mu.Lock()
		relinked := r.relinked
		r.mu.Unlock()
		err := r.callAsNode(ctx, call)
		if errors.Is(err, errUnlinked) {
			select {
			case <-relinked:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if !rmconn.Unavailable(err) {
			faults++
			if !isRMFault(err) || faults == triesOnRMFault {
				return err
			}
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func isRMFault(err error) bool {
	s, fromRM := status.FromError(err)
	return fromRM && (s.Code() == codes.Internal || s.Code() == codes.Unknown || s.Code() == codes.Aborted || s.Code() == codes.DeadlineExceeded)
}
