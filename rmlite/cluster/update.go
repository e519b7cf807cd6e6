package cluster

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/sched"
)

// Update changes a job's limits, priority, queue or place, or refuses and changes nothing.
// The request has been through jobspec.CheckUpdate.
func (c *Cluster) Update(request *api.UpdateRequest, byAdmin bool, now time.Time) error {
	c.now = now
	j, err := c.changeable(request.Job)
	if err != nil {
		return err
	}
	specs, err := j.newLimits(request)
	if err != nil {
		return err
	}
	queue := j.Summary.Queue
	if request.Queue != "" {
		if queue, err = c.sched.QueueFor(j.Summary.User, c.groupsOf(j.Summary.User), request.Queue); err != nil {
			return errs.Precondition.Errorf("%w", err)
		}
	}
	if err := c.checkUpdate(j, queue, specs, byAdmin); err != nil {
		return err
	}

	j.spec, j.specStored = proto.CloneOf(j.spec), false // Callers may still be reading the old one.
	if request.Priority != nil {
		j.spec.Priority, j.Summary.Priority = *request.Priority, *request.Priority
	}
	if request.Queue != "" {
		j.spec.Queue, j.Summary.Queue = request.Queue, queue
	}
	if request.GetFront() {
		j.Summary.FrontAt = timestamppb.New(now)
	} else if request.Front != nil {
		j.Summary.FrontAt = nil
	}
	for _, s := range j.stages {
		if spec := specs[s]; spec != nil {
			c.setLimits(s, spec)
		}
	}
	c.reoffer(j)
	return nil
}

// newLimits returns a new spec for each stage whose limits the request changes.
func (j *job) newLimits(request *api.UpdateRequest) (map[*stage]*api.StageSpec, error) {
	specs := map[*stage]*api.StageSpec{}
	if request.TimeLimit == nil && request.MaxRunning == nil {
		return specs, nil
	}
	stages := slices.DeleteFunc(j.work(), (*stage).ended)
	if request.Stage != "" {
		switch s := j.byName[request.Stage]; {
		case s == nil:
			return nil, NoStage(j.id, request.Stage)
		case s.ended():
			return nil, errs.Precondition.Errorf("stage %q of job %d has ended, so its limits cannot be changed", request.Stage, j.id)
		case s == j.cleanup:
			return nil, errs.Precondition.New("the limits of a cleanup cannot be changed, since they decide whether it suits the reserve")
		default:
			stages = []*stage{s}
		}
	}
	if request.MaxRunning != nil && !slices.ContainsFunc(stages, (*stage).startsOneByOne) {
		return nil, errs.Precondition.Errorf("max_running is for arrays, and job %d has no such stage to change; "+
			"for one that a master added, name it with --stage", j.id)
	}
	for _, s := range stages {
		spec := proto.CloneOf(s.spec)
		if request.MaxRunning != nil && s.startsOneByOne() {
			spec.MaxRunning = *request.MaxRunning
		}
		if request.TimeLimit != nil {
			if s.kind == remoteMaster {
				return nil, errs.Precondition.Errorf("job %d is driven by a program outside the cluster, which can have no time limit", j.id)
			}
			spec.TimeLimit = request.TimeLimit
			if spec.TimeLimit.AsDuration() == 0 {
				spec.TimeLimit = nil
			}
		}
		specs[s] = spec
	}
	return specs, nil
}

// work lists the stages between the setup and the cleanup.
func (j *job) work() []*stage {
	return slices.DeleteFunc(slices.Clone(j.stages[:j.ordered]), func(s *stage) bool { return s.Summary.Kind != api.StageKind_STAGE_KIND_WORK })
}

func (s *stage) startsOneByOne() bool { return s.kind == array }

// checkUpdate holds a changed job to all that a new one would be held to.
func (c *Cluster) checkUpdate(j *job, queue string, specs map[*stage]*api.StageSpec, byAdmin bool) error {
	moved := queue != j.Summary.Queue
	var slots []*sched.Slot
	for _, s := range j.stages {
		if s.ended() || !moved && specs[s] == nil {
			continue
		}
		spec := cmp.Or(specs[s], s.spec)
		if err := c.checkFit(j.spec, s.Summary.Kind, spec, j.Summary.User, queue, nil); err != nil {
			return &jobspec.Fault{Message: err.Error()}
		}
		retimed := spec.TimeLimit.AsDuration() != s.spec.TimeLimit.AsDuration()
		if err := c.checkTime(j.spec, s.Summary.Kind, spec, queue, nil); err != nil && (moved || retimed) && !byAdmin {
			return &jobspec.Fault{Message: err.Error()}
		}
		for _, t := range s.heldTasks() {
			if err := c.checkRetime(t, spec.TimeLimit.AsDuration(), byAdmin); err != nil {
				return err
			}
			slots = append(slots, t.slot)
		}
	}
	if moved && !c.sched.CouldTransfer(slots, queue, c.now) {
		return errs.Precondition.Errorf("the running tasks of job %d would pass the limits of queue %q, which `rung queues` shows; "+
			"hold the job, and move it when fewer run", j.id, queue)
	}
	return nil
}

