package blacklist

import (
	"fmt"
	"testing"
	"time"
)

func TestANodeThatFailsEverythingIsThrottledAndThenBlacklistedWithEvidence(t *testing.T) {
	w := newWorld(t, 4)
	var failed []Result
	for range 4 {
		w.expect("n3", Clear, "")
		failed = append(failed, w.end(1, "n3", Failed))
	}
	for _, pause := range []time.Duration{time.Second, 4 * time.Second} {
		if v := w.expect("n3", Throttled, "fail here quickly"); v.Open() || v.Until.Sub(w.now) != pause {
			t.Fatalf("want a pause of %s: %+v", pause, v)
		}
		w.wait(pause)
		if v := w.expect("n3", Throttled, ""); !v.Open() || v.Limit != 1 {
			t.Fatalf("want one attempt at a time: %+v", v)
		}
		failed = append(failed, w.end(1, "n3", Failed))
	}
	w.wait(time.Second)
	w.expect("n3", Throttled, "") // Nothing has succeeded anywhere, so there is no evidence yet.
	for _, r := range failed {
		w.retry(r, "n0", Succeeded)
		w.repeat(8, 1, "n1", Succeeded)
	}
	w.wait(time.Second)
	v := w.expect("n3", Barred, "for 1h because 6 attempts of 1 job and 1 user failed here and 0 succeeded (6 then succeeded elsewhere)")
	if e := v.Evidence[0]; len(v.Evidence) != 6 || e.Job != 1 || e.Task != "map/1" || e.User != "user1" || e.Reason != "exit 1" {
		t.Fatalf("the evidence is %+v", v.Evidence)
	}
}

func TestSiblingsOrTheNodesOwnWordAreEvidenceWithoutRetries(t *testing.T) {
	for kind, words := range map[Kind]string{Failed: "siblings that succeed elsewhere", NodeFault: "reported by the node itself"} {
		w := newWorld(t, 4)
		for range 6 {
			w.end(1, "n3", kind)
			w.repeat(20, 1, "n0", Succeeded)
			w.wait(time.Second)
		}
		w.expect("n3", Barred, words)
	}
}

func TestAFlakyNodeIsBlacklistedAndAnOrdinaryOneIsNot(t *testing.T) {
	w := newWorld(t, 10)
	for i := range 2000 {
		node, kind := i%10, Succeeded
		if node == 9 && i%30 == 9 || i%97 == 0 {
			kind = Failed
		}
		w.end(1, fmt.Sprint("n", node), kind)
		w.wait(100 * time.Millisecond)
	}
	w.expect("n9", Barred, "")
	w.RemoveNode("n9")
	w.expectNoBlame()
}

func TestNoNodeIsBlamedForWhatIsNotItsFault(t *testing.T) {
	nodes := []string{"n0", "n1", "n2", "n3"}
	for name, trouble := range map[string]func(w *world, i int){
		"a job that fails everywhere": func(w *world, i int) { w.end(1, nodes[i%4], Failed) },
		"many such jobs":              func(w *world, i int) { w.end(uint64(100*i+1), nodes[i%4], Failed) },
		"many such jobs on one node":  func(w *world, i int) { w.end(uint64(100*i+1), "n3", Failed) },
		"an outage that nodes report": func(w *world, i int) {
			for _, node := range nodes {
				w.end(uint64(i), node, NodeFault)
			}
		},
		"a task's own limit":                     func(w *world, _ int) { w.retry(w.end(2, "n3", OwnLimit), "n0", Succeeded) },
		"a pinned task":                          func(w *world, i int) { w.record(Result{Job: 2, Index: -i, Node: "n3", Kind: Failed, Choices: 1}) },
		"tasks that fail once wherever they run": func(w *world, _ int) { w.retry(w.end(1, "n3", Failed), "n0", Succeeded) },
		"tasks that fail again elsewhere":        func(w *world, _ int) { w.retry(w.end(2, "n3", Failed), "n2", Failed) },
		"tasks that bring down several nodes": func(w *world, _ int) {
			r := w.end(2, "n3", NodeLost)
			w.retry(r, "n2", NodeLost)
			w.retry(r, "n0", Succeeded)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 4)
			for i := range 40 {
				trouble(w, i)
				w.repeat(20, 2, nodes[i%2], Succeeded)
				w.expectNoBlame()
			}
		})
	}
}

func TestOneMishapIsOneFault(t *testing.T) {
	for _, kind := range []Kind{Failed, NodeLost} { // a run of bad inputs; a node lost under many tasks
		w := newWorld(t, 4)
		var failed []Result
		for range 20 {
			failed = append(failed, w.end(1, "n3", kind))
		}
		for _, r := range failed {
			if w.repeat(10, 1, "n0", Succeeded); kind == NodeLost {
				w.retry(r, "n0", Succeeded)
			}
		}
		w.expectNoBlame()
	}
}

