package blacklist

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func withBarredNode(t *testing.T) *world {
	t.Helper()
	w := newWorld(t, 4)
	w.breakDown("n3")
	w.expect("n3", Barred, "for 1h")
	return w
}

func TestEachFailedProbationBringsALongerBarAndAPassedOneClears(t *testing.T) {
	w := withBarredNode(t)
	for _, length := range []string{"24h", "168h", "168h", "168h"} {
		w.wait(w.Verdict("n3").Until.Sub(w.now))
		w.expect("n3", Probation, "1 task at a time")
		w.failOn("n3", 1, 1)
		w.expect("n3", Barred, "for "+length+" because it failed its probation")
	}
	w.wait(168 * time.Hour)
	w.repeat(19, 1, "n3", Succeeded)
	w.expect("n3", Probation, "20 tasks at a time until 1 more")
	w.end(1, "n3", Succeeded)
	w.wait(time.Second)
	w.expect("n3", Clear, "")
	for range 5 {
		if w.Save("n3") == nil {
			t.Fatal("its five bars were forgotten in under five days")
		}
		w.wait(24 * time.Hour)
	}
	if w.wait(time.Hour); w.Save("n3") != nil || len(w.watched) != 0 {
		t.Fatalf("something is still held against it: %s", w.Save("n3"))
	}
}

func TestARestartStartsProbationAndKeepsTheEvidenceButAPardonDoesNot(t *testing.T) {
	w := withBarredNode(t)
	before := w.Verdict("n3").Evidence
	w.Restarted("n3", w.now)
	if v := w.expect("n3", Probation, ""); !slices.Equal(v.Evidence, before) {
		t.Fatalf("the evidence is now %+v", v.Evidence)
	}
	w.failOn("n3", 1, 1)
	w.expect("n3", Barred, "for 24h")
	w.Pardon("n3")
	w.expectNoBlame()
	w.breakDown("n3")
	w.expect("n3", Barred, "for 1h")
}

func TestOldFailuresAreForgotten(t *testing.T) {
	w := newWorld(t, 4)
	for job := range uint64(20) {
		w.failOn("n3", job+1, 1)
		w.expectNoBlame()
		w.wait(12 * time.Hour)
	}
}

func TestObserveOnlyExplainsAndOffForgets(t *testing.T) {
	w, config := withBarredNode(t), DefaultConfig()
	w.Changed()
	config.Mode = Observe
	w.Configure(config)
	if v := w.expect("n3", Clear, "would be barred"); len(v.Evidence) == 0 || !slices.Contains(w.Changed(), "n3") {
		t.Fatalf("the evidence or the change is missing: %+v", v)
	}
	config.Mode = Off
	w.Configure(config)
	w.failOn("n3", 1, 10)
	if v := w.Verdict("n3"); !reflect.DeepEqual(v, Verdict{}) {
		t.Fatalf("got %+v", v)
	}
}

func TestBarsAndFaultsSurviveARestartOfTheRM(t *testing.T) {
	w := withBarredNode(t)
	w.end(3, "n1", Succeeded)
	w.failOn("n1", 2, 8)
	w.failOn("n2", 1, 3)
	w.failOn("n2", 3, 1)
	next := newWorld(t, 4)
	next.now, next.index = w.now, w.index
	for name := range w.nodes {
		if err := next.Load(name, w.Save(name)); err != nil {
			t.Fatal(err)
		}
	}
	next.wait(time.Second)
	if got, want := next.Verdict("n3"), w.Verdict("n3"); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	if next.expect("n1", Clear, "spared"); !next.excludes("n1", 2) {
		t.Fatal("the pause for user2 was lost")
	}
	next.failOn("n2", 4, 3)
	next.expect("n2", Barred, "")
	for data, want := range map[string]string{`{"version":2}`: "has format 2", `{"vers`: "is damaged", `{"version":1,"standing":9}`: "is damaged"} {
		if err := next.Load("n3", []byte(data)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", data, err)
		}
		next.expect("n3", Barred, "")
	}
}