// checkRetime refuses more time to an attempt that got its room because it would end in time. An admin may give it.
func (c *Cluster) checkRetime(t *task, limit time.Duration, byAdmin bool) error {
	before, name := t.stage.spec.TimeLimit.AsDuration(), taskName(t.stage.spec.Name, t.Summary.Index)
	if limit == before {
		return nil
	}
	if !t.Unlaunched && !slices.Contains(t.node.Hello.Features, api.FeatureRetime) {
		return errs.Precondition.Errorf("%s runs on node %s, whose agent is too old to change a time limit; ask an admin to upgrade it", name, t.node.name)
	}
	if t.FixedLimit {
		return errs.Precondition.Errorf("%s started before the agent of node %s was upgraded, so its time limit cannot be changed; wait for its end", name, t.node.name)
	}
	if longer := before > 0 && (limit == 0 || limit > before); byAdmin || !longer {
		return nil
	}
	if closes := t.node.closesAt(c.now); !closes.IsZero() && (limit == 0 || t.began(c.now).Add(limit).After(closes)) {
		return errs.Precondition.Errorf("%s runs on node %s, whose maintenance begins %s after the task's start; ask for no more than that",
			name, t.node.name, closes.Sub(t.began(c.now)).Truncate(time.Second))
	}
	if c.sched.Overtook(t.slot) {
		return errs.Precondition.Errorf("%s started ahead of a task that now waits for its room on node %s, so only an admin may give it more time", name, t.node.name)
	}
	return nil
}

// fixLimits follows the hello of an agent that was upgraded. The attempts that it adopts are still run by the old release.
func (c *Cluster) fixLimits(n *node, hello *api.Hello) {
	if slices.Contains(hello.Features, api.FeatureRetime) && !slices.Contains(n.Hello.Features, api.FeatureRetime) {
		for _, t := range n.heldTasks() {
			t.FixedLimit = true
			c.save(t)
		}
	}
}

// began is when the task's attempt started, or now if it has yet to.
func (t *task) began(now time.Time) time.Time {
	if at := t.attempt().StartedAt; at != nil {
		return at.AsTime()
	}
	return now
}

// setLimits puts a stage's new spec in force, in its job's spec too and on the nodes.
func (c *Cluster) setLimits(s *stage, spec *api.StageSpec) {
	retimed := spec.TimeLimit.AsDuration() != s.spec.TimeLimit.AsDuration()
	s.spec, s.specStored, s.Summary.TimeLimit = spec, false, spec.TimeLimit
	for _, submitted := range append([]*api.StageSpec{s.job.spec.Setup}, s.job.spec.Stages...) {
		if submitted.GetName() == spec.Name {
			submitted.TimeLimit, submitted.MaxRunning = spec.TimeLimit, spec.MaxRunning
		}
	}
	if retimed {
		s.Retimed = true
		for _, t := range s.heldTasks() {
			if l := t.node.link; l != nil && !t.Unlaunched {
				t.orderTimeLimit(c.orders(l))
			}
		}
	}
	c.saveStage(s)
}

func (t *task) orderTimeLimit(orders *api.Orders) {
	orders.TimeLimits = append(orders.TimeLimits, &api.TimeLimit{Id: t.attempt().Id, Length: durationpb.New(t.stage.spec.TimeLimit.AsDuration())})
}

// heldTasks lists the stage's tasks whose attempts are on nodes, by index.
func (s *stage) heldTasks() (tasks []*task) {
	if s.held == 0 {
		return nil
	}
	for _, index := range sortedKeys(s.tasks) {
		if t := s.tasks[index]; t.slot != nil {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// reoffer stores a job that was changed, and describes it to the scheduler afresh.
func (c *Cluster) reoffer(j *job) {
	c.save(j)
	c.progress(j.stages[0])
	for _, s := range j.stages {
		switch {
		case !s.Begun || s.ended():
		case s.kind == onDemand:
			c.dropWants(s, nil) // Its master asks again.
			for _, t := range s.heldTasks() {
				demand := c.openFor(t)
				c.sched.Transfer(t.slot, demand)
				c.sched.Close(demand)
			}
		default:
			c.offer(s)
		}
	}
}

// openFor opens a demand that describes one task of an on-demand stage.
func (c *Cluster) openFor(t *task) *sched.Demand {
	spec := proto.CloneOf(t.stage.spec)
	spec.Size = t.size()
	return c.sched.Open(c.ask(t.stage, spec), c.now)
}
