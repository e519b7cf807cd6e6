package sched

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/plural"
	"github.com/rung/rung/internal/resource"
)

// CouldFit says why the ask could not run even on an idle cluster, in words that follow the name of a stage.
// While no node is known, only the queue's cap is checked.
func (s *Scheduler) CouldFit(ask Ask) error {
	if err := cmp.Or(s.fitsPool(ask), s.fitsCap(ask)); err != nil || len(s.nodes) == 0 {
		return err
	}
	wanted, members := s.needsOf(ask), max(1, ask.Gang)
	places, total, budget, byPorts := 0, resource.Room{}, portBudget{}, math.MaxInt32
	if ask.Ports > 0 {
		byPorts = s.ports / ask.Ports
	}
	for _, n := range s.nodes {
		total = total.Add(n.Room.Basic())
		if wanted.metBy(n) {
			fit := (&shape{size: ask.Size, apart: ask.Apart}).heldBy(n.Room)
			if ask.Lane == lane.Cleanup && lane.SuitsReserve(ask.Size, ask.TimeLimit, n.Reserve) {
				fit++
			}
			places += budget.take(n, fit, byPorts)
		}
		if places >= members && (!ask.Master || total.AsLimit().LeavesRoom(ask.Size)) {
			return nil
		}
	}
	switch {
	case byPorts == 0:
		return fmt.Errorf("asks for %d ports; the RM's `ports` range has %d", ask.Ports, s.ports)
	case places == 0:
		return s.whyNoNode(wanted, ask.Size)
	case places < members && slices.Contains(slices.Collect(maps.Values(budget)), byPorts):
		return fmt.Errorf("is a gang of %d tasks with %s each; the RM's `ports` range of %d for each host serves %d",
			members, plural.Count(ask.Ports, "port"), s.ports, places)
	case places < members && ask.Apart:
		return fmt.Errorf("needs %d separate nodes with %s each; %d of those that it may use have that", members, ask.Size, places)
	case places < members:
		return fmt.Errorf("is a gang of %d tasks of %s; the nodes that it may use have room for %d", members, ask.Size, places)
	}
	return fmt.Errorf("is an application master of %s, which leaves its tasks none of the cluster's %s; ask for less", ask.Size, total)
}

// CouldFitBeside says why an ask that could fit could not while its master runs, wherever that could be put.
func (s *Scheduler) CouldFitBeside(ask, master Ask) error {
	members := max(1, ask.Gang)
	for _, a := range s.capsOn(ask) {
		if !a.limit.Allows(ask.Size.Times(members).Add(master.Size)) {
			return fmt.Errorf("does not fit beside its master's %s under %s; ask for less", master.Size, &a)
		}
	}
	wanted, home := s.needsOf(ask), s.needsOf(master)
	if slot := s.masterOf[master.Job]; slot != nil && !master.Preemptible {
		home.pin = slot.Node
	}
	task := shape{size: ask.Size, apart: ask.Apart}
	places, lost := 0, math.MaxInt
	for _, n := range s.nodes {
		all, beside := 0, 0
		if wanted.metBy(n) {
			all, beside = task.heldBy(n.Room), task.heldBy(n.Room.Sub(master.Size))
		}
		if places += all; home.metBy(n) && master.Size.Fits(n.Room) {
			lost = min(lost, all-beside)
		}
		if places-lost >= members {
			return nil
		}
	}
	if lost == math.MaxInt {
		return nil // The master's node has left, and another may come.
	}
	return fmt.Errorf("does not fit in the cluster beside its master, which holds %s; ask for less", master.Size)
}

// NeedsOrdinaryRoom reports whether the ask is a cleanup that no node's reserve can ever admit.
func (s *Scheduler) NeedsOrdinaryRoom(ask Ask) bool {
	if ask.Lane != lane.Cleanup {
		return false
	}
	if len(s.nodes) == 0 {
		return !lane.SuitsReserve(ask.Size, ask.TimeLimit, lane.DefaultReserve)
	}
	wanted := s.needsOf(ask)
	return !slices.ContainsFunc(s.nodes, func(n *node) bool {
		return lane.SuitsReserve(ask.Size, ask.TimeLimit, n.Reserve) && wanted.metBy(n)
	})
}

