package sched

import (
	"slices"
	"testing"
	"time"
)

func TestAGangThatIsKeptApartWaitsForSeparateNodes(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 3, cores(4))
	apart := gang("ann", 3, 1)
	apart.Apart = true
	w.change(2, func(n *Node) { n.Accepts = AcceptsNothing })
	first, second := w.submit(apart, 3, forever), w.submit(apart, 3, forever)
	w.run(time.Minute)
	want(t, "members on two nodes", len(w.tasks), 0)

	w.change(2, func(n *Node) { n.Accepts = AcceptsAll })
	w.run(time.Second)
	for _, j := range []*job{first, second} {
		want(t, "separate nodes", len(slices.Compact(slices.Sorted(slices.Values(j.nodes)))), 3)
	}
	apart.Gang = 4
	want(t, "four members are refused", w.CouldFit(apart) != nil, true)
}

func TestAGangThatIsKeptApartReservesRoomOnEachNode(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 3, cores(4))
	w.stream(work("ann", 1), 40, 3*time.Second)
	w.run(time.Second)
	apart := gang("bob", 3, 2)
	apart.Apart = true
	j := w.submit(apart, 3, forever)
	w.run(5 * time.Minute)
	want(t, "separate nodes", len(slices.Compact(slices.Sorted(slices.Values(j.nodes)))), 3)
}

func TestTasksKeepOffTheNodesThatTheyAvoid(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 2, cores(2))
	ask := work("ann", 1)
	ask.Avoid = []string{"unknown", w.hosts[0].Name}
	want(t, "nodes", slices.Equal(w.submit(ask, 4, forever).nodes, []string{w.hosts[1].Name, w.hosts[1].Name}), true)
	ask.Avoid = append(ask.Avoid, w.hosts[1].Name)
	want(t, "refused", w.CouldFit(ask) != nil, true)
}
