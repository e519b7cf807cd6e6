package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/sched"
	"github.com/rung/rung/rmlite/store"
)

// ErrStale means that a job ended after the caller looked it up. The caller looks again.
var ErrStale = errors.New("a job ended meanwhile")

// Submission is a job on its way in.
type Submission struct {
	User, RequestID string
	// Spec has been through jobspec.Normalize.
	Spec *api.JobSpec
	// Ended has each job that it depends on and that has finished.
	Ended map[uint64]Ended
}

// Submit accepts a job, or refuses it and changes nothing. A fault in the job itself is a *jobspec.Fault.
func (c *Cluster) Submit(in Submission, now time.Time) (*api.SubmitReply, error) {
	c.now = now
	spec := in.Spec
	queue, err := c.sched.QueueFor(in.User, c.groupsOf(in.User), spec.Queue)
	if err != nil {
		return nil, &jobspec.Fault{Path: []string{"queue"}, Message: err.Error()}
	}
	if err := cmp.Or(c.checkUser(in.User, spec), c.checkProject(in.User, spec.Project)); err != nil {
		return nil, err
	}
	if err := cmp.Or(c.checkAfter(spec, spec.Dependencies(), in.Ended), c.checkCanBegin(spec.After, in.Ended)); err != nil {
		return nil, err
	}
	parts := &record.Parts{Spec: spec}
	for number, stage := range parts.Specs() {
		part, path := placeIn(spec, stage)
		if err := c.limitTime(spec, part, stage, queue, path); err != nil {
			return nil, err
		}
		if err := c.checkFit(spec, part, stage, in.User, queue, path); err != nil {
			return nil, err
		}
		parts.Stages = append(parts.Stages, newStage(number, part, stage))
	}

	id, at, err := c.numberFor(in)
	if err != nil {
		return nil, err
	}
	c.counters.Job = max(c.counters.Job, id)
	c.save(c.counters)
	parts.Job = &record.Job{RequestId: in.RequestID, WaitsFor: jobsOf(spec.Dependencies()), Summary: &api.Job{
		Id: id, Name: spec.Name, User: in.User, Queue: queue, Project: spec.Project, State: pending, SubmittedAt: timestamppb.New(at),
		Annotations: spec.Annotations,
	}}
	c.write(store.Op{Key: record.RequestKey(in.User, in.RequestID), Value: []byte(record.Number(id))})
	parts.Job.RegistryLogins, spec.RegistryLogins = spec.RegistryLogins, nil
	j := c.admit(parts)
	c.countJob(j)
	c.start(j, in.Ended)
	return &api.SubmitReply{Job: j.id, Notes: c.notes(j)}, nil
}

// start saves a job that was just submitted or retried, and begins its first stage unless it must wait for another job.
func (c *Cluster) start(j *job, ended map[uint64]Ended) {
	c.save(j)
	for _, s := range j.stages {
		c.saveStage(s)
	}
	c.meetDependencies(j, ended)
	c.advance(j)
}

// placeIn gives a stage's part in its job, and its keys in the job file.
func placeIn(job *api.JobSpec, stage *api.StageSpec) (api.StageKind, []string) {
	switch stage {
	case job.Setup:
		return api.StageKind_STAGE_KIND_SETUP, []string{"setup"}
	case job.Cleanup:
		return api.StageKind_STAGE_KIND_CLEANUP, []string{"cleanup"}
	default:
		return api.StageKind_STAGE_KIND_WORK, []string{"stages", strconv.Itoa(slices.Index(job.Stages, stage))}
	}
}

func (c *Cluster) checkUser(name string, spec *api.JobSpec) error {
	switch owner := c.users[name]; {
	case owner == nil:
	case owner.jobs >= c.config.MaxQueuedJobs:
		return errs.Exhausted.Errorf(
			"%s has %d unfinished jobs, the most allowed; wait for some, cancel some, or submit them as one array with --count or --each", name, owner.jobs)
	case spec.Singleton && owner.names[spec.Name] > 0:
		return errs.AlreadyExists.Errorf("%s already has an unfinished job named %q, and this one is a singleton; `rung jobs` shows it", name, spec.Name)
	default:
		return owner.checkSpecBytes(name, spec)
	}
	return nil
}

// maxUserSpecBytes bounds the memory that one user can make the RM hold.
const maxUserSpecBytes = 512 * resource.MiB

func (u *user) checkSpecBytes(name string, spec proto.Message) error {
	if resource.Bytes(u.specBytes+proto.Size(spec)) > maxUserSpecBytes {
		return errs.Exhausted.Errorf("the commands and environments of %s's unfinished jobs would pass the limit of %s; "+
			"wait for some, cancel some, or move long scripts and data into files", name, maxUserSpecBytes)
	}
	return nil
}

// checkFit refuses a stage that no known node could ever run.
func (c *Cluster) checkFit(job *api.JobSpec, part api.StageKind, spec *api.StageSpec, user, queue string, path []string) error {
	if err := c.checkAsUser(user, spec, path); err != nil {
		return err
	}
	ask := askOf(part, kindOf(job, part, spec), spec)
	ask.User, ask.Queue = user, queue
	// A mount that is failing now may come back.
	ask.Mounts = slices.DeleteFunc(ask.Mounts, c.mountIsFailing)
	err := c.sched.CouldFit(ask)
	if err == nil {
		return nil
	}
	// The error points at the first key of the job file that no node could meet, even if nothing else were asked for.
	type need struct {
		key string
		ask sched.Ask
	}
	var needs []need
	for _, d := range slices.Backward(ask.Size.Dimensions()) {
		key := d.Key
		if d.IsCounted() {
			key = "resources"
		}
		needs = append(needs, need{key, sched.Ask{Size: ask.Size.Only(d)}})
	}
	for _, alone := range append(needs, []need{
		{"node", sched.Ask{Node: ask.Node}},
		{"constraints", sched.Ask{Labels: ask.Labels}},
		{"mounts", sched.Ask{Mounts: ask.Mounts}},
	}...) {
		alone.ask.Lane, alone.ask.Queue = ask.Lane, queue
		if c.sched.CouldFit(alone.ask) != nil {
			path = append(path, alone.key)
			break
		}
	}
	return &jobspec.Fault{Path: path, Message: fmt.Sprintf("stage %q %v", spec.Name, err)}
}

func (c *Cluster) mountIsFailing(path string) bool {
	for _, n := range c.nodes {
		for _, allowed := range n.Offer.GetFailingMounts() {
			if paths.Within(path, strings.TrimSuffix(allowed, "/")) {
				return true
			}
		}
	}
	return false
}

func (c *Cluster) notes(j *job) []string {
	if len(c.nodes) == 0 {
		return []string{"no node has joined the cluster yet; the job waits for one"}
	}
	if j.cleanup != nil && c.sched.NeedsOrdinaryRoom(c.ask(j.cleanup, j.cleanup.spec)) {
		return []string{fmt.Sprintf("the cleanup is too large or too long for the reserve (by default at most %s, for %s), so it may wait for room to free",
			lane.UserShare(lane.DefaultReserve), lane.ReserveTimeLimit)}
	}
	return nil
}
