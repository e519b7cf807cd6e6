package sched

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

const (
	forever                = 10000 * time.Hour
	firstPort, portsOfHost = 2000, 6
)

var epoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// failer is the part of testing.T that rapid.T has too.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world plays the RM and the nodes around a scheduler, in simulated time. It keeps books of its own, from the
// plans alone, and fails the test as soon as a plan breaks a limit.
type world struct {
	*Scheduler
	t      failer
	config Config
	now    time.Time
	hosts  []Node
	jobs   []*job
	tasks  []*task // in the order of placement
	trace  []string

	recalls, preemptions int
}

type job struct {
	*Demand
	runs    time.Duration
	waits   map[int]bool
	started []time.Duration // since the epoch
	nodes   []string        // of each placement
	done    int
}

type task struct {
	*Slot
	job      *job
	address  string
	queued   bool // in the node's backlog
	stopping bool
	ends     time.Time
}

// cores is so much CPU with 1GiB for each core.
func cores(n float64) resource.Room {
	return resource.Room{CPU: resource.Millicores(n * 1000), Memory: resource.Bytes(n * float64(resource.GiB))}
}

func withQueues(queues ...QueueConfig) Config {
	config := DefaultConfig()
	config.Queues = queues
	return config
}

// newWorld has nodes n0, n1 and so on, two to a rack and a host.
func newWorld(t failer, config Config, nodes int, room resource.Room) *world {
	if err := config.Validate(); err != nil {
		t.Fatalf("%v", err)
	}
	w := &world{Scheduler: New(config), t: t, config: config, now: epoch}
	w.SetPorts(firstPort, firstPort+portsOfHost-1)
	for i := range nodes {
		w.set(Node{Name: fmt.Sprint("n", i), Rack: fmt.Sprint("/r", i/2), Address: fmt.Sprint("h", i/2), Room: room, Reserve: lane.DefaultReserve})
	}
	return w
}

func (w *world) set(n Node) {
	if i := slices.IndexFunc(w.hosts, func(old Node) bool { return old.Name == n.Name }); i >= 0 {
		w.hosts[i] = n
	} else {
		w.hosts = append(w.hosts, n)
	}
	w.SetNode(n)
}

func (w *world) change(i int, edit func(*Node)) {
	n := w.hosts[i]
	edit(&n)
	w.set(n)
}

func work(user string, size float64) Ask {
	return Ask{User: user, Queue: DefaultQueue, Lane: lane.Work, Size: cores(size), Preemptible: true}
}

func inQueue(queue string, size float64) Ask {
	ask := work("ann", size)
	ask.Queue = queue
	return ask
}

func cleanup(user string) Ask {
	return Ask{User: user, Queue: DefaultQueue, Lane: lane.Cleanup, Size: lane.DefaultCleanup, TimeLimit: time.Minute}
}

func gang(user string, members int, size float64) Ask {
	ask := work(user, size)
	ask.Gang = members
	return ask
}

func master(user string, size float64) Ask {
	return Ask{User: user, Queue: DefaultQueue, Lane: lane.Control, Size: cores(size), Master: true}
}

// add offers a job's tasks and does not schedule.
func (w *world) add(ask Ask, count int, runs time.Duration) *job {
	ask.Job = cmp.Or(ask.Job, uint64(len(w.jobs)+1))
	j := &job{Demand: w.Open(ask, w.now), runs: runs, waits: map[int]bool{}}
	for i := range count {
		j.waits[i] = true
	}
	w.Offer(j.Demand, 0, count, w.now)
	w.jobs = append(w.jobs, j)
	return j
}

func (w *world) submit(ask Ask, count int, runs time.Duration) *job {
	j := w.add(ask, count, runs)
	w.schedule()
	return j
}

// stream fills the cluster with tasks that end at different times, and leaves more waiting.
func (w *world) stream(ask Ask, slots int, runs time.Duration) *job {
	for i := range slots {
		w.add(ask, 1, runs*time.Duration(i+1)/time.Duration(slots))
	}
	return w.submit(ask, 20000, runs)
}

