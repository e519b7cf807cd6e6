package agent

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/rung/rung/api"
	"github.com/rung/rung/isolation/image/imagetest"
)

type countingRM struct {
	*fakeRM
	asked atomic.Int64
}

func (rm *countingRM) AgreeOnImage(ctx context.Context, offer *api.ImageDigest) (*api.ImageDigest, error) {
	rm.asked.Add(1)
	return rm.fakeRM.AgreeOnImage(ctx, offer)
}

func TestANodeAgreesOnATagOnceForEachJob(t *testing.T) {
	rm := &countingRM{}
	r := newRig(t, func(r *rig) {
		rm.fakeRM, r.options.Config.RM = r.rm, r.rm.socket+"2"
		listener, err := net.Listen("unix", r.options.Config.RM)
		r.must(err)
		server := grpc.NewServer()
		api.RegisterNodesServer(server, rm)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
	})
	registry := imagetest.NewRegistry(t)
	push := func(version string) string {
		return registry.Push(t, "app:1", imagetest.Busybox(t, imagetest.Layer(t, imagetest.File("version", version, 0o644))))
	}
	ref := push("old")
	equal(t, "the first attempt's image", r.succeeds(r.assign("cat /version", inImage(ref))), "old")
	asked := rm.asked.Load()
	push("new")
	equal(t, "the second attempt's image", r.succeeds(r.assign("cat /version", inImage(ref))), "old")
	equal(t, "calls to the RM", rm.asked.Load(), asked)
	nextJob := func(a *api.Assignment) { a.Attempts[0].Id.Job++ }
	equal(t, "the next job's image", r.succeeds(r.assign("cat /version", inImage(ref), nextJob)), "new")
}
