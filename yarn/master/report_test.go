package master

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
)

// A flakyRM stores annotations, and fails the calls that a test tells it to.
type flakyRM struct {
	api.JobsClient
	allocateErr, annotateErr error
	job                      api.Job
}

func (rm *flakyRM) Allocate(context.Context, *api.AllocateRequest, ...grpc.CallOption) (*api.AllocateReply, error) {
	return &api.AllocateReply{}, rm.allocateErr
}

func (rm *flakyRM) Annotate(_ context.Context, request *api.AnnotateRequest, _ ...grpc.CallOption) (*emptypb.Empty, error) {
	if rm.annotateErr == nil {
		rm.job.Annotations = request.Annotations
	}
	return &emptypb.Empty{}, rm.annotateErr
}

func registered(t *testing.T, rm *flakyRM) *attempt {
	a := NewHost(0).newAttempt(&client.Client{JobsClient: rm}, &app.Manifest{}, 1, func(error) {})
	t.Cleanup(a.close)
	if _, err := a.register(t.Context(), &hadooppb.RegisterApplicationMasterRequest{}); err != nil {
		t.Fatal(err)
	}
	return a
}

func TestATrackingURLThatCameDuringAnOutageIsPublishedAfterIt(t *testing.T) {
	const url = "http://n1:4040"
	away := status.Error(codes.Unavailable, "no leader")
	for name, errs := range map[string][2]error{"allocate fails": {away, nil}, "annotate fails": {nil, away}} {
		rm := &flakyRM{}
		a := registered(t, rm)
		rm.allocateErr, rm.annotateErr = errs[0], errs[1]
		_, during := a.allocate(t.Context(), &hadooppb.AllocateRequest{TrackingUrl: new(url)})
		rm.allocateErr, rm.annotateErr = nil, nil
		_, after := a.allocate(t.Context(), &hadooppb.AllocateRequest{ResponseId: a.last.ResponseId})
		if got := app.ReportOf(&rm.job).TrackingURL; during != nil || after != nil || got != url {
			t.Errorf("%s: the heartbeats gave %v and %v, and the URL is %q", name, during, after, got)
		}
	}
}

func TestARepeatedFinishEndsTheJobIfTheFirstCouldNot(t *testing.T) {
	a, calls := registered(t, &flakyRM{}), 0
	a.onFinish = func(context.Context) error {
		if calls++; calls == 1 {
			return errors.New("the RM is busy")
		}
		return nil
	}
	for i, wantFailure := range []bool{true, false, false} {
		if _, err := a.finish(t.Context(), &hadooppb.FinishApplicationMasterRequest{}); (err != nil) != wantFailure {
			t.Errorf("finish %d gave %v", i+1, err)
		}
	}
	if calls != 2 {
		t.Errorf("there were %d tries to end the job, and there should be 2", calls)
	}
}