func TestAJobThatFailsEverywhereThrottlesNoNode(t *testing.T) {
	w := newWorld(t, 4)
	for i := range 40 {
		w.end(1, fmt.Sprint("n", i/10), Failed)
	}
	w.wait(0)
	for name := range w.nodes {
		w.expect(name, Clear, "")
	}
}

func TestOneUserBarsANodeOnlyForTheirOwnJob(t *testing.T) {
	w := newWorld(t, 4)
	w.end(2, "n3", Succeeded)
	w.repeat(4, 1, "n3", Failed)
	if v := w.expect("n3", Clear, "paused for user1"); v.HeldUser != "user1" || !v.Open() || v.Limit != 0 {
		t.Fatalf("only user1 should be held back: %+v", v)
	}
	w.failOn("n3", 1, 30)
	w.failOn("n3", 2, 1) // A stray failure of someone else's does not tip it.
	w.expect("n3", Clear, "the evidence rests on the tasks of user1")
	if !w.BarredForJob(1, "n3") || w.BarredForJob(2, "n3") {
		t.Fatal("n3 should be barred for job 1 alone")
	}
	if w.JobEnded(1, w.now); w.BarredForJob(1, "n3") {
		t.Fatal("the bar has outlived its job")
	}
	w.failOn("n3", 2, 3)
	w.expect("n3", Barred, "2 users")
}

func TestABuggyJobDoesNotHideTheOneUserThatAChargeRestsOn(t *testing.T) {
	w := newWorld(t, 10)
	w.end(3, "n3", Succeeded)
	w.failOn("n3", 1, 8)
	for range 12 { // Job 2's tasks all fail once, and so user2 has the most faults.
		w.end(2, "n1", Failed)
		w.retry(w.end(2, "n3", Failed), "n0", Succeeded)
		w.end(3, "n0", Succeeded)
		w.wait(time.Second)
	}
	w.expect("n3", Throttled, "the evidence rests on the tasks of user1")
}

func TestAUserWhoHasShownEnoughKeepsOffUntilOthersHaveTestedTheNode(t *testing.T) {
	w := newWorld(t, 4)
	for job := range uint64(5) { // No job has enough for a bar of its own, and successes break each streak.
		w.failOn("n3", 100*job+1, 1)
		w.end(1, "n3", Succeeded)
		w.end(2, "n3", Succeeded)
	}
	w.failOn("n3", 1, 1)
	if v := w.expect("n3", Clear, "until other users' tasks have tested it"); v.HeldUser != "user1" || !v.Open() {
		t.Fatalf("only user1 should be held back: %+v", v)
	}
	w.repeat(40, 2, "n3", Succeeded)
	if w.wait(time.Minute); w.Verdict("n3", w.now).HeldUser != "" {
		t.Fatal("the pause has outlived the charge")
	}
}

func TestAPauseWaitsForTheRetriesButNotForEver(t *testing.T) {
	for name, release := range map[string]func(w *world, failed []Result){
		"they end": func(w *world, failed []Result) {
			for _, r := range failed {
				r.Retrying = false
				w.retry(r, "n0", Failed)
			}
		},
		"the job ends": func(w *world, _ []Result) { w.JobEnded(1, w.now) },
		"the job fails on several nodes": func(w *world, _ []Result) {
			for _, node := range []string{"n4", "n5", "n6", "n7"} {
				w.end(1, node, Failed)
			}
		},
		"they take long": func(w *world, _ []Result) { w.wait(4 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 20)
			var failed []Result
			for i := range 4 {
				failed = append(failed, w.record(Result{Job: 1, Index: -i, User: "user1", Node: "n3", Kind: Failed, Retrying: true}))
			}
			if w.wait(time.Minute); w.Verdict("n3", w.now).Open() {
				t.Fatal("the pause did not wait")
			}
			release(w, failed)
			if w.wait(time.Second); !w.Verdict("n3", w.now).Open() {
				t.Fatal("the pause has not ended")
			}
		})
	}
}

func TestSlowFailuresThrottleOnlyIfTheTasksWorkElsewhere(t *testing.T) {
	w := newWorld(t, 10)
	for range 4 {
		w.end(1, "n2", Failed)
		r := w.end(1, "n3", Failed)
		w.wait(time.Minute)
		w.retry(r, "n0", Succeeded)
	}
	w.expect("n2", Clear, "")
	w.expect("n3", Throttled, "")
}

