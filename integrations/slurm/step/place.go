package step

import (
	"cmp"
	"math"
	"slices"
)

// Need is what a step asks of its job's allocation.
type Need struct {
	Tasks, Nodes int
	// PerNode, if it is not 0, is the most tasks on one node.
	PerNode                  int
	CPUsPerTask              int
	GPUsPerTask, GPUsPerNode int
	// Among are the nodes that it may use.
	Among []int
	// Overlap shares room with other steps, and Overcommit lets its own tasks share cores.
	Overlap, Overcommit bool
}

// Grant is a step's number and the place of each task, by rank. It has no places if the job is too small for the step.
type Grant struct {
	Step   int
	Places []Place
}

// Place is where a task runs.
type Place struct {
	Node int
	GPUs []int
}

// room is what is free on a node.
type room struct {
	cpus int
	gpus []int
}

// An allocation is the room on each of a job's nodes.
type allocation []room

func newAllocation(nodes, cpus, gpus int) allocation {
	a := make(allocation, nodes)
	for node := range a {
		a[node].cpus = cpus
		for gpu := range gpus {
			a[node].gpus = append(a[node].gpus, gpu)
		}
	}
	return a
}

// cpus is how many cores each task holds.
func (n Need) cpus() int {
	if n.Overcommit {
		return 0
	}
	return n.CPUsPerTask
}

func (r room) holds(n Need) int {
	tasks := cmp.Or(n.PerNode, math.MaxInt32)
	if n.cpus() > 0 {
		tasks = min(tasks, r.cpus/n.cpus())
	}
	if n.GPUsPerTask > 0 {
		tasks = min(tasks, len(r.gpus)/n.GPUsPerTask)
	}
	if len(r.gpus) < n.GPUsPerNode {
		return 0
	}
	return tasks
}

// take spreads a step evenly over the nodes with most room, and numbers the tasks node by node.
// If they do not fit, it takes nothing and returns nil.
func (a allocation) take(n Need) (places []Place) {
	nodes := slices.DeleteFunc(slices.Clone(n.Among), func(node int) bool { return node >= len(a) || a[node].holds(n) == 0 })
	if len(nodes) < n.Nodes {
		return nil
	}
	slices.SortStableFunc(nodes, func(x, y int) int { return a[y].holds(n) - a[x].holds(n) })
	nodes = nodes[:n.Nodes]
	slices.Sort(nodes)
	counts := make([]int, len(nodes))
	for left := n.Tasks; left > 0; {
		before := left
		for i, node := range nodes {
			if left > 0 && counts[i] < a[node].holds(n) {
				counts[i]++
				left--
			}
		}
		if left == before {
			return nil
		}
	}
	for i, node := range nodes {
		places = append(places, a[node].take(n, node, counts[i])...)
	}
	return places
}

func (r *room) take(n Need, node, tasks int) (places []Place) {
	takeGPUs := func(count int) (taken []int) {
		taken, r.gpus = slices.Clone(r.gpus[:count]), r.gpus[count:]
		return taken
	}
	var gpus []int
	if n.GPUsPerTask == 0 {
		gpus = takeGPUs(n.GPUsPerNode)
	}
	for range tasks {
		r.cpus -= n.cpus()
		if n.GPUsPerTask > 0 {
			gpus = takeGPUs(n.GPUsPerTask)
		}
		places = append(places, Place{node, gpus})
	}
	return places
}

func (a allocation) giveBack(n Need, places []Place) {
	for _, p := range places {
		r := &a[p.Node]
		r.cpus += n.cpus()
		r.gpus = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.gpus, p.GPUs))))
	}
}
