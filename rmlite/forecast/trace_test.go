package forecast_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/forecast"
	"github.com/rung/rung/rmlite/sched"
)

// The trace: jobs of 12 users arrive at random on 16 nodes of 16 CPU under the default settings, and ask for a tenth
// more than the nodes can do.
const (
	traceNodes, traceCores = 16, 16
	traceUsers, traceJobs  = 12, 300
	traceLoad              = 1.1
	// Shorter waits are not scored: a fifth of them is below the precision of the scheduler's own timers.
	scoredFrom = time.Minute
)

var traceSeeds = []uint64{1, 2, 3}

type tracedJob struct {
	ask       sched.Ask
	tasks     int
	submitted time.Time
	demand    *sched.Demand

	// asked is when it got its estimate.
	asked, started time.Time
	estimate       forecast.Start
	left, finished int
	ran            time.Duration
}

func newTrace(random *rand.Rand, begin time.Time, usedOfLimit float64) (jobs []*tracedJob) {
	var coreTime float64
	for i := range traceJobs {
		limit := []time.Duration{10 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 4 * time.Hour}[random.IntN(5)]
		j := &tracedJob{tasks: 1, ask: sched.Ask{
			Job: uint64(i + 1), User: fmt.Sprint("user", random.IntN(traceUsers)), Queue: sched.DefaultQueue, Lane: lane.Work, Preemptible: true,
			Size:      resource.Room{CPU: resource.Core << random.IntN(4), Memory: resource.GiB},
			TimeLimit: time.Duration(float64(limit) * (0.8 + 0.4*random.Float64())).Round(time.Second),
		}}
		switch kind := random.IntN(10); {
		case kind < 3:
			j.tasks = 2 + random.IntN(31)
		case kind == 3:
			j.tasks = 2 + random.IntN(7)
			j.ask.Gang = j.tasks
		}
		coreTime += float64(j.tasks) * float64(j.ask.Size.CPU/resource.Core) * float64(j.ask.TimeLimit) * usedOfLimit
		jobs = append(jobs, j)
	}
	gap := coreTime / (traceNodes * traceCores * traceLoad) / traceJobs
	for _, j := range jobs {
		begin = begin.Add(time.Duration(gap * random.ExpFloat64()))
		j.submitted, j.left = begin, j.tasks
	}
	return jobs
}

type tracedTask struct {
	slot *sched.Slot
	ends time.Time
}

// replay is what really happens. It shares no code with the forecast but the scheduler.
type replay struct {
	*sched.Scheduler
	now     time.Time
	jobs    []*tracedJob
	running []tracedTask
	recent  forecast.Recent
	// takes draws how long a task really runs.
	takes func(limit time.Duration) time.Duration
}

func (r *replay) jobOf(slot *sched.Slot) *tracedJob { return r.jobs[slot.Demand.Ask().Job-1] }

func (r *replay) schedule() {
	for more := true; more; more = !r.NextWake().IsZero() && !r.NextWake().After(r.now) {
		plan := r.Schedule(r.now, 1000)
		for i, slot := range plan.Place {
			j := r.jobOf(slot)
			r.Started(slot, r.now)
			j.started = cmp.Or(j.started, r.now)
			task := tracedTask{slot, r.now.Add(r.takes(j.ask.TimeLimit))}
			if j.ask.Gang > 0 && i > 0 && plan.Place[i-1].Demand == slot.Demand {
				task.ends = r.running[len(r.running)-1].ends
			}
			r.running = append(r.running, task)
		}
		for _, victim := range plan.Preempt {
			r.release(func(task tracedTask) bool {
				return task.slot == victim || task.slot.Demand == victim.Demand && r.jobOf(victim).ask.Gang > 0
			}, func(j *tracedJob, slot *sched.Slot) { r.Requeue(j.demand, slot.Index, nil, r.now) })
		}
	}
}

func (r *replay) release(which func(tracedTask) bool, then func(*tracedJob, *sched.Slot)) {
	r.running = slices.DeleteFunc(r.running, func(task tracedTask) bool {
		if !which(task) {
			return false
		}
		r.Release(task.slot, r.now)
		then(r.jobOf(task.slot), task.slot)
		return true
	})
}

func (r *replay) runUntil(until time.Time) {
	for r.schedule(); r.now.Before(until); r.schedule() {
		next := until
		if wake := r.NextWake(); !wake.IsZero() && wake.Before(next) {
			next = wake
		}
		for _, task := range r.running {
			if task.ends.Before(next) {
				next = task.ends
			}
		}
		r.now = next
		r.release(func(task tracedTask) bool { return !task.ends.After(r.now) }, func(j *tracedJob, slot *sched.Slot) {
			j.finished, j.ran = j.finished+1, j.ran+r.now.Sub(slot.Since())
			r.recent.Ended(slot.Index, r.now.Sub(slot.Since()), j.ask.TimeLimit)
			if j.left--; j.left == 0 {
				r.Close(j.demand)
			}
		})
	}
}

