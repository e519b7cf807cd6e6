package master

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/container"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/rpc"
	"github.com/rung/rung/yarn/shuffle"
)

// launchesAtOnce is for one call that starts many containers.
const launchesAtOnce = 32

// A nodeManager plays one node's NodeManager for one attempt: it starts and stops containers, and gives their statuses.
type nodeManager struct {
	attempt *attempt
	address string
}

func failure(id ids.Container, err error) *hadooppb.ContainerExceptionMap {
	class := rpc.YarnException
	if own, ok := errors.AsType[*rpc.Error](err); ok && own.Class == rpc.InvalidToken {
		class = own.Class
	}
	return &hadooppb.ContainerExceptionMap{
		ContainerId: id.Proto(), Exception: &hadooppb.SerializedException{Message: new(err.Error()), ClassName: new(string(class)), Trace: new("")},
	}
}

// find returns a container of this attempt on this node, or nil for one that ended long ago. The caller holds mu.
func (n nodeManager) find(id ids.Container) (*grant, error) {
	g, granted := n.attempt.ledger.find(id)
	if !granted || g != nil && g.address != n.address {
		return nil, fmt.Errorf("%s is not a container of %s on the node %s", id, n.attempt.id, n.address)
	}
	return g, nil
}

func (n nodeManager) start(ctx context.Context, request *hadooppb.StartContainersRequest) (*hadooppb.StartContainersResponse, error) {
	type outcome struct {
		id  ids.Container
		err error
	}
	outcomes := make([]outcome, len(request.StartContainerRequest))
	var launches errgroup.Group
	launches.SetLimit(launchesAtOnce)
	for i, start := range request.StartContainerRequest {
		launches.Go(func() error {
			id, err := n.startOne(ctx, start)
			outcomes[i] = outcome{id, err}
			return nil
		})
	}
	response := &hadooppb.StartContainersResponse{}
	if port := n.attempt.manifest.ShufflePort; port != 0 {
		response.ServicesMetaData = []*hadooppb.StringBytesMap{{Key: new(shuffle.Service), Value: shuffle.Answer(port)}}
	}
	err := launches.Wait()
	for _, o := range outcomes {
		if o.err != nil {
			response.FailedRequests = append(response.FailedRequests, failure(o.id, o.err))
		} else {
			response.SucceededRequests = append(response.SucceededRequests, o.id.Proto())
		}
	}
	return response, err
}

// grantOf returns the container that a token was issued for.
func (n nodeManager) grantOf(token *hadooppb.Token) (ids.Container, *grant, error) {
	var identifier hadooppb.ContainerTokenIdentifier
	_ = proto.Unmarshal(token.GetIdentifier(), &identifier) // What cannot be read names no container.
	id := ids.ContainerOf(identifier.ContainerId)
	n.attempt.mu.Lock()
	defer n.attempt.mu.Unlock()
	if g, _ := n.find(id); g != nil && subtle.ConstantTimeCompare(g.password, token.GetPassword()) == 1 {
		return id, g, nil
	}
	return id, nil, rpc.InvalidToken.Errorf("the container's token is not one that %s holds for the node %s; use the token that came with the grant", n.attempt.id, n.address)
}

func (n nodeManager) startOne(ctx context.Context, start *hadooppb.StartContainerRequest) (ids.Container, error) {
	a := n.attempt
	id, g, err := n.grantOf(start.ContainerToken)
	if err != nil {
		return id, err
	}
	restoreAddress(start.ContainerLaunchContext, n.address)
	plan, err := container.NewPlan(a.manifest, start.ContainerLaunchContext, container.Place{ID: id, Host: n.address, User: a.user})
	if err != nil {
		return id, err
	}
	variables, err := plan.Variables()
	if err != nil {
		return id, err
	}
	_, err = a.rm.Launch(ctx, &api.LaunchRequest{
		Job: a.job(), Stage: a.stage(), Index: g.index, Command: []string{app.Program, api.YARNContainer}, Env: variables,
	})
	if status.Code(err) != codes.FailedPrecondition {
		return id, err
	}
	// The RM has taken the room back. Masters count a failed start against their application, so report success, and let
	// the next heartbeat say that the container has ended. If a heartbeat has said so already, the start must fail, or
	// the master would wait for the container for ever.
	a.mu.Lock()
	defer a.mu.Unlock()
	if g.heard {
		return id, fmt.Errorf("%s ended before it was started: %s", id, g.result.GetReason())
	}
	return id, nil
}

// takeTurnBriefly locks turn, and returns a context that ends rmPatience after the wait for it began. Otherwise, while
// the RM is away, each waiting call would in turn hold up the master's heartbeats for that long.
func (a *attempt) takeTurnBriefly(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithTimeout(ctx, rmPatience)
	a.turn.Lock()
	return ctx, func() {
		a.turn.Unlock()
		cancel()
	}
}

// stop returns before the containers have ended. If the RM is away, the stops go with a later heartbeat.
func (n nodeManager) stop(ctx context.Context, request *hadooppb.StopContainersRequest) (*hadooppb.StopContainersResponse, error) {
	a, response := n.attempt, &hadooppb.StopContainersResponse{}
	a.mu.Lock()
	for _, message := range request.ContainerId {
		id := ids.ContainerOf(message)
		if g, err := n.find(id); err != nil {
			response.FailedRequests = append(response.FailedRequests, failure(id, err))
		} else {
			a.ledger.stop(g, app.ExitStoppedByMaster)
			response.SucceededRequests = append(response.SucceededRequests, message)
		}
	}
	a.mu.Unlock()

	ctx, done := a.takeTurnBriefly(ctx)
	defer done()
	a.mu.Lock()
	sent := len(a.ledger.stops) == 0 // By the exchange of another call that was ahead of this one.
	a.mu.Unlock()
	if sent {
		return response, nil
	}
	_, err := a.tryExchange(ctx)
	return response, err
}

func (n nodeManager) statuses(ctx context.Context, request *hadooppb.GetContainerStatusesRequest) (*hadooppb.GetContainerStatusesResponse, error) {
	a, response := n.attempt, &hadooppb.GetContainerStatusesResponse{}
	ctx, done := a.takeTurnBriefly(ctx)
	defer done()
	if _, err := a.tryExchange(ctx); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, message := range request.ContainerId {
		id := ids.ContainerOf(message)
		g, err := n.find(id)
		if err == nil && g == nil {
			err = fmt.Errorf("%s ended too long ago for its status to be kept here; `rung status %d` has it", id, a.job())
		}
		if err != nil {
			response.FailedRequests = append(response.FailedRequests, failure(id, err))
		} else {
			response.Status = append(response.Status, a.ledger.status(g))
		}
	}
	return response, nil
}
