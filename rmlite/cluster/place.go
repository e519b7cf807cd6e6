package cluster

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/sched"
)

const (
	// placeAtOnce bounds one Flush, so that a cleanup or a submit never waits long behind a large placement.
	placeAtOnce = 500
	// keptAttempts bounds a task's record.
	keptAttempts = 20
	// Receiving a message costs the RM more than acting on it, and one message in three says only that a task started.
	// So above busyAssignments in a tick, nodes may delay that news by busyStartDelay, and send it with the result.
	busyAssignments = 1000
	busyStartDelay  = time.Second
)

// place turns the scheduler's plan into attempts and orders.
func (c *Cluster) place() {
	plan := c.sched.Schedule(c.now, placeAtOnce)
	c.more = len(plan.Place) >= placeAtOnce
	placed := make([]*task, len(plan.Place))
	for i, slot := range plan.Place {
		placed[i] = c.newAttempt(slot)
	}
	// A gang's members must all have their nodes and ports before any is told of its peers.
	assignments, peers := map[destination]*api.Assignment{}, map[*stage][]*api.Peer{}
	for _, t := range placed {
		if t.Unlaunched {
			continue
		}
		if t.stage.job.locked {
			c.failLocked(t)
			continue
		}
		to := destination{t.node, t.stage}
		if assignments[to] == nil {
			if t.stage.kind.isGang() && peers[t.stage] == nil {
				peers[t.stage] = t.stage.peers()
			}
			assignments[to] = c.newAssignment(to, peers[t.stage])
		}
		assignments[to].Attempts = append(assignments[to].Attempts, c.order(t))
	}
	for _, slot := range plan.Recall {
		c.recall(c.slots[slot])
	}
	for _, slot := range plan.Preempt {
		t := c.slots[slot]
		reason := "preempted, because " + whyPreempted(t)
		if t.stage.movable() {
			reason += t.stage.kind.afterMoving()
		}
		c.stop(t, reason)
	}
}

func whyPreempted(t *task) string {
	switch job := t.stage.job.Summary; t.slot.Cause {
	case sched.ForShare:
		return fmt.Sprintf("%s held more than their fair share and another user had long been below theirs", job.User)
	case sched.ForMastersTasks:
		return "application masters had left no room for their own tasks"
	default:
		return fmt.Sprintf("queue %q was above its guarantee and another was below", job.Queue)
	}
}

type destination struct {
	node  *node
	stage *stage
}

func (c *Cluster) newAttempt(slot *sched.Slot) *task {
	s, index := c.demands[slot.Demand], uint32(slot.Index)
	t := s.tasks[index]
	if s.kind == onDemand {
		t = s.newOnDemandTask(slot.Demand, c.now)
	} else if t == nil {
		c.passOver(s, index)
		t = s.newTask(index)
	}
	c.counters.Serial++
	attempt := &api.Attempt{
		Id:     &api.AttemptID{Cluster: c.identity.Cluster, Serial: c.counters.Serial, Job: s.job.id, Stage: s.Summary.Number, Index: t.Summary.Index},
		Number: t.last().GetNumber() + 1, Node: slot.Node, AssignedAt: timestamppb.New(c.now),
	}
	if s.spec.Ports > 0 || s.kind.isGang() {
		attempt.Address, attempt.Ports = c.nodes[slot.Node].Hello.Address, slot.Ports
	}
	if len(t.Summary.Attempts) >= keptAttempts {
		t.Summary.Attempts = slices.Delete(t.Summary.Attempts, 0, 1)
	}
	t.Summary.Attempts = append(t.Summary.Attempts, attempt)
	t.queued, t.recalled, t.Stranded, t.FixedLimit = false, false, 0, false
	t.Lease = c.newLease(destination{c.nodes[slot.Node], s}).GetLength()
	c.putOnNode(t, slot)
	if !s.job.Dispatched {
		s.job.Dispatched = true
		c.save(s.job)
	}
	c.save(c.counters)
	c.saveTask(t)
	return t
}

// newTask makes the record of a task that the scheduler has been offered.
func (s *stage) newTask(index uint32) *task {
	t := &task{Task: &record.Task{Summary: &api.Task{Index: index, State: pending}}, stage: s, due: s.offered, queued: true}
	s.tasks[index] = t
	s.Next = max(s.Next, index+1)
	return t
}

