// Package simulation drives the real deciding code of the RM (rmlite/cluster, with its scheduler and blacklist) and of
// the agent (agent/roster, with its launcher) through seeded faults, and checks promises 1 to 4 as it goes, and
// that no room or device is given twice or kept. The network, the store, the clocks, the sandboxes and YARN's masters are
// models. One seed always gives the same run.
package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/rung/rung/health/report"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", usualSeeds, "how many seeds to run")
	steps     = flag.Int("steps", 600, "how many steps to take before the faults stop")
	crash     = flag.Int("crash", 0, "also kill the RM at this point; each commit has one before its write and one after")
	narrate   = flag.Bool("narrate", false, "print each step")
)

const usualSeeds, calmRounds = 200, 2000

// plan is all that decides a run.
type plan struct {
	seed         uint64
	steps, crash int
}

// world is one run.
type world struct {
	plan
	rng *rand.Rand
	// now is the RM's clock, which a failover may set. elapsed is steady.
	now     time.Time
	elapsed time.Duration
	// gentle runs kill daemons and cut links, but never silence or reboot a node, so nothing may be lost.
	gentle bool
	calm   bool

	rm    rm
	nodes []*node
	users users
	truth truth
}

func newWorld(p plan) *world {
	w := &world{plan: p, rng: rand.New(rand.NewPCG(p.seed, 0)), now: time.Unix(1e9, 0), gentle: p.seed%3 == 0, truth: newTruth()}
	w.rm.store = map[string][]byte{}
	w.startRM()
	for i := range 1 + w.rng.IntN(4) {
		w.nodes = append(w.nodes, w.newNode(fmt.Sprint("n", i)))
	}
	return w
}

func (w *world) pass(d time.Duration) { w.now, w.elapsed = w.now.Add(d), w.elapsed+d }

func (w *world) chance(percent int) bool { return w.rng.IntN(100) < percent }

func (w *world) log(event string) {
	if *narrate {
		fmt.Println(w.now.Format("15:04:05.000"), event)
	}
}

// logMessage spares a run that is not narrated the cost of printing one.
func (w *world) logMessage(way string, message fmt.Stringer) {
	if *narrate {
		w.log(way + " " + message.String())
	}
}

func (w *world) step() {
	n := w.nodes[w.rng.IntN(len(w.nodes))]
	w.pass(time.Duration(w.rng.IntN(20)) * time.Millisecond)
	switch roll := w.rng.IntN(106); {
	case roll < 14:
		w.flush()
	case roll < 28:
		w.commit()
	case roll < 44:
		w.deliverReport(n)
	case roll < 60:
		w.deliverOrders(n)
	case roll < 72:
		w.launch(n)
	case roll < 82:
		w.endSome(n)
	case roll < 87:
		w.keepLinked(n)
	case roll < 92:
		w.round()
	case roll < 98:
		w.actAsUser(n)
	case roll < 102:
		w.actAsMasters(n)
	default:
		w.fault(n)
	}
}

func (w *world) fault(n *node) {
	switch roll := w.rng.IntN(19); {
	case roll < 3:
		if w.rm.committing != nil && w.chance(50) {
			w.write()
		}
		w.crashRM()
	case roll == 3:
		w.restartAgent(n)
	case roll == 4:
		w.cutLink(n)
	case roll == 5:
		w.log("the RM is frozen for a minute")
		w.pass(time.Minute)
		w.round()
	case roll == 6:
		n.skew = w.jump()
		w.log(fmt.Sprint("the clock of ", n.name, " is off by ", n.skew))
	case roll == 7:
		w.setHealth(n, !n.unhealthy)
	case roll == 15 || roll == 16:
		w.spoilDisk(n)
	case roll == 17 && len(n.gpus) > 0:
		w.log("a GPU of " + n.name + " fails")
		w.breakGPU(n, n.gpus[w.rng.IntN(len(n.gpus))])
	case roll >= 17:
		w.restartAgent(n)
	case w.gentle:
	case roll == 8:
		w.reboot(n)
	case roll == 9:
		w.damageRecord(n)
	case roll == 10:
		w.powerCut(n)
	case roll == 11:
		w.cutOffRM()
	default:
		w.partition(n, !n.partitioned)
		w.wait(w.rng.IntN(20))
	}
}

// jump is how far a clock is set, forwards or back.
func (w *world) jump() time.Duration {
	return time.Duration(w.rng.Int64N(int64(2*time.Hour))) - time.Hour
}

// round lets every message in flight arrive, and ends no task.
func (w *world) round() {
	for _, n := range w.nodes {
		w.keepLinked(n)
		for w.deliverReport(n) {
		}
		w.actAsMasters(n)
	}
	w.commit()
	w.flush()
	w.commit()
	for _, n := range w.nodes {
		for w.deliverOrders(n) {
		}
		w.launch(n)
		w.checkTimeLimits(n)
	}
}

// finishAllWork stops the faults, and lets all work end.
func (w *world) finishAllWork() {
	w.calm = true
	for _, n := range w.nodes {
		w.partition(n, false)
		w.setHealth(n, false)
		w.breakGPU(n, nil)
		n.disks = slices.Repeat([]report.Disk{soundDisk}, len(n.disks))
	}
	for range calmRounds {
		w.tidyUp()
		w.round()
		for _, n := range w.nodes {
			w.endSome(n)
		}
		if w.idle() {
			w.wait(3) // for the last offers and their answers
			w.checkEnd()
			return
		}
		w.pass(900 * time.Millisecond)
	}
	broken(fmt.Sprint("work never ended: ", w.unfinished()))
}

// broken reports a promise that did not hold.
func broken(what string) { panic(what) }

func run(p plan) (w *world, failure error) {
	defer func() {
		if cause := recover(); cause != nil {
			failure = fmt.Errorf("%v\nreplay it with: go test ./e2e/simulation -run ThroughFaults -seed %d -seeds 1 -steps %d -crash %d -narrate\n%s",
				cause, p.seed, p.steps, p.crash, debug.Stack())
		}
	}()
	w = newWorld(p)
	for range p.steps {
		w.step()
	}
	w.finishAllWork()
	return w, nil
}

func mustRun(t *testing.T, p plan) *world {
	t.Helper()
	w, err := run(p)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestPromisesHoldThroughFaults(t *testing.T) {
	starts, seen := 0, [hardCases]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		w := mustRun(t, plan{seed, *steps, *crash})
		starts += len(w.truth.attempts)
		for what, count := range w.truth.seen {
			seen[what] += count
		}
	}
	t.Logf("%d seeds started %d attempts", *seeds, starts)
	for what, count := range seen {
		t.Logf("%8d %s", count, hardCaseNames[what])
		if *seeds >= usualSeeds && count == 0 {
			t.Errorf("there were no %s, so the faults are too mild", hardCaseNames[what])
		}
	}
}

// One seed in a hundred is run short, and then again for each place at which the RM could die in it.
func TestPromisesHoldThroughACrashAtEveryCommit(t *testing.T) {
	const short = 200
	crashes := 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed += 100 {
		for crash := range mustRun(t, plan{seed, short, 0}).rm.crashPoints {
			mustRun(t, plan{seed, short, crash + 1})
			crashes++
		}
	}
	if t.Logf("the RM died at each of %d points", crashes); crashes == 0 {
		t.Error("no run made a commit")
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := uint64(1); seed <= 20; seed++ {
		p := plan{seed, *steps, 0}
		if first, second := mustRun(t, p), mustRun(t, p); !slices.Equal(first.truth.order, second.truth.order) {
			t.Fatalf("seed %d started other attempts the second time", seed)
		}
	}
}
