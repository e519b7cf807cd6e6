package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/indexes"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/sched"
	"github.com/rung/rung/rmlite/store"
)

// stage is a stage of an unfinished job. It holds only the tasks that have been assigned and are not finished.
// Those never assigned are the indexes from Next up to the count, and finished ones are in the store.
type stage struct {
	*record.Stage
	job   *job
	spec  *api.StageSpec
	kind  kind
	tasks map[uint32]*task
	// held is how many of its attempts are on nodes.
	held   int
	demand *sched.Demand
	// onDemand takes the place of demand in a stage of that kind.
	onDemand *onDemandState

	offered    time.Time
	version    uint64
	specStored bool
	// swept is set once the stages that it added have been told to stop.
	swept bool
}

func newStage(number int, part api.StageKind, spec *api.StageSpec) *record.Stage {
	return &record.Stage{Summary: &api.Stage{
		Number: uint32(number), Name: spec.Name, Kind: part, State: pending, Count: spec.Count, Size: spec.Size,
		Tasks: &api.Counts{Pending: spec.Count},
	}}
}

func withCount(spec *api.StageSpec, count uint32) *api.StageSpec {
	if spec.Count != count {
		spec = proto.CloneOf(spec)
		spec.Count = count
	}
	return spec
}

func (s *stage) ended() bool { return s.Summary.State.Ended() }

// unassigned is how many tasks wait and have no record.
func (s *stage) unassigned() uint32 {
	return s.spec.Count - min(s.Next, s.spec.Count) - s.dropped().CountFrom(s.Next)
}

func (s *stage) count(state api.State) *uint32 {
	counts := s.Summary.Tasks
	return [...]*uint32{
		pending: &counts.Pending, running: &counts.Running, succeeded: &counts.Succeeded, failed: &counts.Failed, cancelled: &counts.Cancelled,
	}[state]
}

// progress tells watchers that a stage changed.
func (c *Cluster) progress(s *stage) {
	j := s.job
	j.version++
	s.version = j.version
	if !j.changed {
		j.changed = true
		c.out.changed = append(c.out.changed, j)
	}
}

func (c *Cluster) saveStage(s *stage) {
	c.progress(s)
	c.save(s)
}

// begin lets a stage's tasks wait for room, with any stages that it added before its job was retried.
func (c *Cluster) begin(s *stage) {
	if s.Begun || s.ended() {
		return
	}
	// A retried stage may have been cancelled just as its last task succeeded.
	defer c.closeIfDone(s)
	s.Begun = true
	if s.kind == remoteMaster {
		s.spec, s.Summary.Count, s.Summary.Tasks.Pending = withCount(s.spec, 0), 0, 0
		c.markRunning(s, timestamppb.New(c.now))
	}
	c.saveStage(s)
	c.offer(s)
	c.noteBegun(s)
	if s.Summary.Kind == api.StageKind_STAGE_KIND_ADDED {
		s.job.openAdded++
		return
	}
	for _, child := range s.job.added() {
		if child.Parent == s.Summary.Number {
			c.begin(child)
		}
	}
}

// offer tells the scheduler afresh of every task of the stage that waits.
func (c *Cluster) offer(s *stage) {
	if s.kind == onDemand {
		c.openOnDemand(s)
		return
	}
	c.withdraw(s)
	s.demand, s.offered = c.sched.Open(c.ask(s, s.spec), c.now), c.now
	c.demands[s.demand] = s
	for _, t := range s.heldTasks() {
		c.sched.Transfer(t.slot, s.demand)
	}
	switch {
	case s.Stopping != undecided, s.onHold():
	case s.kind.isGang():
		if s.held == 0 {
			c.sched.Offer(s.demand, 0, int(s.spec.Count), c.now)
		}
	default:
		unmatched := c.unmatched(s)
		for _, index := range sortedKeys(s.tasks) {
			switch t := s.tasks[index]; {
			case t.Summary.State != pending || t.attempt() != nil:
			case unmatched.Has(index):
				t.queued = true // It is not backing off.
			case t.last() == nil && s.spec.TaskHosts != nil: // It was passed over, and still wants its hosts.
				t.queued, t.due = true, c.now
				c.sched.Offer(s.demand, int(index), int(index)+1, c.now)
			default:
				c.requeue(t)
			}
		}
		for from, to := range indexes.Of(slices.Concat(s.dropped(), unmatched)...).Gaps(s.Next, s.spec.Count) {
			c.sched.Offer(s.demand, int(from), int(to), c.now)
		}
	}
}

func (c *Cluster) withdraw(s *stage) {
	if s.onDemand != nil {
		c.dropWants(s, nil)
	}
	if s.demand == nil {
		return
	}
	c.sched.Close(s.demand)
	delete(c.demands, s.demand)
	s.demand = nil
	for _, t := range s.tasks {
		t.queued = false
	}
}

