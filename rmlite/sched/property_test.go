package sched

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

func oneOf[T int | float64 | string | time.Duration | Accepts](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func drawConfig(t *rapid.T) Config {
	config := withQueues()
	leaf := func(name string) QueueConfig {
		return QueueConfig{
			Name: name, Weight: oneOf(t, "weight", 1., 3), Guarantee: cores(oneOf(t, "guarantee", 0., 2, 4)),
			Cap: cpuCap(oneOf(t, "cap", 0., 0, 4, 7)), UserCap: cpuCap(oneOf(t, "user cap", 0., 0, 0, 4)),
		}
	}
	lab := QueueConfig{Name: "lab", Queues: []QueueConfig{leaf("a"), leaf("b")}, Cap: cpuCap(oneOf(t, "cap", 0., 8)), UserCap: cpuCap(oneOf(t, "user cap", 0., 5))}
	if oneOf(t, "nodes", "all", "all", "some") == "some" {
		lab.Nodes = []string{"n[1-4]"}
	}
	config.Queues = []QueueConfig{leaf(DefaultQueue), lab}
	config.PreemptUsersAfter = Wait(oneOf(t, "preempt users", 4*time.Second, 5*time.Minute))
	config.HalfLife = oneOf(t, "half-life", 0, 10*time.Second, time.Hour)
	config.GatherAfter = oneOf(t, "gather", 0, time.Second, 10*time.Second)
	config.PreemptAfter = oneOf(t, "preempt", 0, 3*time.Second)
	config.Backlog = oneOf(t, "backlog", 3, 64)
	return withLicences(config, 4)
}

func drawNode(t *rapid.T) Node {
	i := rapid.IntRange(0, 4).Draw(t, "node")
	room := cores(oneOf(t, "room", 4., 2, 8)).With(resource.GPU, int64(oneOf(t, "gpus", 0, 1, 2)))
	return Node{
		Name: fmt.Sprint("n", i), Rack: oneOf(t, "rack", "/r0", "/r1"), Room: room,
		Address: oneOf(t, "address", "h0", "h1"), Reserve: lane.DefaultReserve, Labels: map[string]string{"disk": oneOf(t, "disk", "ssd", "hdd")},
		Accepts: oneOf(t, "accepts", AcceptsAll, AcceptsAll, AcceptsAll, AcceptsCleanup, AcceptsNothing),
		Limit:   oneOf(t, "limit", 0, 0, 0, 2),
	}
}

func drawAsk(t *rapid.T) (ask Ask, count int) {
	ask, count = work(oneOf(t, "user", "ann", "bob", "cy"), oneOf(t, "size", 1., 0.5, 2, 4)), oneOf(t, "count", 60, 5, 1)
	ask.Queue, ask.Priority = oneOf(t, "queue", DefaultQueue, "lab.a", "lab.b"), oneOf(t, "priority", 0, 1)
	ask.Size.Memory *= resource.Bytes(oneOf(t, "memory", 1, 1, 2))
	ask.TimeLimit = oneOf(t, "limit", 0, time.Minute, time.Hour)
	switch oneOf(t, "kind", "work", "work", "work", "gang", "cleanup", "large cleanup", "setup", "master") {
	case "gang":
		ask.Gang = rapid.IntRange(1, 6).Draw(t, "members")
		count = ask.Gang
	case "cleanup":
		ask.Lane, ask.Size, count = lane.Cleanup, lane.DefaultCleanup, min(count, 5)
	case "large cleanup":
		ask.Lane, count = lane.Cleanup, 1
	case "setup":
		ask.Lane, count = lane.Control, 1
	case "master":
		ask.Lane, ask.Master, count = lane.Control, true, 1
	}
	switch oneOf(t, "quirk", "", "", "", "pin", "label", "bar", "host", "hosts", "spread", "most", "once", "ports", "licences", "gpus") {
	case "licences":
		if ask.Lane != lane.Cleanup {
			ask = licensed(ask, int64(oneOf(t, "licences", 1, 3)))
		}
	case "gpus":
		ask.Size.GPUs = 1
	case "pin":
		ask.Node = "n1"
	case "label":
		ask.Labels = map[string]string{"disk": "ssd"}
	case "bar":
		ask.Barred = func(node string) bool { return node == "n0" }
	case "host":
		ask.PreferHosts = []string{"n2"}
	case "hosts":
		if ask.Gang == 0 {
			ask.HostsOf = func(index int) []string { return []string{fmt.Sprint("n", index*index%5)} }
		}
	case "spread":
		ask.Spread = true
	case "most":
		ask.MaxRunning = 2
	case "ports":
		ask.Ports = oneOf(t, "ports", 1, 4)
	case "once":
		ask.Preemptible = false
	}
	return ask, count
}

// drawEvent returns something that can happen to a cluster, as a function so that it can happen to two.
func drawEvent(t *rapid.T) func(*world) {
	pick := rapid.IntRange(0, 1000).Draw(t, "pick")
	switch oneOf(t, "event", "submit", "run", "submit", "run", "submit", "run", "node", "lose", "fail", "cancel", "reload", "update") {
	case "submit":
		ask, count := drawAsk(t)
		runs := oneOf(t, "runs", 10*time.Millisecond, time.Second, 7*time.Second, 50*time.Second)
		return func(w *world) { w.add(ask, count, runs) }
	case "run":
		span := oneOf(t, "span", 35*time.Millisecond, time.Second, 12*time.Second)
		return func(w *world) { w.schedule(); w.run(span) }
	case "node":
		n := drawNode(t)
		return func(w *world) { w.set(n); w.launch(n.Name) }
	case "lose":
		return func(w *world) { w.lose(pick) }
	case "fail":
		return func(w *world) {
			if len(w.tasks) > 0 {
				failed := w.tasks[pick%len(w.tasks)]
				w.requeue(failed, failed.Node)
			}
		}
	case "update":
		queue, front := oneOf(t, "queue", DefaultQueue, "lab.a", "lab.b"), int64(oneOf(t, "front", 0, 1, 2))
		return func(w *world) {
			if len(w.jobs) > 0 {
				w.update(w.jobs[pick%len(w.jobs)], queue, front)
			}
		}
	case "cancel":
		return func(w *world) {
			if len(w.jobs) > 0 {
				w.cancel(w.jobs[pick%len(w.jobs)])
			}
		}
	}
	config := drawConfig(t)
	return func(w *world) { w.config = config; w.Configure(config) }
}

func (w *world) cancel(j *job) {
	w.Close(j.Demand)
	clear(j.waits)
}

func (w *world) lose(pick int) {
	if len(w.hosts) == 0 {
		return
	}
	i := pick % len(w.hosts)
	for _, t := range slices.Backward(slices.Clone(w.tasks)) {
		if t.Node == w.hosts[i].Name {
			w.requeue(t)
		}
	}
	w.RemoveNode(w.hosts[i].Name)
	w.hosts = slices.Delete(w.hosts, i, i+1)
}

// checkNothingIdles fails if a task waits although a node with no reservation could start it. Masters, which
// have limits of their own, and demands within a locality or retry wait are excused.
func (w *world) checkNothingIdles() {
	for _, j := range w.jobs {
		members := max(1, j.ask.Gang)
		_, widens := w.reach(j.Demand)
		shy := slices.ContainsFunc(j.retries, func(r retry) bool { return w.now.Before(r.until) })
		if len(j.waits) < members || j.ask.Master || !widens.IsZero() || shy {
			continue
		}
		places, perHost := 0, map[string]int{}
		for _, n := range w.hosts {
			if j.ask.Lane == lane.Cleanup && w.forbids(j, n, 1, true, false) == "" {
				w.t.Fatalf("cleanup %d waits although the reserve of %s admits it", j.ask.Job, n.Name)
			}
			for k := 1; !w.reservedAt(n, j) && w.queuedOn(n.Name) == 0 && w.forbids(j, n, k, false, false) == ""; k++ {
				if perHost[n.Address]++; len(w.portsHeld(n.Address))+perHost[n.Address]*j.ask.Ports <= portsOfHost {
					places++
				}
			}
		}
		if places >= members && w.breaksTerms(j.ask, j.ask.Size.Times(members)) == "" && w.root.promised == (resource.Room{}) &&
			(j.ask.Size.Counts.IsZero() || w.pool.awaited == nil) {
			w.t.Fatalf("job %d waits beside idle room: %s", j.ask.Job, w.Explain(j.Demand, w.now))
		}
	}
}

// reservedAt reports whether room is reserved on the node, or ports that the job could use on its host.
func (w *world) reservedAt(n Node, j *job) bool {
	own := w.byName[n.Name]
	return own.isReserved() || j.ask.Ports > 0 && slices.ContainsFunc(own.host.nodes, (*node).isReserved)
}

func (w *world) checkBooks() {
	var waiting [lane.Count]int
	for _, j := range w.jobs {
		waiting[j.ask.Lane] += len(j.waits)
		want(w.t, "a waiting job has an explanation", w.Explain(j.Demand, w.now) != "", len(j.waits) > 0)
	}
	want(w.t, "waiting", w.Waiting(), waiting)
	for _, n := range w.hosts {
		used, _ := w.Used(n.Name)
		want(w.t, "use of "+n.Name, used, w.usedOn(n.Name).With(matlab, 0))
	}
	for _, c := range w.classes {
		if list := *w.listOf(c); len(c.lines) > 0 && (list[c.at] != c || c.before(list[(c.at-1)/2])) {
			w.t.Fatalf("a class is out of order")
		}
	}
	for _, q := range w.Queues() {
		used, _ := w.sum(func(t *task) bool { return t.job.in(q.Name) && t.job.ask.Lane != lane.Cleanup && !t.queued })
		want(w.t, "use of queue "+q.Name, q.Used, used)
	}
}

// The world checks each placement against every limit: room, reserve, caps, constraints, bars and throttles.
func TestNoLimitIsPassedAndNoRoomIdles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := drawConfig(t)
		w, twin := newWorld(t, config, 3, cores(4)), newWorld(t, config, 3, cores(4))
		for range rapid.IntRange(20, 80).Draw(t, "events") {
			event := drawEvent(t)
			event(w)
			w.schedule()
			w.checkNothingIdles()
			w.checkBooks()
			event(twin)
			twin.schedule()
		}
		if !slices.Equal(w.trace, twin.trace) {
			t.Fatalf("the same events gave different placements")
		}
		for _, j := range w.jobs {
			w.cancel(j)
		}
		w.run(2 * time.Minute)
		for _, q := range w.queues {
			want(t, "users left", len(q.users), 0)
			want(t, "room left", q.tally, tally{})
		}
		want(t, "left in the root", w.root.tally, tally{})
		want(t, "wake", w.NextWake(), time.Time{})
	})
}

func TestEveryTaskThatCouldFitRunsInTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, drawConfig(t), 3, cores(4))
		for range rapid.IntRange(1, 12).Draw(t, "jobs") {
			ask, count := drawAsk(t)
			if ask.Barred = nil; ask.Gang > 0 {
				ask.Preemptible = false
			}
			if w.CouldFit(ask) == nil {
				w.submit(ask, min(count, 20), oneOf(t, "runs", 10*time.Millisecond, time.Second, 20*time.Second))
				w.run(oneOf(t, "gap", 0, 3*time.Second))
			}
		}
		w.run(3 * time.Hour)
		for _, j := range w.jobs {
			if len(j.waits) > 0 && !w.borrows(j.ask, j.unitSize()) {
				t.Fatalf("job %d still waits: %s", j.ask.Job, w.Explain(j.Demand, w.now))
			}
		}
	})
}

// meanShares runs demands that never run out of tasks, and returns the mean dominant share of each once they have
// had time to converge. It keeps no books, since a cluster large enough to measure 5% on would make that slow.
func meanShares(s *Scheduler, demands []*Demand, seed uint64) []float64 {
	const warmUp, samples = 40, 40
	random := rand.New(rand.NewPCG(seed, 0))
	shares, ends := make([]float64, len(demands)), map[int][]*Slot{}
	for second := range warmUp + samples {
		now := epoch.Add(time.Duration(second) * time.Second)
		place := func() {
			for _, slot := range s.Schedule(now, math.MaxInt).Place {
				end := second + 5 + random.IntN(10)
				ends[end] = append(ends[end], slot)
			}
		}
		place()
		for _, slot := range ends[second] {
			s.Release(slot, now)
			place()
		}
		for i, d := range demands {
			if second >= warmUp {
				shares[i] += d.ask.Size.Times(d.running).ShareOf(s.total) / samples
			}
		}
	}
	return shares
}