// capsOn lists the caps that hold for the ask, with nothing counted against them.
func (s *Scheduler) capsOn(ask Ask) (caps []allowance) {
	s.rescale()
	for q := s.findQueue(ask.Queue); q != nil && ask.Lane != lane.Cleanup; q = q.parent {
		for _, a := range []allowance{{limit: q.limit, queue: q}, {limit: q.userLimit, queue: q, isRation: true}} {
			if a.limit != (resource.Limit{}) {
				caps = append(caps, a)
			}
		}
	}
	return caps
}

func (s *Scheduler) fitsCap(ask Ask) error {
	load := withPorts(ask.Size, ask.Ports)
	for _, a := range s.capsOn(ask) {
		switch {
		case ask.Gang > 0 && !a.limit.Holds(load, ask.Gang):
			return fmt.Errorf("is a gang of %d tasks of %s; %s", ask.Gang, load, a.sentence())
		case !a.limit.Allows(load):
			return fmt.Errorf("asks for %s; %s", load, a.sentence())
		case ask.Master && !a.limit.Basic().LeavesRoom(ask.Size):
			return fmt.Errorf("is an application master of %s, which leaves its tasks nothing under %s; ask for less", ask.Size, &a)
		}
	}
	return nil
}

// whyUnmounted tells a mount that is broken from one that was never allowed.
func whyUnmounted(wanted needs, nodes []*node) error {
	paths := strings.Join(wanted.mounts, ",")
	broken := slices.DeleteFunc(nodes, func(n *node) bool { return wanted.brokenMount(n) == "" })
	if len(broken) == 0 {
		return fmt.Errorf("mounts %q; no node that it may use allows that, so ask an admin to add it to the agents' mounts (on a trial cluster: rungd dev --mount PATH:rw)", paths)
	}
	where := broken[0].Name
	if len(broken) > 1 {
		where += " and " + plural.Count(len(broken)-1, "other node")
	}
	return fmt.Errorf("mounts %q, and the mount %s is broken on %s; `rung why %s` says how", paths, wanted.brokenMount(broken[0]), where, broken[0].Name)
}

// whyNoNode narrows the nodes down by one need after another, and names the one that leaves none.
func (s *Scheduler) whyNoNode(wanted needs, size resource.Room) error {
	nodes := slices.Clone(s.nodes)
	noneLeft := func(keep func(*node) bool) bool {
		nodes = slices.DeleteFunc(nodes, func(n *node) bool { return !keep(n) })
		return len(nodes) == 0
	}
	switch {
	case noneLeft(wanted.allows):
		return fmt.Errorf("asks for node %q, which is not in the cluster; `rung nodes` lists them", wanted.pin)
	case noneLeft(wanted.accepts):
		return errors.New("avoids every node that it could use; avoid fewer")
	case noneLeft(wanted.within.uses):
		return fmt.Errorf("is in queue %q, which keeps to its own nodes, and none of those is in the cluster and open to it; `rung queues` names them",
			wanted.within.Name)
	case noneLeft(wanted.labelled):
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(wanted.labels)) {
			labels = append(labels, key+"="+wanted.labels[key])
		}
		return fmt.Errorf("asks for the labels %q; no node that it may use has them", strings.Join(labels, ","))
	case !slices.ContainsFunc(nodes, wanted.mounted):
		return whyUnmounted(wanted, nodes)
	}
	noneLeft(wanted.mounted)
	if old := nodes[0]; noneLeft(func(n *node) bool { return wanted.missingFeature(n) == "" }) {
		return fmt.Errorf("needs %s, and the agent of every node that it may use is too old for that; ask an admin to upgrade one, such as %s",
			wanted.missingFeature(old), old.Name)
	}
	var most resource.Room
	for _, n := range nodes {
		most = most.Max(n.Room)
	}
	largest := "the largest node"
	if len(nodes) < len(s.nodes) {
		largest += " that it may use"
	}
	if beyond := size.Beyond(most); len(beyond) > 0 {
		d := beyond[len(beyond)-1]
		if most.Amount(d) == 0 && d != resource.CPU && d != resource.Memory {
			return s.whyNoneHas(d, size.Amount(d), most, len(nodes) < len(s.nodes))
		}
		return fmt.Errorf("asks for %s; %s offers %s", d.Words(size.Amount(d)), largest, d.Words(most.Amount(d)))
	}
	return fmt.Errorf("asks for %s; no one node offers all of that", size)
}
