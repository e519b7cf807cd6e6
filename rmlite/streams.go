package rmlite

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/history"
)

// ReadLog sends an attempt's logs.
func (jobsService) ReadLog(request *api.LogRequest, stream api.Jobs_ReadLogServer) error {
	l, _ := callOf(stream.Context())
	return l.sendLogs(stream.Context(), request, &api.Call{Kind: &api.Call_Log{Log: request}}, ends{send: stream.Send})
}

// Attach joins a client to an attempt's standard streams.
func (jobsService) Attach(stream api.Jobs_AttachServer) error {
	l, _ := callOf(stream.Context())
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	request := first.GetAttach()
	defer l.attend(stream.Context(), request.GetAttempt().GetJob())()
	return l.sendLogs(stream.Context(), request, &api.Call{Kind: &api.Call_Attach{Attach: request}}, ends{stream.Send, stream.Recv})
}

// Exec runs a command in a running attempt's sandbox.
func (jobsService) Exec(stream api.Jobs_ExecServer) error {
	ctx := stream.Context()
	l, _ := callOf(ctx)
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	request := first.GetExec()
	switch attempt, err := l.ownedAttempt(ctx, request.GetAttempt()); {
	case err != nil:
		return err
	case len(request.Command) == 0 || proto.Size(request) > int(jobspec.MaxSpecBytes):
		return status.Errorf(codes.InvalidArgument, "give a command, of at most %s", jobspec.MaxSpecBytes)
	case attempt.Result != nil:
		return status.Error(codes.FailedPrecondition, "that attempt has ended, and its sandbox is gone")
	default:
		return l.relay(ctx, attempt.Node, &api.Call{Kind: &api.Call_Exec{Exec: request}}, ends{stream.Send, stream.Recv})
	}
}

// sendLogs serves logs from their copy if there is a sound one, and otherwise from the node.
func (l *leader) sendLogs(ctx context.Context, request *api.LogRequest, call *api.Call, client ends) error {
	attempt, err := l.ownedAttempt(ctx, request.GetAttempt())
	if err != nil {
		return err
	}
	var badCopy error
	if result := attempt.Result; result != nil {
		// The node of a lost attempt never said how much it wrote.
		if result.StdoutBytes+result.StderrBytes == 0 && (result.Usage != nil || attempt.StartedAt == nil) {
			return client.send(endFrame)
		}
		var sent bool
		if sent, badCopy = l.sendCopy(ctx, request, client); sent {
			return badCopy
		}
	}
	switch err = l.relay(ctx, attempt.Node, call, client); {
	case err != nil && badCopy != nil:
		return badCopy
	case status.Code(err) == codes.NotFound:
		// The node may have copied and pruned them meanwhile.
		if sent, err := l.sendCopy(ctx, request, client); sent || err != nil {
			return err
		}
	}
	return err
}

var endFrame = &api.Frame{Kind: &api.Frame_End{End: &api.End{}}}

func (l *leader) ownedAttempt(ctx context.Context, id *api.AttemptID) (*api.Attempt, error) {
	if id == nil {
		return nil, status.Error(codes.InvalidArgument, "the request names no attempt")
	}
	_, who := callOf(ctx)
	if _, err := l.owned(ctx, who, id.Job); err != nil {
		return nil, err
	}
	attempts, err := l.attempts(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case len(attempts) == 0:
		return nil, status.Errorf(codes.NotFound, "job %d has no such attempt; it may have been moved before it began", id.Job)
	}
	return attempts[0], nil
}

// attempts returns those of the attempts that are on record.
func (l *leader) attempts(ctx context.Context, ids ...*api.AttemptID) (found []*api.Attempt, err error) {
	tasks := make([]*api.Task, len(ids))
	if err := l.do(func(c *cluster.Cluster, _ time.Time) error {
		for i, id := range ids {
			tasks[i] = c.Task(id)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	for i, task := range tasks {
		if task == nil {
			if task, err = l.history.Task(ctx, ids[i]); err != nil && !errors.Is(err, history.ErrAbsent) {
				return nil, err
			}
		}
		for _, attempt := range task.GetAttempts() {
			if proto.Equal(attempt.Id, ids[i]) {
				found = append(found, attempt)
			}
		}
	}
	return found, nil
}
