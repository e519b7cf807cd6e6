package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
)

// A node has at most one drain that lasts from now until it is resumed, and any maintenance: drains with a start, and
// usually an end. Each is in force by itself, so the end of one leaves the others alone.
// A drain is never changed once a node has it, since nodes and views share it.

const (
	maxMaintenance = 16
	mostNodeTasks  = 100
)

func (c *Cluster) allNamed(names []string) ([]*node, error) {
	var nodes []*node
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		n, err := c.named(name)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// Drain gives nodes a drain, and returns those that it meets: the node's drain, or its maintenance with the same start.
// What the new one leaves out stays as the earlier had it. With keep, all of the earlier one stays.
func (c *Cluster) Drain(names []string, drain *api.Drain, keep bool, now time.Time) (met []*api.EarlierDrain, err error) {
	c.now = now
	nodes, err := c.allNamed(names)
	if err != nil {
		return nil, err
	}
	for _, n := range nodes {
		if drain.Start != nil && len(n.Maintenance) >= maxMaintenance && n.counterpart(drain) == nil {
			return nil, errs.Exhausted.Errorf("node %s has %d times of maintenance planned, the most allowed; `rung resume --planned %[1]s` cancels them", n.name, maxMaintenance)
		}
	}
	for _, n := range nodes {
		earlier := n.counterpart(drain)
		if earlier != nil {
			met = noteEarlier(met, n.name, earlier)
		}
		if earlier == nil || !keep {
			n.setDrain(merged(drain, earlier), earlier)
			c.drainsChanged(n)
		}
	}
	return met, nil
}

// counterpart is the node's drain that a new one would replace, or nil.
func (n *node) counterpart(drain *api.Drain) *api.Drain {
	if drain.Start == nil {
		return n.Drain
	}
	for _, planned := range n.Maintenance {
		if proto.Equal(planned.Start, drain.Start) {
			return planned
		}
	}
	return nil
}

func (n *node) setDrain(drain, replaced *api.Drain) {
	if drain.Start == nil {
		n.Drain = drain
		return
	}
	n.Maintenance = append(n.maintenanceWithout(func(other *api.Drain) bool { return other == replaced }), drain)
	slices.SortFunc(n.Maintenance, func(a, b *api.Drain) int { return a.Start.AsTime().Compare(b.Start.AsTime()) })
}

func (n *node) maintenanceWithout(gone func(*api.Drain) bool) []*api.Drain {
	return slices.DeleteFunc(slices.Clone(n.Maintenance), gone)
}

func merged(drain, earlier *api.Drain) *api.Drain {
	if earlier == nil {
		return drain
	}
	drain = proto.CloneOf(drain)
	if drain.Reason == "" {
		drain.By, drain.Reason = earlier.By, earlier.Reason
	}
	if drain.Deadline == nil {
		drain.Deadline, drain.Force = earlier.Deadline, earlier.Force
	}
	drain.End = cmp.Or(drain.End, earlier.End)
	return drain
}

// noteEarlier groups the nodes that had equal drains. They are mostly neighbours, so it looks only at the last group.
func noteEarlier(met []*api.EarlierDrain, name string, drain *api.Drain) []*api.EarlierDrain {
	if last := len(met) - 1; last >= 0 && proto.Equal(met[last].Drain, drain) {
		met[last].Nodes = append(met[last].Nodes, name)
		return met
	}
	return append(met, &api.EarlierDrain{Nodes: []string{name}, Drain: drain})
}

// Resume ends the drains of nodes that are in force, or with planned those that have yet to begin.
func (c *Cluster) Resume(names []string, planned bool, now time.Time) error {
	c.now = now
	nodes, err := c.allNamed(names)
	for _, n := range nodes {
		if !planned {
			n.Drain = nil
		}
		n.Maintenance = n.maintenanceWithout(func(drain *api.Drain) bool { return c.passed(drain.Start) != planned })
		c.drainsChanged(n)
	}
	return err
}

func (c *Cluster) passed(at *timestamppb.Timestamp) bool {
	return at != nil && !c.now.Before(at.AsTime())
}

// drainsInForce lists the node's drain, and then its maintenance that is under way.
func (c *Cluster) drainsInForce(n *node) (drains []*api.Drain) {
	if n.Drain != nil {
		drains = append(drains, n.Drain)
	}
	for _, drain := range n.Maintenance {
		if c.passed(drain.Start) && !c.passed(drain.End) {
			drains = append(drains, drain)
		}
	}
	return drains
}

// drainOf is the first of the node's drains that are in force, or nil.
func (c *Cluster) drainOf(n *node) *api.Drain { return cmp.Or(c.drainsInForce(n)...) }

func (c *Cluster) pastDeadline(n *node) bool {
	return slices.ContainsFunc(c.drainsInForce(n), func(drain *api.Drain) bool { return c.passed(drain.Deadline) })
}

// forcedEmpty reports whether nothing at all may run on the node.
func (c *Cluster) forcedEmpty(n *node) bool {
	return slices.ContainsFunc(c.drainsInForce(n), func(drain *api.Drain) bool { return drain.Force && c.passed(drain.Deadline) })
}

// closesAt is the start of the node's next maintenance, or zero.
func (n *node) closesAt(now time.Time) time.Time {
	for _, drain := range n.Maintenance {
		if start := drain.Start.AsTime(); start.After(now) {
			return start
		}
	}
	return time.Time{}
}

// nextDrainChange is the next start, deadline or end among the node's drains, or zero.
func (c *Cluster) nextDrainChange(n *node) (next time.Time) {
	note := func(times ...*timestamppb.Timestamp) {
		for _, at := range times {
			if at != nil && !c.passed(at) && (next.IsZero() || at.AsTime().Before(next)) {
				next = at.AsTime()
			}
		}
	}
	note(n.Drain.GetDeadline())
	for _, drain := range n.Maintenance {
		note(drain.Start, drain.Deadline, drain.End)
	}
	return next
}

// drainsChanged follows a change to a node's drains, by an admin or by time.
func (c *Cluster) drainsChanged(n *node) {
	n.Maintenance = c.maintenanceOf(n)
	c.save(n)
	c.publish(n)
	if c.pastDeadline(n) {
		c.evict(n)
	}
}

// drainsAreDue reports whether time has changed a node's drains since it was published.
func (c *Cluster) drainsAreDue(n *node) bool {
	return !n.drainsChangeAt.IsZero() && !c.now.Before(n.drainsChangeAt)
}

// evict moves what still runs on a node at its drain's deadline. What cannot be moved is left to finish, unless the
// drain is forced.
func (c *Cluster) evict(n *node) {
	forced := c.forcedEmpty(n)
	for _, t := range n.heldTasks() {
		switch {
		case t.stage.movable(), forced && !t.stage.spec.NoRerun:
			c.stop(t, fmt.Sprintf("node %s was drained%s", n.name, t.stage.kind.afterMoving()))
		case forced:
			c.stop(t, fmt.Sprintf("node %s was drained with --force", n.name))
		}
	}
}

// nodeTasks lists the oldest attempts on a node, after those that a drain's deadline leaves alone.
func (n *node) nodeTasks() (views []*api.NodeTask) {
	var others []*api.NodeTask
	for _, t := range n.heldTasks() {
		s := t.stage
		view := &api.NodeTask{
			Job: s.job.id, Task: taskName(s.spec.Name, t.Summary.Index), User: s.job.Summary.User, Stays: !s.movable(), Stopping: t.Stopping != "",
		}
		if started := t.attempt().StartedAt; started != nil && s.spec.TimeLimit != nil {
			view.EndsBy = timestamppb.New(started.AsTime().Add(s.spec.TimeLimit.AsDuration()))
		}
		if view.Stays {
			views = append(views, view)
		} else {
			others = append(others, view)
		}
	}
	views = append(views, others...)
	return views[:min(len(views), mostNodeTasks)]
}

// maintenanceOf leaves out what has ended and is yet to be removed.
func (c *Cluster) maintenanceOf(n *node) []*api.Drain {
	return n.maintenanceWithout(func(drain *api.Drain) bool { return c.passed(drain.End) })
}
