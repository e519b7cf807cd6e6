package master

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/plural"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/container"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/rpc"
)

const (
	// rmPatience is how long a call waits for the RM, when a later heartbeat can send the same request again.
	rmPatience = 5 * time.Second

	// A failed container's status quotes the end of its log, if that is quick to get.
	quotesAtOnce  = 8
	quoteLines    = 20
	quoteBytes    = 4096
	quotePatience = time.Second
)

// exchange sends the RM all that the master wants. The master has not yet heard the news in the reply: see ledger.deliver.
// The caller holds turn.
func (a *attempt) exchange(ctx context.Context) (*api.AllocateReply, error) {
	a.mu.Lock()
	request := a.ledger.request()
	a.mu.Unlock()
	reply, err := a.rm.Allocate(ctx, request)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ledger.answered(request, reply)
	a.lastReply = reply
	return reply, nil
}

// tryExchange is exchange, but returns no reply and no error while the RM is away or busy.
func (a *attempt) tryExchange(ctx context.Context) (*api.AllocateReply, error) {
	ctx, cancel := context.WithTimeout(ctx, rmPatience)
	defer cancel()
	reply, err := a.exchange(ctx)
	if code := status.Code(err); err != nil && (ctx.Err() != nil || code == codes.Unavailable || code == codes.ResourceExhausted || code == codes.DeadlineExceeded) {
		return nil, nil
	}
	return reply, exception(err)
}

// nextResponseID is the id of the response to a heartbeat, which the master sends back with its next.
func nextResponseID(id int32) int32 { return (id + 1) & math.MaxInt32 }

// allocate answers a heartbeat.
func (a *attempt) allocate(ctx context.Context, request *hadooppb.AllocateRequest) (*hadooppb.AllocateResponse, error) {
	defer a.takeTurn()()
	switch id, expected := request.GetResponseId(), a.last.GetResponseId(); {
	case !a.report.Registered:
		return nil, errNotRegistered
	case a.last.ResponseId != nil && nextResponseID(id) == expected:
		return a.last, nil // The master did not get the last response, and has repeated its heartbeat.
	case id != expected:
		return nil, rpc.InvalidMasterRequest.Errorf("the heartbeat has the response id %d, but %d was expected", id, expected)
	}
	response := &hadooppb.AllocateResponse{ResponseId: new(nextResponseID(request.GetResponseId()))}
	if !a.report.Finished {
		a.noteProgress(request)
		reply, err := a.heartbeat(ctx, request)
		a.refused = ""
		if refusal, ok := errors.AsType[*rpc.Error](err); ok && refusal.Class == rpc.InvalidResourceRequest {
			a.refused = refusal.Message
		}
		if err != nil {
			return nil, err
		}
		if reply != nil {
			a.addNews(response, reply)
			a.quoteLogs(ctx, response.CompletedContainerStatuses)
			a.publishChanges(ctx)
		}
	}
	// Report at least one node. Spark 2 takes a cluster of none to be all blacklisted, and gives up.
	response.Limit, response.NumClusterNodes = app.Resource(a.lastReply.Free), new(int32(max(a.lastReply.Nodes, 1)))
	a.last = response
	return response, nil
}

// heartbeat passes on what the master has changed. The reply is nil while the RM is away.
func (a *attempt) heartbeat(ctx context.Context, request *hadooppb.AllocateRequest) (*api.AllocateReply, error) {
	a.mu.Lock()
	err := a.ledger.update(request)
	a.mu.Unlock()
	if err != nil {
		return nil, err
	}
	reply, err := a.tryExchange(ctx)
	if reply == nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if s, reason := a.ledger.refusal(reply); reason != "" {
		return nil, rpc.InvalidResourceRequest.Errorf("no node can run a container of %d MiB and %s: %s", s.memory, plural.Count(int(s.cores), "core"), reason)
	}
	return reply, nil
}

// addNews adds to a response the containers that were granted or have ended, and the nodes that were lost.
func (a *attempt) addNews(response *hadooppb.AllocateResponse, reply *api.AllocateReply) {
	a.mu.Lock()
	defer a.mu.Unlock()
	granted, ended := a.ledger.deliver(reply)
	for _, g := range granted {
		id := app.Container(a.id, g.index).Proto()
		token := newToken(containerTokenKind, &hadooppb.ContainerTokenIdentifier{ContainerId: id})
		g.password = token.Password
		node := a.nodeID(g)
		response.AllocatedContainers = append(response.AllocatedContainers, &hadooppb.Container{
			Id: id, NodeId: node, NodeHttpAddress: new(net.JoinHostPort(g.address, strconv.Itoa(container.HTTPPort))),
			Resource: app.Resource(g.size), Priority: &hadooppb.Priority{Priority: &g.shape.priority},
			AllocationRequestId: &g.shape.request, ContainerToken: token,
		})
		if !a.hasToken[node.GetHost()] {
			a.hasToken[node.GetHost()] = true
			response.NmTokens = append(response.NmTokens, a.host.nodeToken(a, node, g.address))
		}
		if !slices.ContainsFunc(a.idsOf[g.node], func(id *hadooppb.NodeId) bool { return id.GetHost() == node.GetHost() }) {
			a.idsOf[g.node] = append(a.idsOf[g.node], node)
		}
	}
	// When it hears that a node is lost, MapReduce at once repeats the maps whose outputs were there.
	for _, lost := range reply.Lost {
		for _, id := range a.idsOf[lost] {
			response.UpdatedNodes = append(response.UpdatedNodes, &hadooppb.NodeReport{NodeId: id, NodeState: hadooppb.NodeState_NS_LOST.Enum()})
		}
		delete(a.idsOf, lost)
	}
	for _, g := range ended {
		response.CompletedContainerStatuses = append(response.CompletedContainerStatuses, a.ledger.status(g))
	}
}

// quoteLogs adds to the statuses of failed containers the end of what they wrote, which is where the cause is.
func (a *attempt) quoteLogs(ctx context.Context, statuses []*hadooppb.ContainerStatus) {
	ctx, cancel := context.WithTimeout(ctx, quotePatience)
	defer cancel()
	var quoting sync.WaitGroup
	defer quoting.Wait()
	left := quotesAtOnce
	for _, s := range statuses {
		if s.GetExitStatus() <= 0 || left == 0 {
			continue
		}
		left--
		quoting.Go(func() {
			index, _ := app.Index(ids.ContainerOf(s.ContainerId))
			if task, err := a.rm.Task(ctx, a.job(), a.stage(), index); err == nil && client.Latest(task) != nil {
				s.Diagnostics = new(WithLogTail(ctx, a.rm, client.Latest(task).Id, s.GetDiagnostics()))
			}
		})
	}
}

// WithLogTail adds the end of an attempt's log to the reason for its failure, if the caller may read that.
func WithLogTail(ctx context.Context, rm *client.Client, attempt *api.AttemptID, reason string) string {
	log, _, err := rm.Tail(ctx, attempt, api.Stream_STREAM_STDERR, quoteLines, quoteBytes)
	text := strings.TrimSpace(strings.ToValidUTF8(string(log), "?"))
	if err != nil || text == "" {
		return reason
	}
	return fmt.Sprintf("%s; its log ends:\n%s", reason, text)
}
