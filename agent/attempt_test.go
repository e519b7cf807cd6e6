package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation"
)

func command(argv ...string) func(*api.Assignment) {
	return func(a *api.Assignment) { a.Stage.Command = argv }
}

func TestAResultCarriesTheExitCodeTimesAndUsage(t *testing.T) {
	r := newRig(t)
	end := r.endsAs(r.assign("echo out; echo error >&2; exit 3"), api.Cause_CAUSE_EXITED, "3")
	result := end.GetResult()
	equal(t, "the exit code", result.GetExitCode(), 3)
	equal(t, "the bytes written", [2]int64{result.GetStdoutBytes(), result.GetStderrBytes()}, [2]int64{4, 6})
	if usage := result.GetUsage(); usage.GetWallTime().AsDuration() <= 0 || usage.GetCpuTime().AsDuration() <= 0 ||
		!end.GetStartedAt().AsTime().Before(result.GetEndedAt().AsTime()) {
		t.Errorf("the end is %v", end)
	}
	r.holdsNothing()
}

func TestTheEnvironmentIsExactlyTheCleanOne(t *testing.T) {
	t.Setenv("SECRET_OF_THE_AGENT", "x")
	r := newRig(t)
	got := strings.Fields(r.succeeds(r.assign("", command("env"), asCleanup)))
	for _, name := range resource.CoreVariables[1:] {
		if at := slices.Index(got, name+"=1"); at >= 0 {
			got = slices.Delete(got, at, at+1)
		} else {
			t.Errorf("%s is not 1", name)
		}
	}
	slices.Sort(got)
	equal(t, "the environment", strings.Join(got, " "), "HOME=/run/task/work LANG=C.UTF-8 OMP_NUM_THREADS=1 PATH="+isolation.DefaultPath+
		" RUNG_ATTEMPT=1 RUNG_COUNT=3 RUNG_IN=/run/task/in RUNG_INDEX=1 RUNG_JOB=7 RUNG_NODE=n1 RUNG_OUT=/run/task/out"+
		" RUNG_OUTCOME=cancelled RUNG_STAGE=cleanup SHELL=/bin/sh TMPDIR=/tmp USER="+r.agent.host.Account().Name)
}

func TestTheItemOverridesTheStageWhichOverridesTheAdmin(t *testing.T) {
	r := newRig(t, func(r *rig) {
		r.options.Config.Env = map[string]string{"A": "admin", "B": "admin", "C": "admin", "LANG": "C"}
	})
	items := r.rm.serve(map[string]string{"items": "{}\n" + `{"C":"item","RUNG_ITEM":"a b","RUNG_JOB":"9"}` + "\n"})
	id := r.assign("echo $LANG $A $B $C $RUNG_ITEM $RUNG_JOB", func(a *api.Assignment) {
		a.Stage.Env, a.Stage.Items = map[string]string{"B": "stage", "C": "stage"}, items
	})
	equal(t, "the output", r.succeeds(id), "C admin stage item a b 7\n")
	equal(t, "the result's item", r.ended(id).GetResult().GetItem(), "a b")
}

func TestAGangMemberLearnsOfItsPeers(t *testing.T) {
	r := newRig(t)
	got := r.succeeds(r.assign(`echo $RUNG_TOKEN $RUNG_SECRET $RUNG_HOST $RUNG_PORT $RUNG_PORTS $RUNG_PEERS ${PATH%%:*}
		cat $RUNG_HOSTS_FILE; test -S /run/rung/rm.sock -a -w /run/rung/rm.sock`, func(a *api.Assignment) {
		a.Secret, a.Attempts[0].Token, a.Attempts[0].Ports = "secret", "token", []uint32{3, 4}
		a.Peers = []*api.Peer{{Address: "fd00::1", Ports: []uint32{1, 2}}, {Address: "127.0.0.1", Ports: []uint32{3, 4}}}
	}))
	equal(t, "the output", got, "token secret 127.0.0.1 3 3,4 [fd00::1]:1,127.0.0.1:3 /run/rung/bin\nj7-t0 fd00::1 1,2\nj7-t1 127.0.0.1 3,4\n")
	r.holdsNothing()
}