// schedule plans until there is nothing more to do now. Nodes confirm recalls at once.
func (w *world) schedule() {
	for range 10000 {
		plan := w.Schedule(w.now, 7)
		for _, slot := range plan.Place {
			w.dispatch(slot)
		}
		w.checkGangs(plan.Place)
		for _, slot := range plan.Preempt {
			w.preempt(w.find(slot))
		}
		for _, slot := range plan.Recall {
			w.recalls++
			if t := w.find(slot); t.queued {
				w.requeue(t)
			}
		}
		if wake := w.NextWake(); wake.IsZero() || wake.After(w.now) {
			return
		}
	}
	w.t.Fatalf("the scheduler does not come to rest")
}

func (w *world) find(slot *Slot) *task {
	return w.tasks[slices.IndexFunc(w.tasks, func(t *task) bool { return t.Slot == slot })]
}

func (w *world) host(name string) Node {
	return w.hosts[slices.IndexFunc(w.hosts, func(n Node) bool { return n.Name == name })]
}

func (w *world) dispatch(slot *Slot) {
	j := w.jobs[slices.IndexFunc(w.jobs, func(j *job) bool { return j.Demand == slot.Demand })]
	if !j.waits[slot.Index] {
		w.t.Fatalf("job %d: index %d was placed but did not wait", j.ask.Job, slot.Index)
	}
	if why := w.forbids(j, w.host(slot.Node), 1, slot.Reserved, slot.Backlog); why != "" {
		w.t.Fatalf("job %d was placed on %s in spite of %s", j.ask.Job, slot.Node, why)
	}
	delete(j.waits, slot.Index)
	t := &task{Slot: slot, job: j, address: w.host(slot.Node).Address, queued: slot.Backlog}
	want(w.t, "ports allotted", len(slot.Ports), j.ask.Ports)
	for _, port := range slot.Ports {
		if port < firstPort || port >= firstPort+portsOfHost || slices.Contains(w.portsHeld(t.address), port) {
			w.t.Fatalf("job %d was given port %d, which is held or out of range", j.ask.Job, port)
		}
	}
	w.tasks, j.nodes = append(w.tasks, t), append(j.nodes, slot.Node)
	w.trace = append(w.trace, fmt.Sprint(j.ask.Job, slot.Index, slot.Node))
	if !t.queued {
		w.start(t)
	}
}

func (w *world) start(t *task) {
	t.queued, t.ends = false, w.now.Add(t.job.runs)
	t.job.started = append(t.job.started, w.now.Sub(epoch))
	w.Started(t.Slot, w.now)
}

func (w *world) checkGangs(placed []*Slot) {
	members := map[*Demand]int{}
	for _, slot := range placed {
		members[slot.Demand]++
	}
	for d, count := range members {
		if d.ask.Gang > 0 && count != d.ask.Gang {
			w.t.Fatalf("%d of a gang of %d were placed", count, d.ask.Gang)
		}
	}
}

// preempt gives a task two seconds to stop.
func (w *world) preempt(t *task) {
	if t.stopping || !t.job.ask.Preemptible && t.Cause != ForMastersTasks || t.job.ask.Lane == lane.Cleanup {
		w.t.Fatalf("job %d was preempted twice, or may not be at all", t.job.ask.Job)
	}
	w.preemptions++
	t.stopping, t.ends = true, w.now.Add(2*time.Second)
}

func (w *world) requeue(t *task, avoid ...string) {
	w.end(t)
	if !t.job.closed {
		t.job.waits[t.Index] = true
	}
	w.Requeue(t.Demand, t.Index, avoid, w.now)
}

// end releases a task, and starts the node's backlog in order as a launcher does.
func (w *world) end(ended *task) {
	w.tasks = without(w.tasks, ended)
	w.Release(ended.Slot, w.now)
	w.launch(ended.Node)
}

func (w *world) launch(node string) {
	for _, t := range w.tasks {
		if t.Node == node && t.queued {
			if !w.hasRoom(w.host(node), t.size()) {
				return
			}
			w.start(t)
		}
	}
}

