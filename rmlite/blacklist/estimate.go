package blacklist

import "math"

const (
	// enoughSuccesses elsewhere make a failure's estimate final.
	enoughSuccesses = 100
	// doubt is added to the count of any work's failures, so that a few successes do not make it look flawless.
	doubt = 0.1
	// leastChance keeps any one failure from weighing too much.
	leastChance = 0.01
	// badRate is the share of good attempts that a bad node is taken to fail.
	badRate = 0.4
)

type counts struct{ failed, succeeded int }

// work counts the results of like attempts on all nodes.
type work struct {
	counts
	failedBefore int // the failures up to the latest success
	failedOn     map[*node]int
}

// stage keeps first attempts and retries apart. If every task fails once, that excuses no failed retry.
type stage struct{ first, retries work }

func (w *work) addSuccess() {
	w.succeeded++
	w.failedBefore = w.failed
}

func (w *work) addFailure(n *node) {
	if w.failedOn == nil {
		w.failedOn = map[*node]int{}
	}
	w.failed++
	w.failedOn[n]++
}

// estimate is how the work of a failed attempt fares on other nodes.
type estimate struct {
	// chance is how likely a healthy node was to fail the attempt. It is 1 until the work succeeds elsewhere.
	chance float64

	work    *work // nil once the chance is final
	node    *node
	others  int   // how many other nodes suit the work
	repeats int   // the node's earlier failures of the same work
	retries *work // of the same stage

	// Only recent results on other nodes show how the work fares now. These are the counts to subtract for that:
	// this node's own results, and all results up to the last success before the failure.
	apart   counts // from work
	retried int    // from the successes of retries
}

// update takes in the latest results, and reports whether they excuse the failure: the work now fails
// more often than not, and by so much that a few other bad nodes cannot be the cause.
func (e *estimate) update() (excused bool) {
	w := e.work
	if w == nil {
		return false
	}
	since := counts{w.failed - e.apart.failed, w.succeeded - e.apart.succeeded}
	if since.succeeded == 0 && e.repeats == 0 && e.retries.succeeded > e.retried {
		since.succeeded = 1 // A task without siblings has only its retry to show that it can work.
	}
	e.chance = 1
	if since.succeeded > 0 {
		// If the node is healthy, its own earlier failures show that the work is flaky.
		failed := float64(w.failed-w.failedOn[e.node]+e.repeats) + doubt
		overall := failed / (failed + float64(max(w.succeeded, 1)))
		lately := float64(since.failed) / float64(since.failed+since.succeeded)
		e.chance = max(leastChance, overall, lately)
	}
	if since.succeeded >= enoughSuccesses {
		e.work, e.retries = nil, nil
	}
	return since.failed > since.succeeded+e.others*runLength/2
}

// weight is the logarithm of how much likelier the failure is on a bad node than on a healthy one.
func (e *estimate) weight() float64 { return math.Log(1 + badRate*(1-e.chance)/e.chance) }

// successWeight is the same for a success, and is negative.
var successWeight = math.Log(1 - badRate)
