package simulation

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
)

// An application is the job that the YARN gateway makes. Its master and sidecar are a model, which holds room for
// containers, gives them their commands later, and exits only once it has heard of the end of each.

// master is one attempt of an application's master.
type master struct {
	*attempt
	stage string
	// sentTo is the epoch of the RM that has its call in hand. It makes one call at a time.
	sentTo uint64
	opened bool
	// wants have the counts that are still to come.
	wants          []*api.Want
	known          uint32
	rooms          map[uint32]*room
	stops, forgets []uint32
}

// room is an allocation that a master has been told of.
type room struct {
	*api.Allocation
	// commands are those that the master has sent. final says that it will send no more.
	commands     []string
	final, ended bool
	// epoch is that of the RM which gave it, and ran the attempt that started in it.
	epoch uint64
	ran   *attempt
}

func (w *world) newApplication() *api.JobSpec {
	spec, err := app.JobSpec(&hadooppb.ApplicationSubmissionContext{
		AmContainerSpec: &hadooppb.ContainerLaunchContext{Command: []string{"true"}},
		Resource:        &hadooppb.Resource{Memory: new(int64(1024)), VirtualCores: new(int32(1))},
	})
	must(err)
	spec.Stages[0].Mounts = w.someMounts()
	if w.chance(15) {
		spec.Stages[0].NoRerun, spec.Stages[0].Retries = true, 0
	}
	return spec
}

// startMaster follows the start of an attempt, if that is an application's master.
func (w *world) startMaster(a *attempt) {
	if a.assignment.Stage.Name != app.MasterStage {
		return
	}
	a.master = &master{attempt: a, stage: app.ContainerStage(int32(a.order.Number)), rooms: map[uint32]*room{}}
	for i := range 1 + w.rng.IntN(2) {
		size := resource.Room{CPU: resource.Core * resource.Millicores(1+w.rng.IntN(2)), Memory: resource.GiB}
		if w.chance(20) {
			size = size.With(resource.GPU, 1)
		}
		a.master.wants = append(a.master.wants, &api.Want{Key: fmt.Sprint("w", i), Count: 1 + w.rng.Uint32N(3), Size: api.NewRoom(size), Rank: int32(i)})
	}
	w.truth.masters[containersOf{a.id.Job, a.master.stage}] = a.master
}

func (m *master) done() bool {
	for _, r := range m.rooms {
		if !r.ended {
			return false
		}
	}
	return !slices.ContainsFunc(m.wants, func(want *api.Want) bool { return want.Count > 0 })
}

// actAsMasters lets each master on a node make its next call.
func (w *world) actAsMasters(n *node) {
	for _, a := range n.records {
		m := a.master
		if m == nil || !a.running || a.halting || n.partitioned || w.paused(a) || m.sentTo == w.rm.epoch {
			continue
		}
		if _, err := w.rm.Redeem(a.order.Token); err != nil {
			continue
		}
		if r := m.nextToLaunch(); !m.opened {
			w.openContainers(m)
		} else if r != nil && w.chance(50) {
			w.useRoom(m, r)
		} else {
			w.allocate(m)
		}
	}
}

// answer gives a master its reply after the commit, unless the reply is lost.
func (w *world) answer(m *master, hear func()) {
	m.sentTo = w.rm.epoch
	w.rm.answers = append(w.rm.answers, func() {
		if m.sentTo = 0; w.calm || !w.chance(10) {
			hear()
		}
	})
}

func (w *world) openContainers(m *master) {
	for earlier := range int32(m.order.Number) - 1 {
		_ = w.rm.Cancel(m.id.Job, app.ContainerStage(earlier+1), "its master", w.now) // That attempt may have added none.
	}
	stage := &api.StageSpec{Name: m.stage, OnDemand: true, Burst: true, Mounts: m.assignment.Stage.Mounts, JobDirBytes: w.someJobDir()}
	must(jobspec.NormalizeStage(stage))
	_, err := w.rm.AddStage(m.id.Job, stage, w.now)
	w.log(fmt.Sprint("master ", m.id.Key(), " adds ", m.stage, ": ", err))
	w.answer(m, func() { m.opened = err == nil })
}

