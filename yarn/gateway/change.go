package gateway

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/rpc"
)

func (g *Gateway) update(ctx context.Context, id *hadooppb.ApplicationId, request *api.UpdateRequest) error {
	job, err := g.application(ctx, ids.ApplicationOf(id))
	if err != nil {
		return err
	}
	request.Job = job.Id
	_, err = g.client.Update(ctx, request)
	return err
}

func (g *Gateway) moveApplicationAcrossQueues(ctx context.Context, request *hadooppb.MoveApplicationAcrossQueuesRequest) (
	*hadooppb.MoveApplicationAcrossQueuesResponse, error,
) {
	if request.GetTargetQueue() == "" {
		return nil, rpc.YarnException.Errorf("name the queue to move the application to")
	}
	queue := cmp.Or(app.Queue(request.GetTargetQueue()), "default")
	return &hadooppb.MoveApplicationAcrossQueuesResponse{}, g.update(ctx, request.ApplicationId, &api.UpdateRequest{Queue: queue})
}

func (g *Gateway) updateApplicationPriority(ctx context.Context, request *hadooppb.UpdateApplicationPriorityRequest) (
	*hadooppb.UpdateApplicationPriorityResponse, error,
) {
	priority := app.Priority(request.ApplicationPriority)
	response := &hadooppb.UpdateApplicationPriorityResponse{ApplicationPriority: &hadooppb.Priority{Priority: &priority}}
	return response, g.update(ctx, request.ApplicationId, &api.UpdateRequest{Priority: &priority})
}

// updateApplicationTimeouts gives the master the time limit that ends its present attempt at the expiry.
func (g *Gateway) updateApplicationTimeouts(ctx context.Context, request *hadooppb.UpdateApplicationTimeoutsRequest) (
	*hadooppb.UpdateApplicationTimeoutsResponse, error,
) {
	if len(request.ApplicationTimeouts) != 1 {
		return nil, rpc.YarnException.Errorf("give one timeout, of the type LIFETIME")
	}
	expiry, err := app.ParseExpiry(request.ApplicationTimeouts[0].GetExpireTime())
	if err != nil {
		return nil, err
	}
	job, err := g.application(ctx, ids.ApplicationOf(request.ApplicationId))
	if err != nil {
		return nil, err
	}
	began, err := g.masterBegan(ctx, job)
	if err != nil {
		return nil, err
	}
	if !expiry.After(time.Now()) || !expiry.After(began) {
		return nil, rpc.YarnException.Errorf("the expiry %s has passed; give a later one, or kill the application", app.FormatExpiry(expiry))
	}
	limit := expiry.Sub(began.Truncate(time.Millisecond))
	_, err = g.client.Update(ctx, &api.UpdateRequest{Job: job.Id, Stage: app.MasterStage, TimeLimit: durationpb.New(limit)})
	return &hadooppb.UpdateApplicationTimeoutsResponse{ApplicationTimeouts: request.ApplicationTimeouts}, err
}

// masterBegan is when the master's present attempt started, or now if none has.
func (g *Gateway) masterBegan(ctx context.Context, job *api.Job) (time.Time, error) {
	task, err := g.client.Task(ctx, job.Id, app.MasterStage, 0)
	if err != nil || task.State == api.State_STATE_PENDING || len(task.Attempts) == 0 {
		return time.Now(), err
	}
	last := client.Latest(task)
	return cmp.Or(last.StartedAt, last.AssignedAt).AsTime(), nil
}

// lifetime is an application's one timeout, as its report gives it.
func (g *Gateway) lifetime(ctx context.Context, job *api.Job) ([]*hadooppb.AppTimeoutsMap, error) {
	kind := hadooppb.ApplicationTimeoutType_APP_TIMEOUT_LIFETIME.Enum()
	timeout := &hadooppb.ApplicationTimeout{ApplicationTimeoutType: kind, ExpireTime: new(app.NoExpiry), RemainingTime: new(int64(-1))}
	if len(job.Stages) > 0 && job.Stages[0].TimeLimit.AsDuration() > 0 && !job.Stages[0].TasksLost {
		began, err := g.masterBegan(ctx, job)
		if err != nil {
			return nil, err
		}
		expiry := began.Add(job.Stages[0].TimeLimit.AsDuration())
		timeout.ExpireTime, timeout.RemainingTime = new(app.FormatExpiry(expiry)), new(int64(0))
		if !job.State.Ended() {
			*timeout.RemainingTime = int64(max(0, time.Until(expiry)) / time.Second)
		}
	}
	return []*hadooppb.AppTimeoutsMap{{ApplicationTimeoutType: kind, ApplicationTimeout: timeout}}, nil
}