func (r *replay) forecast(wanted func(job uint64) bool) map[uint64]forecast.Start {
	scene := forecast.Scene{Now: r.now, Recent: r.recent, Stages: map[forecast.StageID]forecast.Stage{}}
	var open []*sched.Demand
	for _, j := range r.jobs {
		if j.demand != nil && j.left > 0 {
			open = append(open, j.demand)
			scene.Stages[forecast.StageID{Job: j.ask.Job}] = forecast.Stage{Usual: j.ran / time.Duration(max(1, j.finished))}
		}
	}
	scene.Scheduler = r.Snapshot(open, r.now)
	return forecast.RunFor(scene, wanted, func() float64 { return 0 })
}

// A trial is one way to replay the traces.
type trial struct {
	// leastOfLimit is the least part of its limit that a task runs for.
	leastOfLimit float64
	// quiet submits the jobs at 20 times the rate, and estimates them all after the last. Otherwise each gets its
	// estimate as it is submitted, and later jobs may overtake it.
	quiet bool
	// oneUser submits all of the jobs, which then go in the order of their age.
	oneUser bool
	// leaveOut shortens the trace by so many jobs.
	leaveOut int
}

func (how trial) replay(seed uint64) []*tracedJob {
	random := rand.New(rand.NewPCG(seed, 0))
	r := &replay{Scheduler: sched.New(sched.DefaultConfig()), now: time.Unix(1e9, 0), takes: func(limit time.Duration) time.Duration {
		return limit - time.Duration(float64(limit)*(1-how.leastOfLimit)*random.Float64())
	}}
	begin := r.now
	r.jobs = newTrace(random, begin, (1+how.leastOfLimit)/2)[:traceJobs-how.leaveOut]
	for i := range traceNodes {
		r.SetNode(sched.Node{Name: fmt.Sprint("n", i), Room: resource.Room{CPU: traceCores * resource.Core, Memory: 64 * resource.GiB}})
	}
	for _, j := range r.jobs {
		if how.oneUser {
			j.ask.User = "user"
		}
		if how.quiet {
			j.submitted = begin.Add(j.submitted.Sub(begin) / 20)
		}
		r.runUntil(j.submitted)
		j.demand = r.Open(j.ask, r.now)
		r.Offer(j.demand, 0, j.tasks, r.now)
		r.recent.Began(j.ask, j.tasks, r.now)
		if r.schedule(); j.started.IsZero() && !how.quiet {
			j.asked, j.estimate = r.now, r.forecast(func(job uint64) bool { return job == j.ask.Job })[j.ask.Job]
		}
	}
	if how.quiet {
		for id, start := range r.forecast(func(uint64) bool { return true }) {
			r.jobs[id-1].asked, r.jobs[id-1].estimate = r.now, start
		}
	}
	for _, j := range r.jobs {
		for j.started.IsZero() {
			r.runUntil(r.now.Add(time.Hour))
		}
	}
	return r.jobs
}

// score counts jobs that waited, those of them that got an estimate or a range, and how many of each were right.
type score struct{ waited, estimated, near, ranged, inRange int }

func (s *score) add(j *tracedJob) {
	wait, start := j.started.Sub(j.asked), j.estimate
	if j.asked.IsZero() || wait < scoredFrom {
		return
	}
	s.waited++
	if !start.At.IsZero() {
		if s.estimated++; start.At.Sub(j.started).Abs() <= wait/5 {
			s.near++
		}
	} else if !start.Latest.IsZero() {
		if s.ranged++; !j.started.Before(start.Soonest) && !j.started.After(start.Latest) {
			s.inRange++
		}
	}
}

func percent(part, whole int) float64 { return 100 * float64(part) / float64(max(1, whole)) }

func TestTheEstimatesThatAreGivenAreClose(t *testing.T) {
	var all score
	for _, j := range (trial{leastOfLimit: 1, leaveOut: 200}).replay(traceSeeds[0]) {
		all.add(j)
	}
	if all.estimated < 10 || percent(all.near, all.estimated) < 90 {
		t.Errorf("%d of %d estimates were within a fifth; want 90%% of at least 10", all.near, all.estimated)
	}
}

func BenchmarkEstimates(b *testing.B) {
	for _, how := range []trial{
		{leastOfLimit: 1}, {leastOfLimit: 0.9}, {leastOfLimit: 0.5}, {leastOfLimit: 1, quiet: true}, {leastOfLimit: 1, oneUser: true},
	} {
		b.Run(fmt.Sprintf("%+v", how), func(b *testing.B) {
			for b.Loop() {
				var all score
				for _, seed := range traceSeeds {
					for _, j := range how.replay(seed) {
						all.add(j)
					}
				}
				b.ReportMetric(float64(all.waited), "waits")
				b.ReportMetric(percent(all.estimated, all.waited), "%-estimated")
				b.ReportMetric(percent(all.near, all.estimated), "%-of-those-near")
				b.ReportMetric(percent(all.inRange, all.ranged), "%-of-ranges-right")
			}
		})
	}
}
