package cluster

import (
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/sched"
)

// A master asks for room, and each allocation becomes a new task of an on-demand stage. The task has an attempt and
// holds its room like any other, but it is sent to its node only when the master launches it. The RM never retries it.
// It reports the task's end to the master, which decides what to do.

const (
	// maxOpenTasks bounds the tasks of one stage that hold room, or whose ends the master has not seen.
	maxOpenTasks = 100_000
	// newsAtOnce is the most allocations, ended tasks and lost nodes that one reply lists, of each.
	newsAtOnce = 2000
)

// onDemandState is the part of an on-demand stage that is not stored. After a restart, the master's next request
// restores the wants.
type onDemandState struct {
	wants  map[string]*want
	wantOf map[*sched.Demand]*want
	avoid  map[string]bool
	// unseen are the tasks whose ends the master has not seen, by index.
	unseen map[uint32]*task
	// expiry is the index at which expireUnlaunched resumes. No task below it still waits for its command.
	expiry uint32
}

type want struct {
	// shape is the master's request with Count cleared, so that it can be compared with the next one.
	shape  *api.Want
	demand *sched.Demand
}

// openOnDemand sets up a stage that has begun, whether just now or under an earlier leader.
func (c *Cluster) openOnDemand(s *stage) {
	s.onDemand = &onDemandState{wants: map[string]*want{}, wantOf: map[*sched.Demand]*want{}, unseen: map[uint32]*task{}, expiry: s.Next}
	for _, index := range sortedKeys(s.tasks) {
		switch t := s.tasks[index]; {
		case t.Summary.State.Ended():
			s.onDemand.unseen[index] = t
		case t.Unlaunched && t.Stopping != "":
			c.takeBack(t, api.Cause_CAUSE_STOPPED, t.Stopping)
		case t.Unlaunched:
			s.onDemand.expiry = min(s.onDemand.expiry, index)
		}
	}
	c.after(c.tickEvery(), func() { c.expireUnlaunched(s) })
}

func (c *Cluster) onDemandStage(id uint64, name string) (*stage, error) {
	j := c.job(id)
	if j == nil {
		return nil, ending(id)
	}
	switch s := j.byName[name]; {
	case s == nil:
		return nil, NoStage(id, name)
	case s.kind != onDemand:
		return nil, errs.Invalid.Errorf("stage %q of job %d is not on demand; add one that is", name, id)
	case s.ended() || s.Stopping != undecided:
		return nil, errs.Precondition.Errorf("stage %q of job %d has been stopped", name, id)
	default:
		return s, nil
	}
}

// Allocate takes a master's request, which has been through jobspec.NormalizeWants, and answers with the room that is free now.
func (c *Cluster) Allocate(request *api.AllocateRequest, now time.Time) (*api.AllocateReply, error) {
	c.now = now
	s, err := c.onDemandStage(request.Job, request.Stage)
	if err != nil {
		return nil, err
	}
	for _, index := range request.Forget {
		if t := s.onDemand.unseen[index]; t != nil {
			delete(s.onDemand.unseen, index)
			c.retire(t)
		}
	}
	for _, index := range request.Stop {
		if t := s.tasks[index]; t != nil && t.attempt() != nil {
			c.stop(t, "its master stopped it")
		}
	}
	s.onDemand.avoid = make(map[string]bool, len(request.Avoid))
	for _, node := range request.Avoid {
		s.onDemand.avoid[node] = true
	}
	reply := &api.AllocateReply{Refused: c.setWants(s, request)}
	// Place tasks before replying. Room that was allocated just after the reply would idle until the master's next poll.
	c.endDelays()
	c.place()
	c.addNews(reply, s, request.Known)
	outline := c.sched.Outline(s.job.Summary.Queue)
	reply.Nodes, reply.Largest, reply.Free = uint32(outline.Nodes), api.NewRoom(outline.Largest), api.NewRoom(outline.Free)
	reply.Lost = sortedKeys(c.lost)[:min(len(c.lost), newsAtOnce)]
	return reply, nil
}

