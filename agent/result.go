package agent

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/isolation"
)

// The most bytes of a reason and of an item that a result carries.
const (
	maxReason = 1024
	maxItem   = 200
)

// fault is an error with the cause to report for it. Any other error is reported as the node's fault.
type fault struct {
	cause  api.Cause
	reason string
}

func (f *fault) Error() string { return f.reason }

func notStarted(reason string) error { return &fault{api.Cause_CAUSE_NOT_STARTED, reason} }
func badJob(reason string) error     { return &fault{api.Cause_CAUSE_BAD_JOB, reason} }

func causeOf(err error) api.Cause {
	if f, ok := errors.AsType[*fault](err); ok {
		return f.cause
	}
	return api.Cause_CAUSE_NODE_FAULT
}

// refusal turns the RM's answer to a bulk call into a fault. disowned is the cause if the attempt is no longer the node's.
func refusal(err error, disowned api.Cause) error {
	s, fromRM := status.FromError(err)
	if err == nil || !fromRM {
		return err
	}
	switch s.Code() {
	case codes.NotFound, codes.DataLoss, codes.InvalidArgument, codes.ResourceExhausted, codes.OutOfRange:
		return badJob(s.Message())
	case codes.FailedPrecondition:
		return &fault{disowned, s.Message()}
	default:
		return fmt.Errorf("the RM answered: %s", s.Message())
	}
}

// failed is the end of an attempt whose command never began.
func (t *attempt) failed(err error) *api.Ended {
	return &api.Ended{Id: t.id, Result: &api.Result{
		Cause: causeOf(err), ExitCode: api.NoExitCode, Reason: clip(err.Error(), maxReason), EndedAt: timestamppb.Now(),
	}}
}

var causes = map[isolation.Cause]api.Cause{
	isolation.Exited:          api.Cause_CAUSE_EXITED,
	isolation.PidsLimit:       api.Cause_CAUSE_EXITED,
	isolation.OutOfMemory:     api.Cause_CAUSE_OUT_OF_MEMORY,
	isolation.TimeLimit:       api.Cause_CAUSE_TIME_LIMIT,
	isolation.DiskLimit:       api.Cause_CAUSE_DISK_LIMIT,
	isolation.Stopped:         api.Cause_CAUSE_STOPPED,
	isolation.Dismissed:       api.Cause_CAUSE_STOPPED,
	isolation.OutputCut:       api.Cause_CAUSE_BAD_JOB,
	isolation.CannotStart:     api.Cause_CAUSE_BAD_JOB,
	isolation.HostOutOfMemory: api.Cause_CAUSE_NODE_FAULT,
	isolation.NodeFault:       api.Cause_CAUSE_NODE_FAULT,
	isolation.Lost:            api.Cause_CAUSE_LOST,
}

// endOf is the end of an attempt that was launched.
func (t *attempt) endOf(o isolation.Outcome) *api.Ended {
	end := &api.Ended{Id: t.id, Result: &api.Result{
		Cause:       cmp.Or(causes[o.Cause], api.Cause_CAUSE_NODE_FAULT),
		ExitCode:    int32(o.ExitCode),
		Reason:      clip(o.Reason, maxReason),
		EndedAt:     timestamppb.New(cmp.Or(o.Ended, time.Now())),
		StdoutBytes: o.Written[tasklog.Stdout],
		StderrBytes: o.Written[tasklog.Stderr],
		ForkRefused: o.Cause == isolation.PidsLimit,
		AsUser:      t.person != nil,
		Item:        t.item,
		Usage: &api.Usage{
			CpuTime: durationpb.New(o.CPU), ThrottledTime: durationpb.New(o.Throttled), PeakMemoryBytes: int64(o.PeakMemory),
		},
	}}
	if o.LogError != "" {
		end.Result.LogCut = true
		end.Result.Reason = clip(strings.TrimPrefix(o.Reason+"; the end of its log is lost: "+o.LogError, "; "), maxReason)
	}
	started := o.Started
	if started.IsZero() && o.Cause != isolation.CannotStart {
		// It may have started. Say that it did, so that a task with `rerun: false` is not run twice.
		started = t.process.Launched()
	}
	if !started.IsZero() {
		end.StartedAt = timestamppb.New(started)
		end.Result.Usage.WallTime = durationpb.New(max(0, end.Result.EndedAt.AsTime().Sub(started)))
	}
	return end
}

func wroteLogs(result *api.Result) bool { return result.GetStdoutBytes()+result.GetStderrBytes() > 0 }

// clip makes text fit for a message. Protobuf refuses to send one that is not UTF-8, which would break the link.
func clip(text string, limit int) string {
	const ellipsis = "..."
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
