package store

import (
	"context"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

func TestTheSizeOfAFileThatWasJustOpenedLeavesOutItsFreePages(t *testing.T) {
	open := boltOpener(t)
	s := open.must(t, byHand)
	check(t, s.Commit(t.Context(), numbered("k", 200, strings.Repeat("v", 20<<10))))
	check(t, s.Reclaim(t.Context()))
	before, err := s.Size(t.Context())
	check(t, err)
	check(t, s.Close())
	after, err := open.must(t, byHand).Size(t.Context())
	if check(t, err); after.Used != before.Used {
		t.Errorf("the store held %s, and holds %s once it is opened again", before.Used, after.Used)
	}
}

func TestReclaimSaysWhatToDoWhenEtcdRefusesToCompact(t *testing.T) {
	r := newEtcdRig(t, 1)
	refuse := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if _, compacts := request.(*etcdserverpb.CompactionRequest); compacts {
			return rpctypes.ErrGRPCPermissionDenied
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: r.cluster.Endpoints(), Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(refuse)},
	})
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	s := opener(func(l limits) (*Store, error) { return openEtcd(t.Context(), client, "/rung/", r.guard, nil, l) }).must(t, byHand)
	wantError(t, s.Reclaim(t.Context()), errCannotCompact)
}
