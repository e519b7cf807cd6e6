package rmlite

import (
	"context"
	"errors"
	"io"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/store"
)

// statusOf is the one place where errors get their RPC codes.
func statusOf(err error) error {
	var coded interface{ GRPCStatus() *status.Status }
	var fault *jobspec.Fault
	switch {
	case err == nil:
		return nil
	case errors.As(err, &fault):
		refusal := status.New(codes.InvalidArgument, fault.Message)
		if located, err := refusal.WithDetails(&api.SpecFault{Path: fault.Path}); err == nil {
			refusal = located
		}
		return refusal.Err()
	case errors.As(err, &coded):
		return coded.GRPCStatus().Err()
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	case errors.Is(err, io.EOF):
		return status.Error(codes.InvalidArgument, "the stream ended too soon")
	case errors.Is(err, blob.ErrNotFound), errors.Is(err, bundle.ErrDamaged), errors.Is(err, store.ErrDamaged):
		return status.Errorf(codes.DataLoss, "stored data is missing or damaged: %v; submit the job again, and tell an admin", err)
	case errors.Is(err, syscall.ENOSPC):
		return status.Errorf(codes.Unavailable, "the RM's disk is full: %v; an admin must free space", err)
	default:
		return status.Errorf(codes.Unavailable, "the RM cannot reach its storage: %v", err)
	}
}
