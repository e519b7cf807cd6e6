package gateway

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
)

// rootQueue is the parent that YARN's clients expect above all the queues.
const rootQueue = "root"

// getQueueInfo has no queue in its response for an unknown name, which is how YARN says so.
func (g *Gateway) getQueueInfo(ctx context.Context, request *hadooppb.GetQueueInfoRequest) (*hadooppb.GetQueueInfoResponse, error) {
	view, err := g.viewQueues(ctx)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(request.GetQueueName(), rootQueue)
	var info *hadooppb.QueueInfo
	levels := 0
	if request.GetIncludeChildQueues() {
		if levels = 1; request.GetRecursive() {
			levels = len(view.queues)
		}
	}
	if name == rootQueue {
		info = view.info(rootQueue, view.childrenOf("")...)
		info.ChildQueues = view.tree("", levels)
	} else if queue := view.find(name); queue != nil {
		name, info = queue.Name, view.info(queue.Name, queue)
		info.ChildQueues = view.tree(queue.Name, levels)
	}
	if info != nil && request.GetIncludeApplications() {
		info.Applications = view.applicationsIn(name)
	}
	return &hadooppb.GetQueueInfoResponse{QueueInfo: info}, nil
}

// A queueView is what the figures of queues are worked out from.
type queueView struct {
	queues []*api.Queue
	// room and used are the whole cluster's.
	room, used resource.Room
	unfinished []*hadooppb.ApplicationReport
}

func (g *Gateway) viewQueues(ctx context.Context) (view queueView, err error) {
	reply, err := g.client.ListQueues(ctx, &emptypb.Empty{})
	if err != nil {
		return view, err
	}
	view.queues = reply.Queues
	overview, err := g.client.GetOverview(ctx, &emptypb.Empty{})
	if err != nil {
		return view, err
	}
	if samples := overview.Samples; len(samples) > 0 {
		view.room, view.used = samples[len(samples)-1].Room.Value(), samples[len(samples)-1].Used.Value()
	}
	view.unfinished, err = g.list(ctx, &hadooppb.GetApplicationsRequest{
		ApplicationStates: []hadooppb.YarnApplicationState{hadooppb.YarnApplicationState_ACCEPTED, hadooppb.YarnApplicationState_RUNNING},
	})
	return view, err
}

// find takes a queue's full name, or else its last name.
func (v queueView) find(name string) *api.Queue {
	at := slices.IndexFunc(v.queues, func(queue *api.Queue) bool { return app.Queue(queue.Name) == app.Queue(name) })
	if at < 0 {
		at = slices.IndexFunc(v.queues, func(queue *api.Queue) bool { return isCalled(queue.Name, name) })
	}
	if at < 0 {
		return nil
	}
	return v.queues[at]
}

// isCalled reports whether a name of YARN's is a queue's last name, or its full one with or without "root." before it.
func isCalled(queue, name string) bool {
	return app.Queue(queue) == app.Queue(name) || queue[strings.LastIndex(queue, ".")+1:] == name
}

func (v queueView) childrenOf(parent string) []*api.Queue {
	return slices.DeleteFunc(slices.Clone(v.queues), func(queue *api.Queue) bool { return queue.Parent != parent })
}

// tree describes the queues beneath a parent, so many levels deep.
func (v queueView) tree(parent string, levels int) (infos []*hadooppb.QueueInfo) {
	if levels == 0 {
		return nil
	}
	for _, queue := range v.childrenOf(parent) {
		info := v.info(queue.Name, queue)
		info.ChildQueues = v.tree(queue.Name, levels-1)
		infos = append(infos, info)
	}
	return infos
}

// capacityOf is the queue's part of its siblings' weights, and the part of the cluster that this comes to.
func (v queueView) capacityOf(queue *api.Queue) (ofParent, ofAll float64) {
	weights := 0.0
	for _, sibling := range v.childrenOf(queue.Parent) {
		weights += sibling.Weight
	}
	ofParent, ofAll = queue.Weight/weights, 1
	if queue.Parent != "" {
		_, ofAll = v.capacityOf(v.find(queue.Parent))
	}
	return ofParent, ofParent * ofAll
}

func (v queueView) applicationsIn(queue string) []*hadooppb.ApplicationReport {
	return slices.DeleteFunc(slices.Clone(v.unfinished), func(report *hadooppb.ApplicationReport) bool {
		return queue != rootQueue && !strings.HasPrefix(report.GetQueue()+".", queue+".")
	})
}

// info describes one queue, or all at the top as the root.
func (v queueView) info(name string, queues ...*api.Queue) *hadooppb.QueueInfo {
	var (
		used                          resource.Room
		capacity, due, fraction, most float64
		tasks, waiting, accepted      int64
	)
	state := hadooppb.QueueState_Q_STOPPED
	for _, queue := range queues {
		used = used.Add(queue.Share.GetUsed().Value())
		ofParent, ofAll := v.capacityOf(queue)
		capacity, due, fraction = capacity+ofParent, due+ofAll, fraction+queue.Share.GetFraction()
		tasks, waiting = tasks+int64(queue.Share.GetRunning()), waiting+int64(queue.Share.GetWaiting())
		if !queue.Closed {
			state, most = hadooppb.QueueState_Q_RUNNING, min(1, most+v.capOf(queue))
		}
	}
	applications := v.applicationsIn(name)
	for _, report := range applications {
		if report.GetYarnApplicationState() == hadooppb.YarnApplicationState_ACCEPTED {
			accepted++
		}
	}
	var current float64
	if due > 0 {
		current = min(fraction, 1) / due
	}
	held, free := app.Resource(api.NewRoom(used)), app.Resource(api.NewRoom(v.room.Sub(v.used)))
	return &hadooppb.QueueInfo{
		QueueName: &name, State: &state, Capacity: new(float32(capacity)), MaximumCapacity: new(float32(most)), CurrentCapacity: new(float32(current)),
		QueueStatistics: &hadooppb.QueueStatistics{
			NumAppsSubmitted: new(int64(len(applications))), NumAppsRunning: new(int64(len(applications)) - accepted), NumAppsPending: &accepted,
			AllocatedMemoryMb: held.Memory, AllocatedVcores: new(int64(held.GetVirtualCores())), AllocatedContainers: &tasks, PendingContainers: &waiting,
			AvailableMemoryMb: new(max(free.GetMemory(), 0)), AvailableVcores: new(int64(max(free.GetVirtualCores(), 0))),
		},
	}
}

// capOf is the most of the cluster that an open queue may hold, by the resource that limits it first.
func (v queueView) capOf(queue *api.Queue) float64 {
	part := func(limit, whole int64) float64 {
		if limit == 0 || limit >= whole {
			return 1
		}
		return float64(limit) / float64(whole)
	}
	return min(part(queue.Cap.GetMillicores(), int64(v.room.CPU)), part(queue.Cap.GetMemoryBytes(), int64(v.room.Memory)))
}
