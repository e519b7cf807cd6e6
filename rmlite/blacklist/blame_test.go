package blacklist

import (
	"fmt"
	"testing"
	"time"
)

func TestAFlakyNodeIsBlacklistedAndAnOrdinaryOneIsNot(t *testing.T) {
	w := newWorld(t, 10)
	for i := range 2000 {
		node, kind := i%10, Succeeded
		if node == 9 && i%30 == 9 || i%97 == 0 {
			kind = Failed
		}
		w.end(uint64(1+i/100%2), fmt.Sprint("n", node), kind)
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
				w.repeat(3, uint64(i+1), node, NodeFault)
			}
			w.wait(time.Second)
		},
		"a pinned task":                          func(w *world, _ int) { w.record(Result{Job: 2, Node: "n3", Kind: Failed, Choices: 1}) },
		"tasks that fail once wherever they run": func(w *world, _ int) { w.retry(w.end(1, "n3", Failed), "n0", Succeeded) },
		"tasks that fail again elsewhere":        func(w *world, _ int) { w.retry(w.end(2, "n3", Failed), "n2", Failed) },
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

func TestTheLastNodeThatCanWorkIsNeverBarred(t *testing.T) {
	w := newWorld(t, 2)
	w.breakDown("n1")
	w.SetAway("n0", true)
	w.wait(time.Second)
	w.expect("n1", Probation, "")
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
			for len(failed) < 100 && w.Verdict("n3").Open() {
				failed = append(failed, w.end(good, "n3", Failed))
			}
			if len(failed) > 8 {
				t.Fatalf("the dead node swallowed %d tasks", len(failed))
			}
			for _, r := range failed {
				w.retry(r, "n0", Succeeded)
				w.repeat(12, good, "n1", Succeeded)
			}
			w.failOn("n3", 3, 4)
			w.expect("n3", Barred, "")
		})
	}
}

func TestADeadNodeIsThrottledAndThenBlacklistedWithEvidence(t *testing.T) {
	for _, kind := range []Kind{Failed, NodeFault} {
		w := newWorld(t, 4)
		for i := range uint64(4) {
			w.expect("n3", Clear, "")
			w.end(1+i%2, "n3", kind)
		}
		for i, pause := range []time.Duration{time.Second, 16 * time.Second} {
			if v := w.expect("n3", Throttled, "one after another"); v.Open() || v.Until.Sub(w.now) != pause {
				t.Fatalf("want a pause of %s: %+v", pause, v)
			}
			w.wait(pause)
			if v := w.expect("n3", Throttled, ""); !v.Open() || v.Limit != 1 { // Nothing has succeeded, so there is no evidence.
				t.Fatalf("want one attempt at a time: %+v", v)
			}
			w.end(uint64(1+i), "n3", kind)
		}
		w.repeat(100, 1, "n1", Succeeded)
		w.repeat(100, 2, "n1", Succeeded)
		w.wait(time.Second)
		v := w.expect("n3", Barred, "for 1h because 6 attempts of 2 jobs and 2 users failed here and 0 succeeded")
		if e := v.Evidence[0]; len(v.Evidence) != 6 || e.Job != 1 || e.Task != "map/1" || e.User != "user1" || e.Reason != "exit 1" {
			t.Fatalf("the evidence is %+v", v.Evidence)
		}
	}
}

func TestJobsOfOneTaskAreEvidenceThroughTheirRetries(t *testing.T) {
	w := newWorld(t, 4)
	for i := range uint64(12) {
		w.retry(w.end(100*i+1, "n3", Failed), "n0", Succeeded)
		w.wait(time.Minute)
	}
	w.expect("n3", Barred, "")
}