// ask describes tasks of a stage. Only those of an on-demand stage have a spec other than the stage's.
func (c *Cluster) ask(s *stage, spec *api.StageSpec) sched.Ask {
	j := s.job
	ask := askOf(s.Summary.Kind, s.kind, spec)
	ask.Job, ask.Stage, ask.User, ask.Queue, ask.Priority = j.id, int(s.Summary.Number), j.Summary.User, j.Summary.Queue, int(j.spec.Priority)
	ask.Preemptible, ask.Attached = s.movable(), s.kind.isAttached()
	if at := j.Summary.FrontAt; at != nil {
		ask.Front = at.AsTime().UnixNano()
	}
	ask.Features = api.FeaturesNeeded(j.spec, spec)
	ask.Barred = func(name string) bool {
		n := c.nodes[name]
		return n.verdict.Excludes(ask.User, j.id) || n.unstored[s] > 0
	}
	return ask
}

func askOf(part api.StageKind, k kind, spec *api.StageSpec) sched.Ask {
	ask := sched.Ask{
		Lane: api.LaneOf(part, spec), Size: spec.Size.Value(), Ports: int(spec.Ports), TimeLimit: spec.TimeLimit.AsDuration(),
		Node: spec.Node, Labels: spec.Constraints, PreferHosts: spec.PreferHosts,
		Avoid: spec.AvoidNodes, Apart: spec.Apart, Spread: spec.Spread, Master: k == master, MaxRunning: int(spec.MaxRunning),
		OnDemand: k == onDemand, NoBacklog: k == onDemand,
	}
	for _, rack := range spec.PreferRacks {
		ask.PreferRacks = append(ask.PreferRacks, "/"+strings.Trim(rack, "/")) // as a table's racks are read
	}
	if spec.TaskHosts != nil {
		// A task that came back from a backlog would go to any node.
		ask.HostsOf, ask.NoBacklog = spec.HostsOf, true
	}
	for _, mount := range spec.Mounts {
		ask.Mounts = append(ask.Mounts, mount.Path)
	}
	if k.isGang() {
		ask.Gang = int(spec.Count)
	}
	return ask
}

// movable reports whether the RM may stop a healthy attempt in order to run it again later.
func (s *stage) movable() bool {
	return !s.spec.NoRerun && s.Summary.Kind != api.StageKind_STAGE_KIND_CLEANUP
}

// stopStage ends a stage's unfinished tasks as state: at once if they wait, and when they have stopped if they run.
func (c *Cluster) stopStage(s *stage, state api.State, reason string) {
	if s.ended() || s.Stopping != undecided {
		return
	}
	s.Stopping = state
	c.withdraw(s)
	*s.count(pending) -= s.unassigned()
	*s.count(state) += s.unassigned()
	for _, index := range sortedKeys(s.tasks) {
		switch t := s.tasks[index]; {
		case t.attempt() != nil:
			c.stop(t, reason)
		case !t.Summary.State.Ended():
			c.finish(t, state)
		}
	}
	c.saveStage(s)
	c.closeIfDone(s)
}

// closeIfDone ends a stage of which no task waits or runs.
func (c *Cluster) closeIfDone(s *stage) {
	counts := s.Summary.Tasks
	if s.ended() || counts.Pending+counts.Running > 0 || (s.kind.staysOpen() && s.Stopping == undecided) {
		return
	}
	switch {
	case s.Stopping == cancelled && (counts.Failed == 0 || s.job.Outcome == cancelled):
		s.Summary.State = cancelled
	case counts.Failed > 0:
		s.Summary.State = failed
	case s.lacksCancelledTasks():
		s.Summary.State = cancelled
	default:
		s.Summary.State = succeeded
	}
	s.Summary.EndedAt = timestamppb.New(c.now)
	c.withdraw(s)
	for _, index := range sortedKeys(s.tasks) {
		c.retire(s.tasks[index])
	}
	if s.Begun && s.Summary.Kind == api.StageKind_STAGE_KIND_ADDED {
		s.job.openAdded--
	}
	c.saveStage(s)
}

// failure says why a stage did not succeed.
func (s *stage) failure() string {
	if len(s.Summary.Failures) == 0 {
		return s.spec.Name + " was cancelled"
	}
	first := s.Summary.Failures[0]
	if s.spec.Count == 1 {
		return fmt.Sprintf("%s failed: %s", s.spec.Name, first.Reason)
	}
	return fmt.Sprintf("%d of %d tasks of %s failed; %s: %s",
		s.Summary.Tasks.Failed, s.spec.Count, s.spec.Name, taskName(s.spec.Name, first.Index), first.Reason)
}

func (s *stage) appendOps(ops []store.Op) []store.Op {
	number, prefix := record.Index(s.Summary.Number), record.HotJob(s.job.id)
	added := s.Summary.Kind == api.StageKind_STAGE_KIND_ADDED
	if s.job.ended() {
		ops = append(ops, record.Delete(prefix+record.PartStage+number))
		if added {
			ops = append(ops, record.Delete(prefix+record.PartAdded+number))
		}
		prefix, s.specStored = record.OldJob(s.job.id), false
	}
	if added && !s.specStored {
		s.specStored = true
		ops = append(ops, record.Put(prefix+record.PartAdded+number, s.spec))
	}
	return append(ops, record.Put(prefix+record.PartStage+number, s.Stage))
}
