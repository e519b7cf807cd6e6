package simulation

import (
	"fmt"
	"slices"

	"github.com/rung/rung/agent/allot"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// A node's room, GPUs and cores, and the promise that none is given twice (promise 5).

const mostGPUs = 3

// newHardware gives the first node enough GPUs for any job, and has some nodes pin their cores.
func (w *world) newHardware(n *node) {
	gpus := mostGPUs
	if len(w.nodes) > 0 {
		gpus = w.rng.IntN(mostGPUs)
	}
	for i := range gpus {
		path := fmt.Sprint("/dev/gpu", i)
		n.gpus = append(n.gpus, &allot.Device{Name: path, Resource: resource.GPU, Own: []string{path}, NUMA: i % 2})
	}
	if w.chance(30) {
		for i := range int(nodeRoom.CPU / resource.Core) {
			n.cores = append(n.cores, allot.Core{ID: i, Physical: fmt.Sprint(i)})
		}
	}
}

// breakGPU has one GPU fail its check, and any other that had failed pass again. It may be nil.
func (w *world) breakGPU(n *node, gpu *allot.Device) {
	n.brokenGPU = gpu
	for _, a := range n.records {
		if a.running && a.claim != nil && slices.Contains(a.claim.Devices, gpu) {
			w.truth.seen[heldGPUsFailed]++
		}
	}
	w.surveyGPUs(n)
	w.carryOut(n)
}

func (w *world) surveyGPUs(n *node) {
	working := slices.DeleteFunc(slices.Clone(n.gpus), func(gpu *allot.Device) bool { return gpu == n.brokenGPU })
	n.roster.SetDevices(working, nil, w.now.Add(n.skew))
}

func (a *attempt) size() resource.Room { return a.assignment.Stage.Size.Value() }

// checkTurn holds an attempt's claim against all that really runs, or is about to, on its node.
func (w *world) checkTurn(a *attempt) {
	var claim allot.Claim
	if a.claim != nil {
		claim = *a.claim
	}
	if int64(len(claim.Devices)) != a.size().Amount(resource.GPU) || slices.Contains(claim.Devices, a.node.brokenGPU) {
		broken(fmt.Sprintf("attempt %s asks for %s, and was given %v while %v fails", a.id.Key(), a.size(), claim.Devices, a.node.brokenGPU))
	}
	var used resource.Room
	for _, other := range a.node.held {
		if !other.running && !other.hasTurn {
			continue
		}
		if other.inReserve == a.inReserve {
			used = used.Add(other.size())
		}
		if other == a || other.claim == nil {
			continue
		}
		if shareAny(claim.Devices, other.claim.Devices) || shareAny(claim.Cores, other.claim.Cores) {
			broken(fmt.Sprintf("attempt %s was given a GPU or a core that %s has", a.id.Key(), other.id.Key()))
		}
		if other.process != a.node.process {
			w.truth.seen[besideAnAdoptedClaim]++
		}
	}
	limit := nodeRoom.With(resource.GPU, int64(len(a.node.gpus)))
	if a.inReserve {
		limit = lane.DefaultReserve
	}
	if !used.Fits(limit) {
		broken(fmt.Sprintf("with attempt %s, %s runs %s in a room of %s", a.id.Key(), a.node.name, used, limit))
	}
	w.checkHeldRoomIsFree(a)
}

func shareAny[T comparable](some, others []T) bool {
	return slices.ContainsFunc(some, func(one T) bool { return slices.Contains(others, one) })
}

// checkHeldRoomIsFree holds that the RM, which alone knows of the room that masters hold, sends nothing into it. What
// it had sent ahead before it gave that room is not counted, and neither is a cleanup that misses the reserve. Runs that
// lose nodes are left out, since one that returns may bring back more work.
func (w *world) checkHeldRoomIsFree(a *attempt) {
	if !w.gentle || isCleanup(a) {
		return
	}
	var taken resource.Millicores
	var heldSince uint64
	for _, saved := range w.truth.open {
		if last := lastAttempt(saved); saved.Unlaunched && saved.Stopping == "" && last.Node == a.node.name {
			taken, heldSince = taken+saved.Summary.Size.Value().CPU, max(heldSince, last.Id.Serial)
		}
	}
	if taken == 0 || a.id.Serial < heldSince {
		return
	}
	for _, other := range a.node.held {
		sentAhead := other.id.Serial < heldSince && other.master == nil && !other.assignment.Stage.OnDemand
		if (other.running || other.hasTurn) && !isCleanup(other) && !sentAhead {
			taken += other.size().CPU
		}
	}
	if w.truth.seen[besideHeldRoom]++; taken > nodeRoom.CPU {
		broken(fmt.Sprintf("attempt %s got its turn on %s in room that a master holds", a.id.Key(), a.node.name))
	}
}

// checkNothingIsLeft holds that once all work has ended, each node has all its room again and keeps nothing (promise 6).
func (w *world) checkNothingIsLeft() {
	for _, shown := range w.rm.Nodes("", len(w.nodes)) {
		n := w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.name == shown.Name })]
		whole := nodeRoom.With(resource.GPU, int64(len(n.gpus)))
		if shown.Attempts > 0 || shown.Used.Value() != (resource.Room{}) || shown.Room.Value() != whole || len(n.jobDirs) > 0 {
			broken(fmt.Sprint("all work has ended, and the RM has ", shown, ", which keeps the directories ", n.jobDirs))
		}
	}
	for _, queue := range w.rm.Queues() {
		if queue.Share.GetUsed().Value() != (resource.Room{}) {
			broken(fmt.Sprint("all work has ended, and the RM counts some in ", queue))
		}
	}
}

// someGPUs is the size of a stage's tasks, or nil for the default. The first node can hold any gang of them.
func (w *world) someGPUs(stage *api.StageSpec) *api.Room {
	switch {
	case !w.chance(25):
		return nil
	case stage.Gang:
		return &api.Room{Gpus: 1}
	default:
		return &api.Room{Gpus: 1 + w.rng.Int64N(2)}
	}
}