func TestEachFaultOfATaskHasItsCauseAndReason(t *testing.T) {
	r := newRig(t)
	missing := r.endsAs(r.assign("", command("no-such-program\xef\xbf\xbd"+strings.Repeat("é", 100))), api.Cause_CAUSE_BAD_JOB, "no-such-program")
	equal(t, "the exit code", missing.GetResult().GetExitCode(), 127)
	r.endsAs(r.assign("tail /dev/zero"), api.Cause_CAUSE_OUT_OF_MEMORY, "64MiB")
	r.endsAs(r.assign("await never", func(a *api.Assignment) { a.Stage.TimeLimit = durationpb.New(50 * time.Millisecond) }),
		api.Cause_CAUSE_TIME_LIMIT, "50ms")
	r.endsAs(r.assign("", func(a *api.Assignment) { a.Stage.Mounts[0].Path = "/etc" }), api.Cause_CAUSE_BAD_JOB, "/etc", "ask an admin")
	r.endsAs(r.assign("", func(a *api.Assignment) { a.Stage.Inputs = []string{"map/*/x"} }), api.Cause_CAUSE_BAD_JOB, "matches nothing")
	r.endsAs(r.assign("mkfifo $RUNG_OUT/pipe\xc3\xa9$(printf '\\377')"), api.Cause_CAUSE_BAD_JOB, "$RUNG_OUT", "pipe")
	limited := func(a *api.Assignment) { a.Stage.DiskBytes = int64(resource.MiB) }
	r.rm.locked(func() { r.rm.tars[""] = tarOf(map[string]string{"map/0/x": strings.Repeat("x", 2<<20)}) })
	r.endsAs(r.assign("", limited, func(a *api.Assignment) { a.Stage.Inputs = []string{"map/*/x"} }), api.Cause_CAUSE_DISK_LIMIT, "inputs", "1MiB")
	r.endsAs(r.assign("truncate -s 1T $RUNG_OUT/sparse", limited), api.Cause_CAUSE_BAD_JOB, "$RUNG_OUT", "1MiB")
	r.endsAs(r.assign("trap '' TERM; fallocate -l 3M big; await never", limited), api.Cause_CAUSE_DISK_LIMIT, "reached 3", "limit of 1MiB", "`disk:`")
	r.holdsNothing()
}

func TestATaskThatFillsTheDiskIsStoppedAndItsNeighbourGoesOn(t *testing.T) {
	r := newRig(t, func(r *rig) { r.options.Dir = filepath.Join(testenv.SmallDisk(t, 56*resource.MiB), "agent") })
	neighbour := r.assign("head -c 2M /dev/zero > file; signal written; await go")
	r.await("written")
	r.endsAs(r.assign("head -c 56M /dev/zero > big; await never"), api.Cause_CAUSE_DISK_LIMIT, "spare its neighbours")
	r.has(r.said.String(), "stopping a task", "job=7 task=map/1")
	r.signal("go")
	r.succeeds(neighbour)
}

func TestACleanupStartsOnAFullNodeBehindStuckFetches(t *testing.T) {
	r := newRig(t)
	slow := r.rm.serve(map[string]string{"slow": "content"})
	gate := make(chan struct{})
	r.rm.locked(func() { r.rm.gates[slow] = gate })
	fetching := r.assign("cat slow", withFile("slow", slow))
	r.succeeds(r.assign("true"))
	for range 20 {
		r.assign("true", withFile("slow", slow))
	}
	quick := r.rm.serve(map[string]string{"quick": "true"})
	r.succeeds(r.assign("./quick", withFile("quick", quick), asCleanup))
	close(gate)
	equal(t, "the file", r.succeeds(fetching), "content")
	r.holdsNothing()
	r.rm.locked(func() { equal(t, "the number of fetches", r.rm.fetches[slow], 1) })
}

func TestRecallStopAndKill(t *testing.T) {
	r := newRig(t)
	polite := r.assign("trap 'echo kept > $RUNG_OUT/f; exit 0' TERM; signal polite; await never")
	deaf := r.assign("trap '' TERM; signal deaf; await never")
	r.await("polite")
	r.await("deaf")
	recalled, stopped := r.assign("signal ran"), r.assign("signal ran")
	r.order(&api.Orders{Recall: ids(recalled, polite), Stop: ids(stopped, deaf)})
	r.endsAs(recalled, api.Cause_CAUSE_NOT_STARTED)
	r.endsAs(stopped, api.Cause_CAUSE_NOT_STARTED)
	r.order(&api.Orders{Stop: ids(polite), Kill: ids(deaf)})
	equal(t, "the polite task's exit code", r.endsAs(polite, api.Cause_CAUSE_STOPPED).GetResult().GetExitCode(), 0)
	equal(t, "the deaf task's exit code", r.endsAs(deaf, api.Cause_CAUSE_STOPPED).GetResult().GetExitCode(), 137)
	r.holdsNothing()
	equal(t, "whether a task ran after it was given back", exists(filepath.Join(r.shared, "ran")), false)
	r.rm.locked(func() {
		equal(t, "the number of outputs", r.rm.outputTries, 0)
		equal(t, "the number of attempts whose files were kept", r.rm.failedFiles, 1)
	})
}

