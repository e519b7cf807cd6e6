package rpc

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
)

func (s jobsService) Hold(ctx context.Context, request *api.HoldRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.jobs.Hold(ctx, s.who, request)
}

func (s jobsService) Release(ctx context.Context, request *api.JobRef) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.jobs.Release(ctx, s.who, request.Job)
}

func (s jobsService) Update(ctx context.Context, request *api.UpdateRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.jobs.Update(ctx, s.who, request)
}

func (s jobsService) CancelTasks(ctx context.Context, request *api.CancelTasksRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.jobs.CancelTasks(ctx, s.who, request)
}

func (s jobsService) Requeue(ctx context.Context, request *api.AttemptID) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.jobs.Requeue(ctx, s.who, request)
}