func TestSharesConvergeWithinFivePercentOfTheirWeights(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config, weights := withQueues(), 0.0
		for i := range rapid.IntRange(1, 3).Draw(t, "queues") {
			config.Queues = append(config.Queues, QueueConfig{Name: fmt.Sprint("q", i), Weight: oneOf(t, "weight", 1., 1.5, 2)})
			weights += config.Queues[i].Weight
		}
		s := newWorld(t, config, 16, cores(48)).Scheduler
		var demands []*Demand
		var due []float64
		for _, q := range config.Queues {
			users := rapid.IntRange(1, 2).Draw(t, "users")
			for user := range users {
				ask := work(fmt.Sprint("u", user), oneOf(t, "size", 1., 2, 4))
				ask.Queue = q.Name
				d := s.Open(ask, epoch)
				s.Offer(d, 0, 1_000_000, epoch)
				demands, due = append(demands, d), append(due, q.Weight/weights/float64(users))
			}
		}
		shares, all := meanShares(s, demands, rapid.Uint64().Draw(t, "seed")), 0.0
		for _, share := range shares {
			all += share
		}
		atMost(t, "idle part of the cluster", 1-all, 0.05)
		for i, share := range shares {
			atMost(t, fmt.Sprintf("error of %.3f, of %.3f", share, shares), math.Abs(share/all/due[i]-1), 0.05)
		}
	})
}

func TestANewUserBehindAMillionTasksGetsTheNextAssignment(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, DefaultConfig(), rapid.IntRange(1, 4).Draw(t, "nodes"), cores(oneOf(t, "room", 1., 2, 8)))
		runs := oneOf(t, "runs", 20*time.Millisecond, time.Second, time.Minute)
		flood := w.add(work("ann", 1), 1000, runs)
		w.Offer(flood.Demand, 1000, 1_000_000, w.now)
		w.schedule()
		w.run(runs * time.Duration(rapid.IntRange(0, 50).Draw(t, "tenths")) / 10)
		before := len(w.trace)
		late := w.submit(work("bob", 1), 1, forever)
		w.run(runs + 2*backlogCovers)
		want(t, "started", len(late.started), 1)
		want(t, "next assignment", w.trace[before], fmt.Sprint(2, 0, late.nodes[0]))
	})
}