func TestTasksThatWereAlreadyRunningDoNotSpeakForAThrottledNode(t *testing.T) {
	w := newWorld(t, 4)
	w.repeat(31, 1, "n0", Succeeded)
	var failed []Result
	for range 5 {
		failed = append(failed, w.end(1, "n3", Failed))
	}
	for i, r := range failed {
		w.record(Result{Job: 1, Index: -i, User: "user1", Node: "n3", Ran: time.Hour})
		w.retry(r, "n0", Succeeded)
	}
	w.repeat(30, 1, "n0", Succeeded)
	w.wait(time.Second)
	w.expect("n3", Barred, "and 0 succeeded")
}

func TestBarsForAJobAreCappedAndEnd(t *testing.T) {
	w := newWorld(t, 8)
	barred := func() (count int) {
		for name := range w.nodes {
			if w.BarredForJob(1, name) {
				count++
			}
		}
		return count
	}
	for _, node := range []string{"n5", "n6", "n7"} {
		w.end(2, node, Succeeded)
		w.failOn(node, 1, 10)
	}
	if barred() != 2 {
		t.Fatalf("%d of 8 nodes are barred for the job", barred())
	}
	if w.wait(10 * time.Minute); barred() != 0 {
		t.Fatalf("%d bars have not ended", barred())
	}
}

func TestOfTwoBadNodesInThreeTheWorseGoesAndTheOtherIsToldWhy(t *testing.T) {
	w := newWorld(t, 3)
	for range 12 { // The milder one is found first, and has to give way.
		w.failOn("n1", 1, 1)
		w.end(1, "n1", Succeeded)
	}
	w.expect("n1", Barred, "")
	w.failOn("n2", 1, 8)
	w.expect("n2", Barred, "")
	w.failOn("n1", 1, 3)
	w.expect("n1", Probation, "cluster_cap allows 1 of 3 nodes to be blacklisted, and this one is not clearly worse")
	w.expect("n2", Barred, "")
}

func TestTwoNodesThatDieTogetherDoNotExcuseEachOther(t *testing.T) {
	w := newWorld(t, 3)
	for range 15 {
		w.retry(w.end(1, "n1", Failed), "n0", Succeeded)
		w.failOn("n2", 1, 1)
	}
	barred, spared := "n1", "n2"
	if w.Verdict(spared, w.now).Standing == Barred {
		barred, spared = spared, barred
	}
	w.expect(barred, Barred, "")
	w.expect(spared, Throttled, "spared, although")
}

func TestTheLastNodeThatCanWorkIsNeverBarred(t *testing.T) {
	w := newWorld(t, 2)
	w.failOn("n1", 1, 6)
	w.expect("n1", Barred, "")
	w.SetAway("n0", true)
	w.wait(time.Second)
	w.expect("n1", Probation, "")
}

func TestABarIsLiftedWhenItsTasksFailElsewhereToo(t *testing.T) {
	w := newWorld(t, 10)
	var failed []Result
	for range 4 {
		failed = append(failed, w.end(1, "n3", NodeFault))
	}
	w.end(1, "n0", Succeeded)
	w.wait(time.Second)
	w.expect("n3", Barred, "")
	for _, r := range failed {
		w.retry(r, "n2", NodeFault)
	}
	w.expectNoBlame()
}

// The other nodes' latest results are still the buggy job's failures, since the good job's tasks take longer.
func TestAJobThatJustFailedEverywhereDoesNotCoverForDeadNodes(t *testing.T) {
	for name, good := range map[string]uint64{"another user's job": 2, "the same user's mended job": 101} {
		t.Run(name, func(t *testing.T) {
			after := func(nodes int) *world {
				w := newWorld(t, nodes)
				for i := range 30 * nodes {
					w.end(1, fmt.Sprint("n", i%nodes), Failed)
				}
				w.wait(time.Second)
				return w
			}
			w := after(20)
			for i := range 8 * 5 {
				w.end(good, fmt.Sprint("n", i%5), Failed)
			}
			w.wait(0)
			for i := range 5 {
				w.expect(fmt.Sprint("n", i), Throttled, "")
			}

			w = after(4)
			var failed []Result
			for len(failed) < 100 && w.Verdict("n3", w.now).Open() {
				failed = append(failed, w.end(good, "n3", Failed))
			}
			if len(failed) > 8 {
				t.Fatalf("the dead node swallowed %d tasks", len(failed))
			}
			for _, r := range failed {
				w.retry(r, "n0", Succeeded)
				w.repeat(12, good, "n1", Succeeded)
			}
			w.failOn("n3", good+100, 1)
			w.expect("n3", Barred, "then succeeded elsewhere")
		})
	}
}
