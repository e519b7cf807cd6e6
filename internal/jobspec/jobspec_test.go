package jobspec_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

var someHash = strings.Repeat("ab", 32)

func stage(name string) *api.StageSpec { return &api.StageSpec{Name: name, Command: []string{"true"}} }

func sample() *api.JobSpec {
	job := &api.JobSpec{Setup: stage(""), Stages: []*api.StageSpec{stage("map"), stage("reduce")}, Cleanup: stage("")}
	job.Stages[0].Count = 4
	return job
}

func TestDefaultsAreFilledInOnce(t *testing.T) {
	job := sample()
	if err := jobspec.Normalize(job); err != nil {
		t.Fatal(err)
	}
	if job.Name != "true" || job.Setup.Name != "setup" || job.Cleanup.Name != "cleanup" || job.Stages[1].Count != 1 {
		t.Errorf("names and counts: %v", job)
	}
	if size := job.Stages[1].Size.Value(); size != (resource.Room{CPU: resource.Core, Memory: resource.GiB}) {
		t.Errorf("a task has %s", size)
	}
	if !lane.SuitsReserve(job.Cleanup.Size.Value(), job.Cleanup.TimeLimit.AsDuration(), lane.DefaultReserve) {
		t.Errorf("the default cleanup does not suit the default reserve: %v", job.Cleanup)
	}
	again := proto.CloneOf(job)
	if err := jobspec.Normalize(again); err != nil || !proto.Equal(job, again) {
		t.Errorf("a second call gave %v, %v", again, err)
	}
}

func TestADefaultNameShowsNoArgumentOrVariable(t *testing.T) {
	for script, want := range map[string]string{"./bin/sim.py --key s3cret": "sim.py", "KEY=a/s3cret sim": "sh", "(cd x; y)": "sh", "exec sim": "sim"} {
		job := &api.JobSpec{Stages: []*api.StageSpec{{Command: []string{"/bin/sh", "-c", script}}}}
		if err := jobspec.Normalize(job); err != nil || job.Name != want {
			t.Errorf("%q is named %q (%v), want %q", script, job.Name, err, want)
		}
	}
}

func TestEachFaultNamesItsKey(t *testing.T) {
	type job = *api.JobSpec
	huge := strings.Repeat("x", 100<<10)
	for _, c := range []struct {
		path, says string
		spoil      func(job)
	}{
		{"stages", "nothing to run", func(j job) { j.Stages = nil }},
		{"stages.1", "empty", func(j job) { j.Stages[1] = nil }},
		{"stages", "limit is 100", func(j job) { j.Stages = make([]*api.StageSpec, 101) }},
		{"", "limit is 512KiB", func(j job) { j.Stages[0].Command = []string{huge, huge, huge, huge, huge, huge} }},
		{"name", "NUL", func(j job) { j.Name = "a\x00" }},
		{"singleton", "give the job one", func(j job) { j.Singleton = true }},
		{"priority", "from -1000 to 1000", func(j job) { j.Priority = math.MinInt32 }},
		{"attached", "one ordinary task", func(j job) { j.Attached = true }},
		{"files.0", "cannot be a file's name", func(j job) { j.Files = []*api.File{{Name: "..", Hash: someHash}} }},
		{"files.0", "cannot be a file's name", func(j job) { j.Files = []*api.File{nil} }},
		{"files.0", "SHA-256", func(j job) { j.Files = []*api.File{{Name: "a", Hash: "a/../" + someHash[5:]}} }},
		{"files.1", "both be named", func(j job) { j.Files = []*api.File{{Name: "a", Hash: someHash}, {Name: "a", Hash: someHash}} }},
		{"stages.0.name", "letters", func(j job) { j.Stages[0].Name = "../x" }},
		{"stages.0.name", "letters", func(j job) { j.Stages[0].Name = "x\n" }},
		{"stages.0.name", "reserved", func(j job) { j.Stages[0].Name = "cleanup" }},
		{"stages.1.name", "earlier stage", func(j job) { j.Stages[1].Name = "map" }},
		{"stages.0.command", "no command", func(j job) { j.Stages[0].Command = nil }},
		{"stages.0.command", "limit is 131071", func(j job) { j.Stages[0].Command = []string{huge + huge} }},
		{"stages.0.count", "to 10000000", func(j job) { j.Stages[0].Count = math.MaxUint32 }},
		{"stages.1.count", "12000000 tasks", func(j job) { j.Stages[0].Count, j.Stages[1].Count = 6e6, 6e6 }},
		{"stages.0.cpu", "from 0.01", func(j job) { j.Stages[0].Size = &api.Room{Millicores: -1} }},
		{"stages.0.memory", "from 1MiB", func(j job) { j.Stages[0].Size = &api.Room{MemoryBytes: math.MaxInt64} }},
		{"stages.0.time", "from 0s", func(j job) { j.Stages[0].TimeLimit = durationpb.New(-time.Second) }},
		{"stages.0.grace", "not a valid", func(j job) { j.Stages[0].Grace = &durationpb.Duration{Seconds: 1, Nanos: -1} }},
		{"stages.0.env.A=B", "cannot name", func(j job) { j.Stages[0].Env = map[string]string{"A=B": ""} }},
		{"stages.0.env.RUNG_JOB", "Rung's own", func(j job) { j.Stages[0].Env = map[string]string{"RUNG_JOB": "1"} }},
		{"stages.0.env", "limit is 256KiB", func(j job) { j.Stages[0].Env = map[string]string{"A": huge, "B": huge, "C": huge} }},
		{"stages.0.mounts.0", "absolute", func(j job) { j.Stages[0].Mounts = []*api.Mount{{Path: "/data/../etc"}} }},
		{"stages.0.mounts.0", "two paths", func(j job) { j.Stages[0].Mounts = []*api.Mount{{Path: "/data:/in"}} }},
		{"stages.0.each", "SHA-256", func(j job) { j.Stages[0].Items = "items" }},
		{"stages.0.inputs.0", "no earlier stage", func(j job) { j.Stages[0].Inputs = []string{"reduce/*"} }},
		{"setup.inputs.0", "no stage runs earlier", func(j job) { j.Setup.Inputs = []string{"map"} }},
		{"stages.1.inputs.0", "last task is 3", func(j job) { j.Stages[1].Count, j.Stages[1].Inputs = 5, []string{"map/{index}"} }},
		{"stages.1.inputs.0", `did you mean "map/*/part-*"`, func(j job) { j.Stages[1].Inputs = []string{"map/part-*"} }},
		{"stages.0.service", "last stage", func(j job) { j.Stages[0].Service = true }},
		{"stages.0.count", "master is one task", func(j job) { j.Stages[0].Master = true }},
		{"stages.0.leader", "only a gang", func(j job) { j.Stages[0].Leader = true }},
		{"stages.0.count", "at most 4096", func(j job) { j.Stages[0].Gang, j.Stages[0].Count = true, 4097 }},
		{"stages.0.max_running", "at once", func(j job) { j.Stages[0].Gang, j.Stages[0].MaxRunning = true, 2 }},
		{"setup.count", "one task", func(j job) { j.Setup.Count = 2 }},
		{"cleanup.service", "only a stage", func(j job) { j.Cleanup.Service = true }},
		{"cleanup.grace", "to 1m0s", func(j job) { j.Cleanup.Grace = durationpb.New(time.Hour) }},
	} {
		spec := sample()
		c.spoil(spec)
		fault, _ := errors.AsType[*jobspec.Fault](jobspec.Normalize(spec))
		if fault == nil || strings.Join(fault.Path, ".") != c.path || !strings.Contains(fault.Message, c.says) {
			t.Errorf("want a fault at %q that says %q, got %#v", c.path, c.says, fault)
		}
	}
}