func (w *world) allocate(m *master) {
	request := proto.CloneOf(&api.AllocateRequest{Job: m.id.Job, Stage: m.stage, Wants: m.wants, Known: m.known, Stop: m.stops, Forget: m.forgets})
	must(jobspec.NormalizeWants(request))
	reply, err := w.rm.Allocate(request, w.now)
	if err != nil {
		return // Its job is ending.
	}
	w.logMessage("a master asks", request)
	w.logMessage("and is answered", reply)
	reply = proto.CloneOf(reply)
	w.answer(m, func() {
		m.known, m.stops, m.forgets = reply.Known, nil, nil
		for _, allocation := range reply.Allocations {
			w.takeRoom(m, allocation)
		}
		for _, end := range reply.Ended {
			w.checkContainerEnd(m, end)
			m.rooms[end.Index].ended, m.forgets = true, append(m.forgets, end.Index)
		}
		for key := range reply.Refused {
			m.want(key).Count = 0
		}
	})
}

func (m *master) want(key string) *api.Want {
	return m.wants[slices.IndexFunc(m.wants, func(want *api.Want) bool { return want.Key == key })]
}

func (w *world) takeRoom(m *master, allocation *api.Allocation) {
	want := m.want(allocation.Key)
	if m.rooms[allocation.Index] != nil || want.Count == 0 || !proto.Equal(want.Size, allocation.Size) {
		broken(fmt.Sprintf("master %s wants %v, and was given %v", m.id.Key(), want, allocation))
	}
	want.Count--
	m.rooms[allocation.Index] = &room{Allocation: allocation, epoch: w.rm.epoch}
}

func (m *master) nextToLaunch() *room {
	for _, index := range slices.Sorted(maps.Keys(m.rooms)) {
		if r := m.rooms[index]; !r.final && !r.ended {
			return r
		}
	}
	return nil
}

// useRoom launches a container or gives its room back. After a lost reply it does either again.
func (w *world) useRoom(m *master, r *room) {
	if w.chance(15) {
		r.final, m.stops = true, append(m.stops, r.Index)
		return
	}
	command := fmt.Sprint(m.id.Key(), "/", r.Index, "/", len(r.commands))
	r.commands = append(r.commands, command)
	err := w.rm.Launch(&api.LaunchRequest{Job: m.id.Job, Stage: m.stage, Index: r.Index, Command: []string{command}}, w.now)
	w.log(fmt.Sprint("launch ", command, ": ", err))
	w.answer(m, func() { r.final = err == nil })
}

// containersOf names the stage that a master has added.
type containersOf struct {
	job   uint64
	stage string
}

// checkContainer holds that a container runs a command of its master's, in the room that the master was told of.
func (w *world) checkContainer(a *attempt) {
	stage := a.assignment.Stage
	if !stage.OnDemand {
		return
	}
	r := w.truth.masters[containersOf{a.id.Job, stage.Name}].rooms[a.id.Index]
	if r == nil || !slices.Contains(r.commands, stage.Command[0]) || r.Node != a.node.name || !proto.Equal(r.Size, stage.Size) {
		broken(fmt.Sprintf("container %s started on %s as %v, and its master has %+v", a.id.Key(), a.node.name, stage, r))
	}
	if r.ran != nil {
		broken("container " + a.id.Key() + " is the second to run in its room")
	}
	r.ran = a
	w.truth.seen[containersStarted]++
	if r.epoch != w.rm.epoch {
		w.truth.seen[roomOutlivedRM]++
	}
}

// checkContainerEnd holds that a master hears of each end once, and hears the truth.
func (w *world) checkContainerEnd(m *master, end *api.TaskEnd) {
	r, cause := m.rooms[end.Index], end.Result.GetCause()
	switch {
	case r == nil || r.ended || end.Result == nil:
		broken(fmt.Sprintf("master %s heard of the end %v, and has %+v", m.id.Key(), end, r))
	case cause == api.Cause_CAUSE_LOST:
		w.truth.seen[containersLost]++
	case r.ran == nil && cause != api.Cause_CAUSE_EXITED:
		w.truth.seen[roomUnused]++
	case r.ran == nil || !proto.Equal(exit(end.Result), exit(r.ran.result)):
		broken(fmt.Sprintf("master %s heard of the end %v, which is not what happened", m.id.Key(), end))
	}
}