func TestTheFirstReleasesRecordOpensWhole(t *testing.T) {
	w := newWorld(t, 4)
	fault := `{"job":7,"task":"map/1","user":"user7","reason":"exit 1","at":"2020-01-01T00:00:00Z","kind":3,"echo":1,"chance":0.01}`
	for name, data := range map[string]string{
		"n2": `{"version":1,"faults":[` + strings.Repeat(fault+",", 2) + fault + `],"job_bars":{"7":"2020-01-01T00:10:00Z"},
			"vouchers":[{"user":"user1","at":"2020-01-01T00:00:00Z"},{"user":"user2","at":"2019-12-31T23:00:00Z"}]}`,
		"n3": `{"version":1,"standing":3,"bars":2,"since":"2020-01-01T00:00:00Z","until":"2020-01-02T00:00:00Z","rate":1,
			"grounds":"it failed","evidence":[` + fault + `]}`,
	} {
		if err := w.Load(name, []byte(data)); err != nil {
			t.Fatal(err)
		}
	}
	w.wait(time.Second)
	if v := w.expect("n3", Barred, "for 24h because it failed"); len(v.Evidence) != 1 || v.Evidence[0].Task != "map/1" {
		t.Fatalf("the evidence is %+v", v.Evidence)
	}
	if v := w.expect("n2", Clear, "paused for job 7"); len(v.Evidence) != 3 || !w.shared(w.now) {
		t.Fatalf("faults or users are missing: %+v", v)
	}
	w.failOn("n2", 1, 4)
	w.expect("n2", Barred, "7 attempts")
}

func TestASharedClusterIsStillSharedAfterARestart(t *testing.T) {
	const first, second = `{"user":"a","at":"2020-01-01T00:00:00Z"}`, `{"user":"b","at":"2020-01-01T00:00:00Z"}`
	const earlier = `{"user":"b","at":"2019-12-31T23:00:00Z"}`
	for _, c := range []struct {
		records []string
		shared  bool
	}{
		{[]string{first + "," + second}, true},
		{[]string{first, earlier}, true},
		{[]string{earlier, first}, true},
		{[]string{second, earlier}, false},
	} {
		w := newWorld(t, 4)
		for i, users := range c.records {
			if err := w.Load(fmt.Sprint("n", i), []byte(`{"version":1,"vouchers":[`+users+`]}`)); err != nil {
				t.Fatal(err)
			}
		}
		if w.shared(w.now) != c.shared {
			t.Errorf("%v gave the users %v", c.records, w.users)
		}
	}
}

// restart returns the list of a new RM. As in the RM, a node is stored only when Changed names it.
func (w *world) restart(stored map[string][]byte) *world {
	w.store(stored)
	next := newWorld(w.T, len(w.nodes))
	next.now, next.index = w.now, w.index
	next.Configure(w.config)
	for name, data := range stored {
		if err := next.Load(name, data); err != nil {
			w.Fatal(err)
		}
	}
	next.wait(time.Second)
	return next
}

func (w *world) store(stored map[string][]byte) {
	for _, name := range w.Changed() {
		stored[name] = w.Save(name)
	}
}

func TestARestartOfTheRMFailsNoProbation(t *testing.T) {
	w := withBarredNode(t)
	w.wait(time.Hour)
	w.repeat(10, 1, "n3", Succeeded)
	w.failOn("n3", 3, 1)
	w.expect("n3", Probation, "")
	w.restart(map[string][]byte{}).expect("n3", Probation, "")
}

func TestSuccessesAfterFailuresSurviveARestartOfTheRM(t *testing.T) {
	w, stored := newWorld(t, 4), map[string][]byte{}
	for job := range uint64(3) {
		w.failOn("n3", job+1, 1)
	}
	w.store(stored)
	w.repeat(10, 1, "n3", Succeeded)
	w.wait(time.Second)
	for _, each := range []*world{w.restart(stored), w} {
		each.failOn("n3", 4, 1)
		each.failOn("n3", 5, 1)
		each.expectNoBlame()
	}
}

func TestAnRMThatStartsWithTheBlacklistOffForgetsToo(t *testing.T) {
	w, stored := withBarredNode(t), map[string][]byte{}
	w.config.Mode = Off
	w = w.restart(stored)
	w.config.Mode = Enforce
	w.restart(stored).expectNoBlame()
}

func TestAVerdictEndsWithItsLastPart(t *testing.T) {
	w := newWorld(t, 4)
	for data, want := range map[string]time.Duration{
		`{"version":1,"standing":3,"until":"2020-01-01T01:00:00Z","job_bars":{"7":"2020-01-01T00:10:00Z"}}`: time.Hour,
		`{"version":1,"job_bars":{"7":"2020-01-01T00:10:00Z","8":"2020-01-01T00:05:00Z"}}`:                  10 * time.Minute,
	} {
		if err := w.Load("n3", []byte(data)); err != nil {
			t.Fatal(err)
		}
		if got := w.Verdict("n3").Until.Sub(w.now); got != want {
			t.Errorf("%s is said to end in %s", data, got)
		}
	}
}