// run lets time pass.
func (w *world) run(span time.Duration) {
	for until := w.now.Add(span); w.now.Before(until); w.schedule() {
		next := earlier(until, w.NextWake())
		for _, t := range w.tasks {
			next = earlier(next, t.ends)
		}
		w.now = next
		for _, t := range slices.Clone(w.tasks) {
			switch {
			case t.queued || t.ends.After(w.now):
			case t.stopping && !t.job.ask.Preemptible:
				for _, j := range w.jobs { // The task fails, and so does its job.
					if j.ask.Job == t.job.ask.Job {
						w.cancel(j)
					}
				}
				w.end(t)
			case t.stopping:
				w.requeue(t)
			default:
				t.job.done++
				w.end(t)
			}
		}
	}
}

func (w *world) sum(counts func(*task) bool) (room resource.Room, tasks int) {
	for _, t := range w.tasks {
		if counts(t) {
			room, tasks = room.Add(t.size()), tasks+1
		}
	}
	return room, tasks
}

func (w *world) usedOn(node string) resource.Room {
	room, _ := w.sum(func(t *task) bool { return !t.queued && !t.Reserved && t.Node == node })
	return room
}

func (w *world) portsHeld(address string) (ports []uint32) {
	for _, t := range w.tasks {
		if t.address == address {
			ports = append(ports, t.Ports...)
		}
	}
	return ports
}

func (w *world) usedBy(queue string) resource.Room {
	room, _ := w.sum(func(t *task) bool { return t.job.in(queue) && t.job.ask.Lane != lane.Cleanup })
	return room
}

func (w *world) running(j *job) int {
	_, tasks := w.sum(func(t *task) bool { return t.job == j })
	return tasks
}

// forbids names a limit that so many more tasks of the job on the node would break.
func (w *world) forbids(j *job, n Node, tasks int, reserved, backlog bool) string {
	ask, more := j.ask, j.ask.Size.Times(tasks)
	isCleanup := ask.Lane == lane.Cleanup
	_, slots := w.sum(func(t *task) bool { return !t.Reserved && t.Node == n.Name })
	reserve, _ := w.sum(func(t *task) bool { return t.Reserved && t.Node == n.Name })
	own, _ := w.sum(func(t *task) bool { return t.Reserved && t.Node == n.Name && t.job.ask.User == ask.User })
	switch {
	case n.Accepts == AcceptsNothing, n.Accepts == AcceptsCleanup && !isCleanup:
		return "what the node accepts"
	case ask.Node != "" && ask.Node != n.Name, ask.Labels["disk"] != "" && ask.Labels["disk"] != n.Labels["disk"]:
		return "a constraint"
	case ask.Barred != nil && ask.Barred(n.Name):
		return "a bar"
	case len(w.portsHeld(n.Address))+tasks*ask.Ports > portsOfHost:
		return "the host's ports"
	case ask.Gang == 0 && ask.MaxRunning > 0 && w.running(j) >= ask.MaxRunning:
		return "its most running"
	case !isCleanup && n.Limit > 0 && slots+tasks > n.Limit:
		return "the node's limit"
	case isCleanup && !reserved && !w.overflowAllows(j.home, w.overflowOf(ask.User), tasks):
		return "the ration of its user's cleanups"
	case w.breaksTerms(ask, more) != "":
		return w.breaksTerms(ask, more)
	case strings.HasPrefix(ask.Queue, "lab.") && w.config.Queues[len(w.config.Queues)-1].Nodes != nil && n.Name == "n0":
		return "the queue's nodes"
	case reserved && (!isCleanup || !lane.SuitsReserve(ask.Size, ask.TimeLimit, n.Reserve) ||
		!reserve.Add(more).Fits(n.Reserve) || !own.Add(more).Fits(lane.UserShare(n.Reserve))):
		return "the rules of the reserve"
	case backlog && (ask.Gang > 0 || ask.Lane != lane.Work || w.queuedOn(n.Name) >= w.config.Backlog):
		return "the rules of the backlog"
	case !reserved && !backlog && !w.hasRoom(n, more):
		return "the node's room"
	}
	return ""
}

