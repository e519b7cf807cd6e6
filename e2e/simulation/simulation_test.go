// Package simulation drives the real deciding code of the RM (rmlite/cluster, with its scheduler and blacklist) and of
// the agent (launcher) through seeded faults, and checks promises 1 to 4 as it goes. The network, the store, the
// clock and the tasks are models. One seed always gives the same run.
package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"testing"
	"time"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 300, "how many seeds to run")
	trace     = flag.Bool("trace", false, "print each step")
)

const (
	faultySteps = 600
	calmRounds  = 2000
)

// world is one run.
type world struct {
	rng *rand.Rand
	now time.Time
	// gentle runs kill daemons and cut links, but never silence or reboot a node, so nothing may be lost.
	gentle bool
	calm   bool

	rm    rm
	nodes []*node
	users users
	truth truth
}

func newWorld(seed uint64) *world {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), gentle: seed%3 == 0, truth: newTruth()}
	w.rm.store = map[string][]byte{}
	w.startRM()
	for i := range 1 + w.rng.IntN(4) {
		w.nodes = append(w.nodes, newNode(fmt.Sprint("n", i)))
	}
	return w
}

func (w *world) chance(percent int) bool { return w.rng.IntN(100) < percent }

func (w *world) log(event string) {
	if *trace {
		fmt.Println(w.now.Format("15:04:05.000"), event)
	}
}

func (w *world) step() {
	n := w.nodes[w.rng.IntN(len(w.nodes))]
	w.now = w.now.Add(time.Duration(w.rng.IntN(20)) * time.Millisecond)
	switch roll := w.rng.IntN(100); {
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
	case roll < 97:
		w.actAsUser(n)
	default:
		w.fault(n)
	}
}

func (w *world) fault(n *node) {
	switch roll := w.rng.IntN(10); {
	case roll < 3:
		w.crashRM()
	case roll == 3:
		w.restartAgent(n)
	case roll == 4:
		w.cutLink(n)
	case roll == 5:
		w.log("the RM is frozen for a minute")
		w.now = w.now.Add(time.Minute)
		w.round()
	case w.gentle:
	case roll == 6:
		w.reboot(n)
	case roll == 7:
		w.damageRecord(n)
	default:
		n.partitioned = !n.partitioned
		w.log(fmt.Sprint(n.name, " partitioned: ", n.partitioned))
		for range w.rng.IntN(8) {
			w.now = w.now.Add(time.Second)
			w.round()
		}
	}
}

// round lets every message in flight arrive, and ends no task.
func (w *world) round() {
	for _, n := range w.nodes {
		w.keepLinked(n)
		for w.deliverReport(n) {
		}
	}
	w.commit()
	w.flush()
	w.commit()
	for _, n := range w.nodes {
		for w.deliverOrders(n) {
		}
		w.launch(n)
	}
}

// settle stops the faults, and lets all work end.
func (w *world) settle() {
	w.calm = true
	for _, n := range w.nodes {
		n.partitioned = false
	}
	for range calmRounds {
		w.tidyUp()
		w.round()
		for _, n := range w.nodes {
			w.endSome(n)
		}
		if w.idle() {
			w.checkEnd()
			return
		}
		w.now = w.now.Add(900 * time.Millisecond)
	}
	broken(fmt.Sprint("work never ended: ", w.unfinished()))
}

// broken reports a promise that did not hold.
func broken(what string) { panic(what) }

func run(seed uint64) (w *world, failure error) {
	defer func() {
		if cause := recover(); cause != nil {
			failure = fmt.Errorf("%v\nreplay it with: go test ./e2e/simulation -seed %d -seeds 1 -trace\n%s", cause, seed, debug.Stack())
		}
	}()
	w = newWorld(seed)
	for range faultySteps {
		w.step()
	}
	w.settle()
	return w, nil
}

func TestPromisesHoldThroughFaults(t *testing.T) {
	starts, losses := 0, 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		w, err := run(seed)
		if err != nil {
			t.Fatal(err)
		}
		starts, losses = starts+len(w.truth.attempts), losses+w.truth.overlaps
	}
	t.Logf("%d seeds started %d attempts, %d of them beside a lost one", *seeds, starts, losses)
	if *seeds >= 100 && losses == 0 {
		t.Error("no attempt ever overlapped a lost one, so the faults are too mild to test fencing")
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := uint64(1); seed <= 20; seed++ {
		first, err := run(seed)
		if err != nil {
			t.Fatal(err)
		}
		if second, err := run(seed); err != nil || fmt.Sprint(first.truth.order) != fmt.Sprint(second.truth.order) {
			t.Fatalf("seed %d started other attempts the second time (%v)", seed, err)
		}
	}
}
