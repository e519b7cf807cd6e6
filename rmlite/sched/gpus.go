package sched

import (
	"fmt"
	"strings"

	"github.com/rung/rung/internal/resource"
)

// sparedNodes is how many nodes a search passes over for their GPUs' sake before it counts them like any other.
const sparedNodes = 512

// strandsGPUs reports whether a task without GPUs would take the cores or the memory that a node's free GPUs need.
// For each free GPU, those are half of its even part of the node, and at least one core.
func (n *node) strandsGPUs(size resource.Room) bool {
	idle := n.Room.GPUs - n.used.GPUs
	if idle <= 0 || size.GPUs > 0 {
		return false
	}
	kept := n.Room.Basic().Part(0.5 * float64(idle) / float64(n.Room.GPUs))
	kept.CPU = max(kept.CPU, resource.Core*resource.Millicores(idle))
	return !size.Basic().Fits(n.free().Sub(kept))
}

// whyNoneHas refuses a GPU or a counted resource of which no node has any, and says what they do have.
func (s *Scheduler) whyNoneHas(d resource.Dimension, amount int64, most resource.Room, someNodes bool) error {
	nodes := "no node"
	if someNodes {
		nodes += " that it may use"
	}
	var offers []string
	if own := most.Extra().Sub(s.pool.part(most)); own != (resource.Room{}) {
		offers = append(offers, "a node has at most "+own.AsLimit().String())
	}
	if pool := s.pool.room(); pool != (resource.Room{}) {
		offers = append(offers, "the cluster has "+pool.AsLimit().String())
	}
	has, advice := "they have only CPU and memory", "check the name, or ask an admin to add it to `resources`"
	if len(offers) > 0 {
		has = strings.Join(offers, ", and ")
	}
	if d == resource.GPU {
		advice = "on a host that has GPUs, `rung health` says why they are not offered"
	}
	return fmt.Errorf("asks for %s, and %s has any (%s); %s", d.Words(amount), nodes, has, advice)
}
