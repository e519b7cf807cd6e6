package gateway

import (
	"context"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/rpc"
)

func (g *Gateway) handleCluster(server *rpc.Server) {
	handle(server, "getClusterNodes", g.getClusterNodes)
	handle(server, "getClusterMetrics", g.getClusterMetrics)
	handle(server, "getQueueInfo", g.getQueueInfo)
	handle(server, "getQueueUserAcls", g.getQueueUserAcls)
	handle(server, "getClusterNodeLabels", func(context.Context, *hadooppb.GetClusterNodeLabelsRequest) (*hadooppb.GetClusterNodeLabelsResponse, error) {
		return &hadooppb.GetClusterNodeLabelsResponse{}, nil
	})
	handle(server, "getResourceTypeInfo", g.getResourceTypeInfo)
}

func (g *Gateway) getResourceTypeInfo(ctx context.Context, _ *hadooppb.GetAllResourceTypeInfoRequest) (*hadooppb.GetAllResourceTypeInfoResponse, error) {
	largest, err := g.largestNode(ctx)
	if err != nil {
		return nil, err
	}
	types := []*hadooppb.ResourceTypeInfo{{Name: new(app.MemoryResource), Units: new("Mi")}, {Name: new(app.CoresResource), Units: new("")}}
	for _, other := range app.Resource(largest).ResourceValueMap {
		types = append(types, &hadooppb.ResourceTypeInfo{Name: other.Key, Units: other.Units})
	}
	return &hadooppb.GetAllResourceTypeInfoResponse{ResourceTypeInfo: types}, nil
}

// nodeID has the port 0, since a node listens on none.
func nodeID(name string) *hadooppb.NodeId { return &hadooppb.NodeId{Host: &name, Port: new(int32(0))} }

func nodeState(node *api.Node) hadooppb.NodeState {
	switch node.State {
	case api.NodeState_NODE_STATE_READY, api.NodeState_NODE_STATE_PROBATION:
		return hadooppb.NodeState_NS_RUNNING
	case api.NodeState_NODE_STATE_LOST:
		return hadooppb.NodeState_NS_LOST
	case api.NodeState_NODE_STATE_DRAINING:
		// Hadoop 2.7 cannot read DECOMMISSIONING.
		return hadooppb.NodeState_NS_DECOMMISSIONED
	default:
		return hadooppb.NodeState_NS_UNHEALTHY
	}
}

// largestNode has the most of each resource that a node offers. With no node it sets no limit, and the job waits for one.
func (g *Gateway) largestNode(ctx context.Context) (*api.Room, error) {
	var largest resource.Room
	for node, err := range g.client.Nodes(ctx) {
		if err != nil {
			return nil, err
		}
		largest = largest.Max(node.Room.Value())
	}
	if largest == (resource.Room{}) {
		largest = resource.Room{CPU: math.MaxInt64, Memory: math.MaxInt64}
	}
	return api.NewRoom(largest), nil
}

func (g *Gateway) getClusterNodes(ctx context.Context, request *hadooppb.GetClusterNodesRequest) (*hadooppb.GetClusterNodesResponse, error) {
	response := &hadooppb.GetClusterNodesResponse{}
	for node, err := range g.client.Nodes(ctx) {
		if err != nil {
			return nil, err
		}
		state := nodeState(node)
		if len(request.NodeStates) > 0 && !slices.Contains(request.NodeStates, state) {
			continue
		}
		report := &hadooppb.NodeReport{
			NodeId: nodeID(node.Name), HttpAddress: new(g.web()), RackName: &node.Rack, NodeState: &state, HealthReport: &node.Reason,
			Capability: app.Resource(node.Room), Used: app.Resource(node.Used), NumContainers: new(int32(node.Attempts)),
		}
		if node.Connected { // It would have told of any change.
			report.LastHealthReportTime = new(time.Now().UnixMilli())
		}
		response.NodeReports = append(response.NodeReports, report)
	}
	return response, nil
}

func (g *Gateway) getClusterMetrics(ctx context.Context, _ *hadooppb.GetClusterMetricsRequest) (*hadooppb.GetClusterMetricsResponse, error) {
	count := map[hadooppb.NodeState]int32{}
	for node, err := range g.client.Nodes(ctx) {
		if err != nil {
			return nil, err
		}
		count[nodeState(node)]++
	}
	running, unhealthy := count[hadooppb.NodeState_NS_RUNNING], count[hadooppb.NodeState_NS_UNHEALTHY]
	return &hadooppb.GetClusterMetricsResponse{ClusterMetrics: &hadooppb.YarnClusterMetrics{
		NumNodeManagers: new(running + unhealthy), NumActiveNms: &running, NumUnhealthyNms: &unhealthy,
		NumLostNms: new(count[hadooppb.NodeState_NS_LOST]), NumDecommissionedNms: new(count[hadooppb.NodeState_NS_DECOMMISSIONED]),
	}}, nil
}

// getQueueUserAcls names every queue that takes jobs. The RM alone says, at a submission, whether one admits this user.
func (g *Gateway) getQueueUserAcls(ctx context.Context, _ *hadooppb.GetQueueUserAclsInfoRequest) (*hadooppb.GetQueueUserAclsInfoResponse, error) {
	reply, err := g.client.ListQueues(ctx, &emptypb.Empty{})
	response := &hadooppb.GetQueueUserAclsInfoResponse{}
	for _, queue := range reply.GetQueues() {
		if !queue.Closed && !queue.HasChildren {
			response.QueueUserAcls = append(response.QueueUserAcls, &hadooppb.QueueUserACLInfo{
				QueueName: &queue.Name, UserAcls: []hadooppb.QueueACL{hadooppb.QueueACL_QACL_SUBMIT_APPLICATIONS},
			})
		}
	}
	return response, err
}