func TestOutputIsStoredBeforeTheResultAndOnlyIfThereIsAny(t *testing.T) {
	r := newRig(t)
	r.succeeds(r.assign("true"))
	r.endsAs(r.assign("echo x > $RUNG_OUT/f; false"), api.Cause_CAUSE_EXITED)
	r.rm.locked(func() { equal(t, "the number of outputs", r.rm.outputTries, 0); r.rm.outputsAreFailed = true })

	writers := ids(r.assign("mkdir $RUNG_OUT/d; seq 200000 > $RUNG_OUT/d/f"), r.assign("echo x > $RUNG_OUT/f"))
	r.succeeds(r.assign("echo the room is free meanwhile"))
	r.until("several tries", func() bool { return r.rm.outputTries > 4 })
	r.order(&api.Orders{Stop: writers[1:]})
	r.endsAs(writers[1], api.Cause_CAUSE_STOPPED)
	r.rm.locked(func() {
		equal(t, "the number of results", len(r.rm.ended[writers[0].Serial]), 0)
		r.rm.outputsAreFailed = false
	})
	r.succeeds(writers[0])
	r.rm.locked(func() {
		stored := r.rm.outputs[writers[0].Serial]["d/f"]
		if size := r.rm.ended[writers[0].Serial][0].GetResult().GetOutputBytes(); !strings.HasSuffix(stored, "\n200000\n") || size <= int64(len(stored)) {
			t.Errorf("stored %d bytes in a bundle of %d", len(stored), size)
		}
		equal(t, "the number of outputs", len(r.rm.outputs), 1)
	})
	r.holdsNothing()
}

func TestFilesAndInputsReachTheTaskButNoLinkToTheHostDoes(t *testing.T) {
	r := newRig(t)
	r.rm.locked(func() { r.rm.tars[""] = tarOf(map[string]string{"map/0/part-1": "input\n"}) })
	folder := r.rm.serve(map[string]string{"tools/run.sh": "#!/bin/sh\ncat $RUNG_IN/map/*/part-1"})
	got := r.succeeds(r.assign("tools/run.sh", withFile("tools", folder), func(a *api.Assignment) { a.Stage.Inputs = []string{"map/*/part-{index}"} }))
	equal(t, "the output", got, "input\n")

	link := r.rm.serve(map[string]string{"items": "->" + r.agent.dirs.identity})
	r.endsAs(r.assign("cat items", withFile("items", link)), api.Cause_CAUSE_BAD_JOB, "no file or folder")
	r.endsAs(r.assign("true", func(a *api.Assignment) { a.Stage.Items = link }), api.Cause_CAUSE_BAD_JOB, "no list of items")
	r.endsAs(r.assign("true", withFile("..", folder)), api.Cause_CAUSE_BAD_JOB, "not valid")
	r.endsAs(r.assign("true", withFile("tools", "../"+folder)), api.Cause_CAUSE_BAD_JOB, "not valid")
	r.holdsNothing()
}

func TestAMillionItemsAreFetchedAndIndexedOnce(t *testing.T) {
	r := newRig(t)
	var lines []byte
	for i := range 999_999 {
		lines = fmt.Appendf(lines, `{"N":"%d"}`+"\n", i)
	}
	long := strings.Repeat("x", 100_000)
	hash := r.rm.serve(map[string]string{"items": string(lines) + `{"N":"` + long + `"}`})
	at := func(index uint32) *api.AttemptID {
		return r.assign("printf %s $N", func(a *api.Assignment) { a.Stage.Items, a.Attempts[0].Id.Index = hash, index })
	}
	for index, want := range map[uint32]string{0: "0", 654_321: "654321", 999_999: long} {
		if got := r.succeeds(at(index)); got != want {
			t.Errorf("task %d got %.20q", index, got)
		}
	}
	r.endsAs(at(1_000_000), api.Cause_CAUSE_BAD_JOB, "no line 1000001")
	r.rm.locked(func() { equal(t, "the number of fetches", r.rm.fetches[hash], 1) })
}

func TestManyAttemptsLeaveNothingBehindAndKeepTheLogLimit(t *testing.T) {
	const limit = 40
	r := newRig(t, func(r *rig) { r.options.Config.Logs.MaxEntries = limit })
	use := func() (goroutines, descriptors int) {
		open, err := os.ReadDir("/proc/self/fd")
		r.must(err)
		return runtime.NumGoroutine(), len(open)
	}
	r.succeeds(r.assign("true"))
	goroutines, descriptors := use()
	orders := &api.Orders{}
	for i := range 300 {
		assignment := r.assignment("")
		assignment.Stage.Command = [][]string{{"true"}, {"echo", "hello"}, {"no-such-program"}}[i%3]
		orders.Assignments = append(orders.Assignments, assignment)
	}
	r.order(orders)
	for i, assignment := range orders.Assignments {
		equal(t, "success", r.ended(assignment.Attempts[0].Id).GetResult().Succeeded(), i%3 != 2)
	}
	r.holdsNothing()
	if logs, _ := os.ReadDir(r.agent.dirs.logs); len(logs) > limit+1 || len(logs) < limit/2 {
		t.Errorf("the log directory has %d entries", len(logs))
	}
	testenv.Eventually(t, "goroutines and descriptors to return", func() bool {
		g, d := use()
		return g <= goroutines+5 && d <= descriptors+5
	})
}
