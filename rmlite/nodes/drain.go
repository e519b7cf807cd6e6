package nodes

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
)

const (
	maxDrainReason = 1000
	// lateStart lets maintenance start "now" by a clock that is a little behind the RM's, or after a failover.
	lateStart = time.Minute
)

// Drain stops new work on nodes, now or for a time of maintenance.
func (n *Nodes) Drain(who auth.Caller, request *api.DrainRequest) (*api.DrainReply, error) {
	names, reply := request.Nodes, &api.DrainReply{}
	if request.Node != "" || len(names) == 0 {
		names = append(names, request.Node)
	}
	return reply, n.Loop.Do(func(c *cluster.Cluster, now time.Time) error {
		drain, err := drainFor(who, request, now)
		if err == nil {
			reply.Earlier, err = c.Drain(names, drain, request.KeepEarlier, now)
		}
		return err
	})
}

func drainFor(who auth.Caller, request *api.DrainRequest, now time.Time) (*api.Drain, error) {
	start, deadline, length := now, request.Deadline.AsDuration(), request.Length.AsDuration()
	if request.Start != nil {
		start = request.Start.AsTime()
	}
	switch {
	case len(request.Reason) > maxDrainReason || deadline < 0:
		return nil, errs.Invalid.Errorf("a drain's reason is at most %d bytes, and its deadline is not negative", maxDrainReason)
	case request.Start != nil && !request.Start.IsValid(), now.Sub(start) > lateStart:
		return nil, errs.Invalid.Errorf("the maintenance would begin at %s, which has passed; give a time to come, or none to begin now", start.UTC().Format(time.RFC3339))
	case request.Length != nil && length <= deadline:
		return nil, errs.Invalid.New("maintenance must last longer than 0, and longer than its deadline, which counts from its start")
	}
	drain := &api.Drain{By: who.Name, Reason: request.Reason, Force: request.Force}
	if request.Deadline != nil || request.Start != nil || request.Force {
		drain.Deadline = timestamppb.New(start.Add(deadline))
	}
	if request.Start != nil || request.Length != nil {
		drain.Start = timestamppb.New(start)
	}
	if request.Length != nil {
		drain.End = timestamppb.New(start.Add(length))
	}
	return drain, nil
}

// Resume ends drains, or cancels maintenance.
func (n *Nodes) Resume(request *api.ResumeRequest) error {
	return n.Loop.Do(func(c *cluster.Cluster, now time.Time) error { return c.Resume(request.Nodes, request.Planned, now) })
}