func TestOneUserOnlyKeepsTheirOwnTasksOffANode(t *testing.T) {
	w := newWorld(t, 4)
	w.end(2, "n1", Succeeded) // No other user's task has run on n3.
	for i := range uint64(10) {
		w.failOn("n3", 100*i+1, 3)
	}
	w.failOn("n3", 2, 1) // A stray failure of someone else's does not tip it.
	if v := w.expect("n3", Clear, "the evidence rests on the tasks of user1"); !v.Open() || !w.excludes("n3", 1) || w.excludes("n3", 2) {
		t.Fatalf("only user1 should keep off: %+v", v)
	}
	if w.wait(10 * time.Minute); w.excludes("n3", 1) {
		t.Fatal("the pause has not ended")
	}
	w.failOn("n3", 2, 3)
	w.expect("n3", Barred, "2 users")
}

func TestWhereOneUserWorksAloneItTakesTwoJobs(t *testing.T) {
	w := newWorld(t, 4)
	w.failOn("n3", 1, 30)
	w.expect("n3", Throttled, "the evidence rests on the tasks of job 1")
	if !w.excludes("n3", 1) || w.excludes("n3", 101) {
		t.Fatal("only job 1 should keep off")
	}
	w.failOn("n3", 101, 4)
	w.expect("n3", Barred, "2 jobs and 1 user")
}

func TestOneUsersFailuresPauseANodeOnlyForThem(t *testing.T) {
	w := newWorld(t, 4)
	w.end(2, "n1", Succeeded)
	w.end(3, "n1", Succeeded)
	w.repeat(4, 1, "n3", Failed)
	w.end(2, "n3", Succeeded)
	if v := w.expect("n3", Clear, "paused for user1"); !v.Open() || v.Limit != 0 || !w.excludes("n3", 1) || w.excludes("n3", 2) {
		t.Fatalf("only user1 should keep off: %+v", v)
	}
}

func TestADeadNodeDoesNotTakeTheRetriesOfAJobWhoseFirstAttemptsAllFail(t *testing.T) {
	w := newWorld(t, 10)
	taken := 0
	for i := range 500 {
		r := w.end(1, fmt.Sprint("n", i%9), Failed)
		if w.Verdict("n9").Open() {
			taken++
			w.retry(r, "n9", Failed)
		}
		w.wait(0)
	}
	if taken > runLength+1 {
		t.Fatalf("the dead node took %d retries", taken)
	}
}

func TestSomeoneWhoDebugsACommandThrottlesNoNode(t *testing.T) {
	w := newWorld(t, 4)
	for i := range uint64(20) {
		w.end(100*i+1, "n3", Failed)
		w.expect("n3", Clear, "")
		w.wait(15 * time.Second)
	}
}

func TestTasksThatWereAlreadyRunningDoNotSpeakForANode(t *testing.T) {
	w := newWorld(t, 4)
	w.repeat(3, 1, "n3", Failed)
	w.repeat(3, 2, "n3", Failed)
	for range 30 {
		w.record(Result{Job: 1, User: "user1", Node: "n3", Ran: time.Hour})
	}
	w.expect("n3", Throttled, "")
	w.repeat(100, 1, "n0", Succeeded)
	w.repeat(100, 2, "n0", Succeeded)
	w.wait(time.Second)
	w.expect("n3", Barred, "and 0 succeeded")
}

func TestOfTwoNodesInThreeThatDieTogetherOneIsBarredAndTheOtherIsToldWhy(t *testing.T) {
	w := newWorld(t, 3)
	for i := range uint64(16) {
		w.retry(w.end(1+i%2, "n1", Failed), "n0", Succeeded)
		w.failOn("n2", 1+i%2, 1)
	}
	barred, spared := "n1", "n2"
	if w.Verdict(spared).State == Barred {
		barred, spared = spared, barred
	}
	w.expect(barred, Barred, "")
	w.expect(spared, Throttled, "cluster_cap allows 1 of 3 nodes")
	w.Changed()
	if w.wait(0); len(w.Changed()) > 0 {
		t.Fatal("a node that is spared is stored again at each tick")
	}
}