func TestAnAddedStageNeedsANameAndIsNoMaster(t *testing.T) {
	master := stage("m")
	master.Master = true
	for _, bad := range []*api.StageSpec{nil, stage(""), stage("setup"), master} {
		if jobspec.NormalizeStage(bad) == nil {
			t.Errorf("%v was accepted", bad)
		}
	}
	if good := stage("round-1"); jobspec.NormalizeStage(good) != nil || good.Count != 1 {
		t.Errorf("%v was refused, or got no defaults", good)
	}
}

func TestDamagedSpecsAreRefusedOrStable(t *testing.T) {
	whole := sample()
	whole.Stages[1].Inputs, whole.Files = []string{"map/*/part-{index}"}, []*api.File{{Name: "f", Hash: someHash}}
	if err := jobspec.Normalize(whole); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		wire, _ := proto.Marshal(whole)
		for range rapid.IntRange(1, 3).Draw(t, "changes") {
			wire[rapid.IntRange(0, len(wire)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		job := &api.JobSpec{}
		if proto.Unmarshal(wire, job) != nil || jobspec.Normalize(job) != nil {
			return
		}
		if again := proto.CloneOf(job); jobspec.Normalize(again) != nil || !proto.Equal(job, again) {
			t.Fatalf("%v changed to %v", job, again)
		}
	})
}

func TestGlobsSelectByStageIndexAndPath(t *testing.T) {
	for _, c := range []struct {
		glob, stage string
		index       uint32
		path        string
		want        bool
	}{
		{"map/*/part-{index}", "map", 3, "part-7", true},
		{"map/*/part-{index}", "map", 3, "part-70", false},
		{"map/*/part-{index}", "map", 3, "part-7/inside", true},
		{"map/*/*.txt", "map", 0, "dir/a.txt", false},
		{"map/*/dir/*.txt", "map", 0, "dir/a.txt", true},
		{"map/*/dir/*.txt", "map", 0, "dir", false},
		{"map/{index}", "map", 7, "any/thing", true},
		{"map/{index}", "map", 8, "any", false},
		{"map/1?/", "map", 12, "any", true},
		{"round-*", "round-2", 9, "any", true},
		{"map", "map2", 0, "any", false},
	} {
		glob, err := jobspec.ParseGlob(c.glob, 7)
		if got := glob.MatchStage(c.stage) && glob.MatchIndex(c.index) && glob.MatchPath(c.path); err != nil || got != c.want {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
	for _, bad := range []string{"", "/map", "map//x", "map/0/../x", "map/[", "map/0/**", "map/x", "map/99999999999"} {
		if _, err := jobspec.ParseGlob(bad, 0); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