func TestAThrottleHasNoEndBetweenItsPauses(t *testing.T) {
	w := newWorld(t, 4)
	w.repeat(runLength, 1, "n3", Failed)
	w.wait(2 * time.Second)
	if v := w.expect("n3", Throttled, ""); !v.Until.IsZero() {
		t.Fatalf("at %s it is said to end at %s", w.now, v.Until)
	}
}

func TestARemovedNodeIsNotKept(t *testing.T) {
	w := newWorld(t, 4)
	w.end(1, "n3", NodeFault)
	if w.RemoveNode("n3"); len(w.reported.failedOn)+len(w.watched) != 0 {
		t.Fatal("something still refers to it")
	}
}

func TestABadSettingIsNamed(t *testing.T) {
	config := DefaultConfig()
	if err := config.Validate(); err != nil {
		t.Fatal(err)
	}
	config.ClusterCap = 50
	if err := config.Validate(); !strings.HasPrefix(fmt.Sprint(err), "cluster_cap: must be a share") {
		t.Fatalf("got %v", err)
	}
}

func TestMemoryIsBoundedUnderAFloodOfFailures(t *testing.T) {
	w := newWorld(t, 4)
	for i := range 20_000 {
		w.end(1, fmt.Sprint("n", i%4), Failed)
	}
	for name, n := range w.nodes {
		if len(n.failures) > keptFailures {
			t.Fatalf("%d failures of %s are remembered", len(n.failures), name)
		}
	}
	w.JobEnded(1)
	if w.wait(48 * time.Hour); len(w.jobs)+len(w.watched) != 0 {
		t.Fatalf("%d jobs and %d nodes are still watched", len(w.jobs), len(w.watched))
	}
}

// step does one random thing, the same to each world.
func step(t *rapid.T, worlds ...*world) {
	node := fmt.Sprint("n", rapid.IntRange(1, 4).Draw(t, "node"))
	job, count := rapid.Uint64Range(1, 3).Draw(t, "job"), rapid.IntRange(1, 8).Draw(t, "count")
	kind := Kind(rapid.IntRange(0, int(NodeFault)).Draw(t, "kind"))
	action := rapid.SampledFrom([]func(*world){
		func(w *world) { w.failOn(node, job, count) },
		func(w *world) { w.repeat(count, job, node, kind) },
		func(w *world) { w.record(Result{Job: job, Node: node, Kind: kind}) },
		func(w *world) { w.retry(w.end(job, node, kind), "n1", kind) },
		func(w *world) { w.wait(time.Second << (2 * count)) },
		func(w *world) { w.SetAway(node, count > 4) },
		func(w *world) { w.Restarted(node, w.now) },
		func(w *world) { w.JobEnded(job) },
		func(w *world) { w.Pardon(node) },
		func(w *world) { _ = w.Load(node, w.Save(node)) },
	}).Draw(t, "action")
	for _, w := range worlds {
		action(w)
		w.wait(0)
	}
}

func TestUnderAnyHistoryTheCapHoldsChangesAreReportedAndTwoListsAgree(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w, twin, known := newWorld(t, 5), newWorld(t, 5), map[string]Verdict{}
		for range 40 {
			step(rt, w, twin)
			for _, name := range w.Changed() {
				known[name] = w.Verdict(name)
			}
			var recount List
			for name, n := range w.nodes {
				v, k := w.Verdict(name), known[name]
				if v.State != k.State || v.Limit != k.Limit || v.Paused != k.Paused || !slices.Equal(v.Held, k.Held) {
					rt.Fatalf("%s changed unreported from %+v to %+v", name, k, v)
				}
				if other := twin.Verdict(name); !reflect.DeepEqual(v, other) {
					rt.Fatalf("the same history gave %+v and %+v", v, other)
				}
				recount.count(n, 1)
			}
			if recount.present != w.present || recount.barred != w.barred || 2*w.barred > w.present {
				rt.Fatalf("%d of %d nodes are barred, and a recount gives %d of %d", w.barred, w.present, recount.barred, recount.present)
			}
		}
	})
}

// BenchmarkRecord is 5,000 nodes at 10,000 results a second, of which 2% are failures, with its ticks.
func BenchmarkRecord(b *testing.B) {
	l, now, names := New(DefaultConfig()), time.Unix(1, 0), make([]string, 5000)
	for i := range names {
		names[i] = fmt.Sprint("n", i)
		l.AddNode(names[i])
	}
	for i := 0; b.Loop(); i++ {
		r := Result{Job: uint64(i % 4999), User: names[i%4999], Node: names[i%5000]}
		if i%47 == 0 {
			r.Kind = Failed
		}
		now = now.Add(100 * time.Microsecond)
		if l.Record(r, now); i%10_000 == 0 {
			l.Tick(now)
			l.Changed()
		}
	}
}
