package cluster

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/blacklist"
)

// Nodes returns at most limit nodes whose names come after a name.
func (c *Cluster) Nodes(after string, limit int) []*api.Node {
	names := slices.DeleteFunc(sortedKeys(c.nodes), func(name string) bool { return name <= after })
	views := make([]*api.Node, min(limit, len(names)))
	for i := range views {
		views[i] = c.nodeView(c.nodes[names[i]])
	}
	return views
}

func (c *Cluster) nodeView(n *node) *api.Node {
	used, _ := c.sched.Used(n.name)
	view := &api.Node{
		Name: n.name, Rack: n.rack, Room: n.Offer.GetRoom(), Used: api.NewRoom(used), Attempts: uint32(len(n.tasks)),
		Version: n.Hello.Version, Address: n.Hello.Address, Labels: n.Offer.GetLabels(), Connected: n.link != nil,
		Mounts: slices.Concat(n.Offer.GetMounts(), n.Offer.GetFailingMounts()), Disks: n.Offer.GetDisks(), JobDirs: n.keptJobs(), Maintenance: c.maintenanceOf(n),
	}
	view.State, view.Conditions = c.nodeState(n), c.conditions(n)
	view.Reason, view.NeedsAttention = reasonOf(view.Conditions), api.NeedsAttention(view.Conditions)
	return view
}

// nodeState sums a node's conditions up in one word.
func (c *Cluster) nodeState(n *node) api.NodeState {
	switch {
	case n.Lost:
		return api.NodeState_NODE_STATE_LOST
	case c.drainOf(n) != nil:
		return api.NodeState_NODE_STATE_DRAINING
	case n.Offer.GetUnhealthy() != "":
		return api.NodeState_NODE_STATE_UNHEALTHY
	case n.verdict.State == blacklist.Barred:
		return api.NodeState_NODE_STATE_BLACKLISTED
	case n.link == nil:
		return api.NodeState_NODE_STATE_UNHEALTHY
	case n.verdict.State == blacklist.Probation:
		return api.NodeState_NODE_STATE_PROBATION
	default:
		return api.NodeState_NODE_STATE_READY
	}
}

// Node returns a node with the grounds for its state.
func (c *Cluster) Node(name string, now time.Time) (*api.NodeDetail, error) {
	n, err := c.named(name)
	if err != nil {
		return nil, err
	}
	verdict := c.blacklist.Verdict(name)
	detail := &api.NodeDetail{Node: c.nodeView(n), Checks: n.Checks, Verdict: verdict.Reason, Drain: c.drainOf(n), Reserve: n.Offer.GetReserve()}
	detail.AwaitsJobDirs, detail.Tasks = c.awaitsJobDirs(n), n.nodeTasks()
	detail.LastHeard = n.lastHeard()
	if !verdict.Until.IsZero() {
		detail.Until = timestamppb.New(verdict.Until)
	}
	for _, e := range verdict.Evidence {
		detail.Evidence = append(detail.Evidence, &api.Evidence{Job: e.Job, Task: e.Task, User: e.User, Reason: e.Reason, At: timestamppb.New(e.At)})
	}
	return detail, nil
}

// Activity is how busy the cluster is now.
type Activity struct {
	Sample *api.Sample
	Lanes  []*api.LaneLoad
	Jobs   int
	Nodes  map[api.NodeState]int
	// NeedAttention counts the nodes that do.
	NeedAttention int
	// Only MeasureQueues fills these in.
	Queues []*api.Queue
	Waits  map[string]Waits
}

// Measure returns the cluster's present load.
func (c *Cluster) Measure(now time.Time) Activity {
	load := Activity{Sample: &api.Sample{At: timestamppb.New(now), Running: uint64(len(c.slots))}, Jobs: c.jobs.Len(), Nodes: map[api.NodeState]int{}}
	pool, pooled := c.sched.Pool()
	var room, used resource.Room
	for name, n := range c.nodes {
		load.Nodes[c.nodeState(n)]++
		if api.NeedsAttention(c.conditions(n)) {
			load.NeedAttention++
		}
		if !n.Lost {
			held, _ := c.sched.Used(name)
			room, used = room.Add(n.Offer.GetRoom().Value()), used.Add(held)
		}
	}
	load.Sample.Room, load.Sample.Used = api.NewRoom(pool.Or(room)), api.NewRoom(pooled.Or(used))
	longest := c.sched.LongestWaits(now)
	for l, waiting := range c.sched.Waiting() {
		load.Sample.Waiting += uint64(waiting)
		load.Lanes = append(load.Lanes, &api.LaneLoad{Lane: lane.Lane(l).String(), Waiting: uint64(waiting), Wait: durationpb.New(max(c.waits[l], longest[l]))})
	}
	return load
}

// MeasureQueues is Measure, with the load of each queue.
func (c *Cluster) MeasureQueues(now time.Time) Activity {
	load := c.Measure(now)
	load.Queues, load.Waits = c.Queues(), maps.Clone(c.queueWaits)
	return load
}