// tasksFrom lists the stage's tasks from an index on, in order.
func (s *stage) tasksFrom(from uint32) (tasks []*task) {
	if from < s.Next && int(s.Next-from) > len(s.tasks) {
		for _, index := range sortedKeys(s.tasks) {
			if index >= from {
				tasks = append(tasks, s.tasks[index])
			}
		}
		return tasks
	}
	for index := from; index < s.Next; index++ {
		if t := s.tasks[index]; t != nil {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// setWants passes the master's wants to the scheduler, less the allocations that the master has not yet been told of.
func (c *Cluster) setWants(s *stage, request *api.AllocateRequest) (refused map[string]string) {
	onTheirWay, listed := map[string]int{}, map[string]bool{}
	for _, t := range s.tasksFrom(request.Known) {
		onTheirWay[t.Want]++
	}
	allowed := min(maxOpenTasks-len(s.tasks), math.MaxInt32-int(s.Next))
	refused = map[string]string{}
	for _, asked := range request.Wants {
		count := max(0, min(int(asked.Count)-onTheirWay[asked.Key], allowed))
		if count == 0 || s.onHold() {
			continue
		}
		w, err := c.want(s, asked)
		if err != nil {
			refused[asked.Key] = err.Error()
			continue
		}
		c.sched.SetWaiting(w.demand, count, c.now)
		listed[asked.Key] = true
		allowed -= count
	}
	c.dropWants(s, listed)
	return refused
}

// want returns the stage's want of that key and shape, so that one which is asked again keeps its place in line.
func (c *Cluster) want(s *stage, asked *api.Want) (*want, error) {
	shape := proto.CloneOf(asked)
	shape.Count = 0
	if w := s.onDemand.wants[shape.Key]; w != nil && proto.Equal(w.shape, shape) {
		return w, nil
	} else if w != nil {
		c.dropWant(s, w)
	}
	spec := proto.CloneOf(s.spec)
	spec.Size, spec.Node, spec.PreferHosts, spec.PreferRacks = shape.Size, shape.Node, shape.PreferHosts, shape.PreferRacks
	if err := c.checkAddedFit(s.job, spec); err != nil {
		return nil, err
	}
	ask := c.ask(s, spec)
	barred := ask.Barred
	ask.Rank, ask.Barred = int(shape.Rank), func(node string) bool { return s.onDemand.avoid[node] || barred(node) }
	w := &want{shape: shape, demand: c.sched.Open(ask, c.now)}
	s.onDemand.wants[shape.Key], s.onDemand.wantOf[w.demand], c.demands[w.demand] = w, w, s
	return w, nil
}

func (c *Cluster) dropWants(s *stage, keep map[string]bool) {
	for _, key := range sortedKeys(s.onDemand.wants) {
		if !keep[key] {
			c.dropWant(s, s.onDemand.wants[key])
		}
	}
}

func (c *Cluster) dropWant(s *stage, w *want) {
	c.sched.Close(w.demand)
	delete(c.demands, w.demand)
	delete(s.onDemand.wants, w.shape.Key)
	delete(s.onDemand.wantOf, w.demand)
}

// newOnDemandTask makes the task for a place that the scheduler has found for a want.
func (s *stage) newOnDemandTask(demand *sched.Demand, now time.Time) *task {
	shape := s.onDemand.wantOf[demand].shape
	t := &task{stage: s, due: now, Task: &record.Task{
		Summary: &api.Task{Index: s.Next, State: pending, Size: shape.Size}, Want: shape.Key, Unlaunched: true,
	}}
	s.tasks[s.Next] = t
	s.Next++
	s.Summary.Count++
	*s.count(pending)++
	return t
}

func (c *Cluster) addNews(reply *api.AllocateReply, s *stage, known uint32) {
	reply.Known = s.Next
	for _, t := range s.tasksFrom(known) {
		if len(reply.Allocations) == newsAtOnce {
			reply.Known = t.Summary.Index
			break
		}
		allocation := &api.Allocation{Index: t.Summary.Index, Key: t.Want, Size: t.Summary.Size, Node: t.last().Node}
		if n := c.nodes[allocation.Node]; n != nil {
			allocation.Address, allocation.Rack = n.Hello.Address, n.rack
		}
		reply.Allocations = append(reply.Allocations, allocation)
	}
	for _, index := range sortedKeys(s.onDemand.unseen) {
		if index >= reply.Known || len(reply.Ended) == newsAtOnce {
			break
		}
		reply.Ended = append(reply.Ended, &api.TaskEnd{Index: index, Result: s.onDemand.unseen[index].last().Result})
	}
}

// Launch sends an allocation to its node, with a command that has been through jobspec.CheckLaunch.
func (c *Cluster) Launch(request *api.LaunchRequest, now time.Time) error {
	c.now = now
	s, err := c.onDemandStage(request.Job, request.Stage)
	if err != nil {
		return err
	}
	t, name := s.tasks[request.Index], taskName(request.Stage, request.Index)
	switch {
	case t == nil:
		return errs.Precondition.Errorf("job %d holds no room for %s; ask for another allocation", request.Job, name)
	case !t.Unlaunched:
		return nil
	case t.attempt() == nil:
		return errs.Precondition.Errorf("the room for %s was taken back: %s", name, t.last().Result.Reason)
	case t.Stopping != "":
		return errs.Precondition.Errorf("the room for %s was taken back: %s", name, t.Stopping)
	case t.node.link == nil:
		return errs.Unavailable.Errorf("node %s is not connected just now", t.node.name)
	}
	if err := c.checkUnlocked(s.job); err != nil {
		return err
	}
	spec := proto.CloneOf(s.spec)
	proto.Merge(spec, &api.StageSpec{Command: request.Command, Env: request.Env, Size: t.Summary.Size})
	t.Unlaunched, t.due = false, now
	c.save(t)
	assignment := c.newAssignment(destination{t.node, s}, nil)
	t.Lease = assignment.Lease.GetLength() // The setting may have changed since it got its room.
	assignment.Stage, assignment.Attempts = spec, []*api.Order{c.order(t)}
	return nil
}

// takeBack ends an attempt that was never sent to its node. It does so after the current event, as a node's report would.
func (c *Cluster) takeBack(t *task, cause api.Cause, reason string) {
	c.soon(func() {
		if t.Unlaunched && t.attempt() != nil {
			c.settle(t, c.resultByRM(cause, reason))
		}
	})
}

// dropMastersRoom follows the end of a master that is to run again. Nobody is left to use what it wanted or held, and
// that room may be just what its next attempt waits for.
func (c *Cluster) dropMastersRoom(j *job) {
	for _, s := range j.added() {
		if s.kind != onDemand || s.ended() {
			continue
		}
		c.dropWants(s, nil)
		for _, t := range s.heldTasks() {
			if t.Unlaunched {
				c.takeBack(t, api.Cause_CAUSE_NOT_STARTED, "its master ended before giving it a command")
			}
		}
	}
}

// expireUnlaunched takes back room that has waited too long for its command. It repeats until the stage ends.
func (c *Cluster) expireUnlaunched(s *stage) {
	for state := s.onDemand; state.expiry < s.Next; state.expiry++ {
		t := s.tasks[state.expiry]
		if t == nil || !t.Unlaunched || t.attempt() == nil {
			continue
		}
		if c.now.Sub(t.attempt().AssignedAt.AsTime()) < jobspec.MaxUnlaunched {
			break
		}
		c.takeBack(t, api.Cause_CAUSE_NOT_STARTED, fmt.Sprintf("its master gave it no command within %s", jobspec.MaxUnlaunched))
	}
	if !s.ended() {
		c.after(jobspec.MaxUnlaunched/60, func() { c.expireUnlaunched(s) })
	}
}

// settleOnDemand ends a task with its one attempt. It stays in memory until the master has seen that.
func (c *Cluster) settleOnDemand(t *task, result *api.Result) {
	switch {
	case result.Succeeded():
		c.finish(t, succeeded)
	case result.Cause == api.Cause_CAUSE_STOPPED, t.Unlaunched, result.Cause == api.Cause_CAUSE_NOT_STARTED:
		c.finish(t, cancelled)
	default:
		c.fail(t, result)
	}
	t.stage.onDemand.unseen[t.Summary.Index] = t
}

// explainWants says what an on-demand stage waits for.
func (c *Cluster) explainWants(told *stageStory, s *stage, now time.Time) {
	const mostWants = 3
	keys := slices.DeleteFunc(sortedKeys(s.onDemand.wants), func(key string) bool { return s.onDemand.wants[key].demand.Waiting() == 0 })
	for _, key := range keys[:min(len(keys), mostWants)] {
		demand := s.onDemand.wants[key].demand
		told.waiting(api.WaitRoom, uint32(demand.Waiting()), "waiting: "+c.sched.Explain(demand, now))
	}
}