// putOnNode notes that a node has a task's attempt. release undoes it.
func (c *Cluster) putOnNode(t *task, slot *sched.Slot) {
	t.slot, t.node = slot, c.nodes[slot.Node]
	t.node.tasks[t.attempt().Id.Serial] = t
	c.slots[slot] = t
	t.stage.held++
	if t.Lease != nil {
		t.node.leases++
	}
}

// readmit gives room again to an attempt that is on its node already.
func (c *Cluster) readmit(t *task) {
	s, attempt, demand := t.stage, t.attempt(), t.stage.demand
	if s.kind == onDemand {
		demand = c.openFor(t)
		defer c.sched.Close(demand)
	}
	c.putOnNode(t, c.sched.Adopt(demand, int(t.Summary.Index), attempt.Node, attempt.AssignedAt.AsTime(), attempt.StartedAt != nil))
	c.sched.AdoptPorts(t.slot, attempt.Address, attempt.Ports)
}

func (c *Cluster) release(t *task) {
	attempt := t.attempt()
	c.sched.Release(t.slot, c.now)
	delete(c.slots, t.slot)
	delete(t.node.tasks, attempt.Id.Serial)
	if t.Lease != nil {
		t.node.leases--
	}
	t.endOutputWait()
	t.slot, t.node = nil, nil
	t.stage.held--
}

func (c *Cluster) newAssignment(to destination, peers []*api.Peer) *api.Assignment {
	s, j := to.stage, to.stage.job
	assignment := &api.Assignment{
		Epoch: c.epoch, BootId: to.node.Hello.BootId, User: j.Summary.User, Kind: s.Summary.Kind, Stage: s.specForNodes(),
		Files: j.spec.Files, Outcome: j.Outcome, Attached: s.kind.isAttached(), Peers: peers, Lease: c.newLease(to),
	}
	if s.actsAsJob() {
		assignment.Secret = c.sign(fmt.Sprint("secret of job ", j.id))
	}
	c.addSecrets(assignment, s)
	if to.node.Offer.GetNeedsAccounts() {
		assignment.Account, assignment.LoginPath = c.accountOf(j.Summary.User), j.spec.LoginPath
	}
	if s.spec.JobDirBytes > 0 {
		assignment.JobDir, assignment.JobDirBytes = c.jobDirID(j), j.jobDirBytes
	}
	c.assigned++
	orders := c.orders(to.node.link)
	orders.Assignments = append(orders.Assignments, assignment)
	return assignment
}

// specForNodes leaves out the tasks' hosts, which can be most of a spec.
func (s *stage) specForNodes() *api.StageSpec {
	if s.spec.TaskHosts == nil {
		return s.spec
	}
	spec := &api.StageSpec{}
	s.spec.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		spec.ProtoReflect().Set(field, value)
		return true
	})
	spec.TaskHosts = nil
	return spec
}

func (c *Cluster) order(t *task) *api.Order {
	attempt := t.attempt()
	order := &api.Order{Id: attempt.Id, Number: attempt.Number, Reserved: t.slot.Reserved, Ports: attempt.Ports}
	order.FailedFiles = t.Summary.FailedFiles != nil
	if t.stage.actsAsJob() {
		order.Token = c.token(attempt.Id)
	}
	if t.stage.kind != onDemand && mayRunAsUser(t.stage.spec, t.node) {
		order.UserToken = c.userToken(attempt.Id)
	}
	if max(c.assigned, c.assignedBefore) > busyAssignments && t.startMayWait() {
		order.StartDelayMillis = uint32(busyStartDelay.Milliseconds())
	}
	return order
}

// startMayWait reports whether the node may delay the news of the attempt's start. It may not if someone could be
// waiting to connect to the task. Nor may it for a retry: a task that crashes its nodes is given up only after the RM
// has heard of enough starts.
func (t *task) startMayWait() bool {
	s := t.stage
	return t.attempt().Number == 1 && s.Summary.Kind == api.StageKind_STAGE_KIND_WORK && s.kind == array && s.spec.Ports == 0
}

func (s *stage) peers() []*api.Peer {
	peers := make([]*api.Peer, s.spec.Count)
	for index, t := range s.tasks {
		peers[index] = &api.Peer{Address: t.attempt().Address, Ports: t.attempt().Ports}
	}
	return peers
}
