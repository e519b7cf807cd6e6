package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/plural"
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
	view.State, view.Reason = c.nodeState(n)
	if usual := c.usualAccount(); usual != n.Hello.AccountUid {
		if view.Reason != "" {
			view.Reason += "; "
		}
		view.Reason += fmt.Sprintf("its tasks run as uid %d but most nodes' as %d, so their files on shared mounts have different owners; give them one uid",
			n.Hello.AccountUid, usual)
	}
	return view
}

func (c *Cluster) nodeState(n *node) (api.NodeState, string) {
	switch drain := c.drainOf(n); {
	case n.Lost && len(n.tasks) > 0:
		return api.NodeState_NODE_STATE_LOST, fmt.Sprintf("silent for over %s, and %d attempts wait for it; check the host and its agent, or `rung forget %s` if it is off for good",
			c.config.NodeExpiry, len(n.tasks), n.name)
	case n.Lost:
		return api.NodeState_NODE_STATE_LOST, fmt.Sprintf("silent for over %s; check the host and its agent, or `rung forget %s`", c.config.NodeExpiry, n.name)
	case drain != nil:
		left := fmt.Sprintf("%d attempts", len(n.tasks))
		if jobs := len(n.keptJobs()); jobs > 0 {
			left += " and the directories of " + plural.Count(jobs, "job")
		}
		return api.NodeState_NODE_STATE_DRAINING, fmt.Sprintf("drained by %s: %s; %s remain", drain.By, cmp.Or(drain.Reason, "no reason given"), left)
	case n.Offer.GetUnhealthy() != "":
		return api.NodeState_NODE_STATE_UNHEALTHY, n.Offer.Unhealthy
	case n.verdict.Standing == blacklist.Barred:
		return api.NodeState_NODE_STATE_BLACKLISTED, n.verdict.Reason
	case n.link == nil && c.suspectsItself():
		return api.NodeState_NODE_STATE_UNHEALTHY, c.doubtText()
	case n.link == nil:
		return api.NodeState_NODE_STATE_UNHEALTHY, fmt.Sprintf("its agent is not connected; its tasks run on, and it is lost after %s of silence", c.config.NodeExpiry)
	case n.verdict.Standing == blacklist.Probation:
		return api.NodeState_NODE_STATE_PROBATION, n.verdict.Reason
	case n.verdict.Standing == blacklist.Throttled:
		return api.NodeState_NODE_STATE_READY, n.verdict.Reason
	default:
		return api.NodeState_NODE_STATE_READY, ""
	}
}

func (c *Cluster) usualAccount() (usual uint32) {
	most := 0
	for uid, count := range c.accounts {
		if count > most || (count == most && uid < usual) {
			usual, most = uid, count
		}
	}
	return usual
}

// Node returns a node with the grounds for its state.
func (c *Cluster) Node(name string, now time.Time) (*api.NodeDetail, error) {
	n, err := c.named(name)
	if err != nil {
		return nil, err
	}
	verdict := c.blacklist.Verdict(name, now)
	detail := &api.NodeDetail{Node: c.nodeView(n), Checks: n.checks, Verdict: verdict.Reason, Drain: c.drainOf(n), Reserve: n.Offer.GetReserve()}
	detail.AwaitsJobDirs, detail.Tasks = c.awaitsJobDirs(n), n.nodeTasks()
	if !n.Lost {
		detail.LastHeard = timestamppb.New(n.heard)
	}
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
}

// Measure returns the cluster's present load.
func (c *Cluster) Measure(now time.Time) Activity {
	load := Activity{Sample: &api.Sample{At: timestamppb.New(now), Running: uint64(len(c.slots))}, Jobs: c.jobs.Len(), Nodes: map[api.NodeState]int{}}
	pool, pooled := c.sched.Pool()
	var room, used resource.Room
	for name, n := range c.nodes {
		state, _ := c.nodeState(n)
		load.Nodes[state]++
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
