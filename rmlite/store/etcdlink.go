package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// By default etcd takes 1.5 MiB in a transaction, and 128 operations, which it
// counts along each path through nested ones. So groups of operations are
// nested, and a flush needs a fraction of the round trips.
const (
	groupOps = 100
	txnOps   = 20 * groupOps
	txnBytes = 1<<20 + 64<<10
	// opOverhead is about what etcd stores with each key, beside its bytes.
	opOverhead = 64
)

// A request to a member that has just died or frozen gets no reply, so it is
// soon sent again, which takes it to another. A slow cluster gets longer each time.
const (
	firstTry   = time.Second
	longestTry = 16 * time.Second
	retryPause = 25 * time.Millisecond
)

// Guard is the proof of leadership that etcd checks in every transaction.
type Guard struct {
	// Key must still exist, with this create revision.
	Key      string
	Revision int64
	// Lost, once closed, ends the wait for an etcd that does not answer.
	Lost <-chan struct{}
}

// etcdLink sends transactions under a guard until they are answered.
type etcdLink struct {
	client *clientv3.Client
	guard  Guard
}

func (l etcdLink) leading() clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(l.guard.Key), "=", l.guard.Revision)
}

func (l etcdLink) read(ctx context.Context, gets ...clientv3.Op) (*clientv3.TxnResponse, error) {
	reply, err := l.send(ctx, clientv3.OpTxn([]clientv3.Cmp{l.leading()}, gets, nil))
	if err == nil && !reply.Succeeded {
		return nil, ErrNotLeader
	}
	return reply, err
}

// send repeats a transaction, which must be safe to repeat, until it is answered.
func (l etcdLink) send(ctx context.Context, txn clientv3.Op) (*clientv3.TxnResponse, error) {
	for patience := firstTry; ; {
		select {
		case <-l.guard.Lost:
			return nil, ErrNotLeader
		default:
		}
		try, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), patience)
		go func() {
			select {
			case <-l.guard.Lost:
				cancel()
			case <-try.Done():
			}
		}()
		reply, err := l.client.Do(try, txn)
		timedOut := try.Err() != nil
		cancel()
		switch {
		case err == nil:
			return reply.Txn(), nil
		case l.client.Ctx().Err() != nil:
			return nil, ErrClosed
		case errors.Is(err, rpctypes.ErrNoSpace):
			return nil, fmt.Errorf("%w: %s has reached its quota; run `etcdctl defrag --cluster` or raise --quota-backend-bytes, then `etcdctl alarm disarm`", ErrFull, l)
		case ctx.Err() != nil:
			return nil, fmt.Errorf("no answer from %s: %w", l, ctx.Err())
		case timedOut:
			patience = min(2*patience, longestTry)
		case !transient(err):
			return nil, fmt.Errorf("%s: %w", l, err)
		default:
			time.Sleep(retryPause)
		}
	}
}

func (l etcdLink) String() string { return "etcd at " + strings.Join(l.client.Endpoints(), ",") }

func transient(err error) bool {
	code := status.Code(err)
	if etcdErr, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = etcdErr.Code()
	}
	// Unknown covers raft's dropped proposals, and Canceled a member that stops.
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Unknown ||
		code == codes.Canceled || errors.Is(err, rpctypes.ErrTooManyRequests)
}

// etcdWriter makes one goroutine's writes safe to send again. Each raises a tick
// in etcd, and applies only if that is still below its own. So one whose reply
// was lost is not applied twice, and one that was held up on the way cannot
// overtake a later one.
type etcdWriter struct {
	link   etcdLink
	key    string
	opened int64 // etcd's revision, which is above that of any earlier opener
	count  uint64
}

func (w *etcdWriter) tick() string { return fmt.Sprintf("%016x.%016x", w.opened, w.count) }

func (w *etcdWriter) raise() clientv3.Op { return clientv3.OpPut(w.key, w.tick()) }

// commit applies ops, which raise the tick, if once holds. If it does not, the
// tick tells whether an earlier try of these very ops is the reason.
func (w *etcdWriter) commit(ctx context.Context, once clientv3.Cmp, ops []clientv3.Op) error {
	reply, err := w.link.send(ctx, clientv3.OpTxn([]clientv3.Cmp{w.link.leading(), once}, ops, []clientv3.Op{clientv3.OpGet(w.key)}))
	if err != nil || reply.Succeeded {
		return err
	}
	if kvs := reply.Responses[0].GetResponseRange().Kvs; len(kvs) == 0 || string(kvs[0].Value) != w.tick() {
		return ErrNotLeader
	}
	return nil
}

// write sends steps in order, in as many transactions as they need, and returns
// about how many bytes of history it made.
func (w *etcdWriter) write(ctx context.Context, steps []clientv3.Op) (written int, err error) {
	for len(steps) > 0 {
		n, size := 0, 0
		for ; n < min(len(steps), txnOps); n++ {
			next := len(steps[n].KeyBytes()) + len(steps[n].RangeBytes()) + len(steps[n].ValueBytes()) + opOverhead
			if n > 0 && size+next > txnBytes {
				break
			}
			size += next
		}
		w.count++
		// The tick's put is never nested, since etcd's quota overlooks puts that are.
		once := clientv3.Compare(clientv3.Value(w.key), "<", w.tick())
		if err := w.commit(ctx, once, append(nest(steps[:n:n]), w.raise())); err != nil {
			return written, err
		}
		steps, written = steps[n:], written+size+2*opOverhead
	}
	return written, nil
}

func nest(ops []clientv3.Op) (groups []clientv3.Op) {
	if len(ops) <= groupOps {
		return ops
	}
	for group := range slices.Chunk(ops, groupOps) {
		groups = append(groups, clientv3.OpTxn(nil, group, nil))
	}
	return groups
}