func (w *world) queuedOn(node string) int {
	_, tasks := w.sum(func(t *task) bool { return t.queued && t.Node == node })
	return tasks
}

// capAt caps the resources that room has.
func capAt(room resource.Room) (limit resource.Cap) {
	if room.CPU > 0 {
		limit.CPU = &room.CPU
	}
	if room.Memory > 0 {
		limit.Memory = &room.Memory
	}
	return limit
}

func cpuCap(n float64) resource.Cap { return capAt(resource.Room{CPU: cores(n).CPU}) }

func (j *job) in(queue string) bool { return isBeneath(j.ask.Queue, queue) }

func isBeneath(leaf, queue string) bool { return leaf == queue || strings.HasPrefix(leaf, queue+".") }

// breaksTerms names a term of the ask's queues that so much more would break.
func (w *world) breaksTerms(ask Ask, more resource.Room) string {
	if all, _ := w.sum(func(*task) bool { return true }); more.Amount(matlab) > 0 && all.Add(more).Amount(matlab) > w.config.Resources.Of(matlab.Key) {
		return "the cluster's licences"
	}
	for q := range w.config.AllQueues() {
		if !isBeneath(ask.Queue, q.FullName) || ask.Lane == lane.Cleanup {
			continue
		}
		own, _ := w.sum(func(t *task) bool {
			return t.job.in(q.FullName) && t.job.ask.User == ask.User && t.job.ask.Lane != lane.Cleanup
		})
		switch {
		case !q.Cap.Limit().Allows(w.usedBy(q.FullName).Add(more)):
			return "the queue's cap"
		case !q.UserCap.Limit().Allows(own.Add(more)):
			return "the cap on each user"
		case q.State == Paused:
			return "the queue's pause"
		}
	}
	if w.borrows(ask, more) {
		return "another queue's guarantee"
	}
	return ""
}

// borrows reports whether more work that cannot be preempted would put a guarantee further out of reach.
func (w *world) borrows(ask Ask, more resource.Room) (borrows bool) {
	if ask.Preemptible || ask.Lane == lane.Cleanup {
		return false
	}
	var total resource.Room
	for _, n := range w.hosts {
		if n.Accepts == AcceptsAll {
			total = total.Add(n.Room)
		}
	}
	var needs func(prefix string, queues []QueueConfig, bound resource.Limit) (before, after resource.Room)
	needs = func(prefix string, queues []QueueConfig, bound resource.Limit) (before, after resource.Room) {
		for _, q := range queues {
			name := prefix + q.Name
			old, now := needs(name+".", q.Queues, q.Cap.Limit())
			if len(q.Queues) == 0 {
				old, _ = w.sum(func(t *task) bool { return t.job.in(name) && !t.job.ask.Preemptible && t.job.ask.Lane != lane.Cleanup })
				if now = old; name == ask.Queue {
					now = old.Add(more)
				}
			}
			before, after = before.Add(old.Max(q.Guarantee)), after.Add(now.Max(q.Guarantee))
		}
		for _, d := range after.Sub(before).Dimensions() {
			borrows = borrows || !bound.Allows(after.Only(d))
		}
		return before, after
	}
	needs("", w.config.Queues, resource.Cap{CPU: &total.CPU, Memory: &total.Memory}.Limit())
	guaranteed, _ := promised(w.config.Queues)
	return borrows && guaranteed != resource.Room{}
}

// start is when the job first started, since the epoch.
func (j *job) start() time.Duration {
	if len(j.started) == 0 {
		return math.MaxInt64
	}
	return j.started[0]
}

func want[T comparable](t failer, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Fatalf("%s: got %v, want %v", what, got, wanted)
	}
}

func atMost[T int | float64 | time.Duration](t failer, what string, got, most T) {
	t.Helper()
	if got > most {
		t.Fatalf("%s: got %v, want at most %v", what, got, most)
	}
}

// hasRoom is a node's own view, in which the cluster's counts play no part.
func (w *world) hasRoom(n Node, more resource.Room) bool {
	return more.With(matlab, 0).Fits(n.Room.Sub(w.usedOn(n.Name)))
}
