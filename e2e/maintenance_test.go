package e2e

import (
	"bufio"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestADrainNamesTheTasksThatRemainAndForceEndsThem(t *testing.T) {
	f := newFarm(t, 1, scheduledBy(""))
	moves, stays := hold(f.Cluster, 1), hold(f.Cluster, 1, "--no-rerun")
	f.WaitRunning(moves, 1)
	f.WaitRunning(stays, 1)
	waiting := f.Command("drain", "sim0000", "--deadline", "1s", "--wait")
	stderr, err := waiting.StderrPipe()
	if err != nil || waiting.Start() != nil {
		t.Fatal("the command did not start", err)
	}
	lines := bufio.NewReader(stderr)
	advice, _ := lines.ReadString('\n')
	task, _ := lines.ReadString('\n')
	if !strings.Contains(advice, "`rung drain --force sim0000`") || !strings.Contains(task, "job "+stays+" main/0") {
		t.Fatalf("past its deadline the drain says:\n%s%s", advice, task)
	}

	f.Must("drain", "sim0000", "--force", "--wait")
	if err := waiting.Wait(); err != nil {
		t.Errorf("the first drain ended with %v", err)
	}
	if ended := f.Wait(stays, "failed"); !strings.Contains(ended.Reason, "drained with --force") || len(ended.Tasks[0].Attempts) != 1 {
		t.Errorf("the task that may not run twice ended as %+v", ended)
	}
	f.Must("resume", "sim0000")
	f.WaitRunning(moves, 1)
}

func TestASecondDrainSaysWhatItMetAndCanLeaveItAlone(t *testing.T) {
	f := newFarm(t, 1, scheduledBy(""))
	f.Must("drain", "sim0000", "--reason", "new disk", "--deadline", "1h")
	reply, err := f.Client().Drain(t.Context(), &api.DrainRequest{Node: "sim0000", Reason: "new fan", KeepEarlier: true})
	if err != nil || len(reply.Earlier) != 1 || reply.Earlier[0].Drain.Reason != "new disk" {
		t.Fatalf("the second drain gave %v, %v", reply, err)
	}
	shows(f.Cluster, "new disk", "why", "sim0000")
	shows(f.Cluster, "new disk", "drain", "sim0000", "--reason", "new fan")
	shows(f.Cluster, "new fan", "why", "sim0000")
}

func TestMaintenanceAdmitsOnlyTasksThatEndInTime(t *testing.T) {
	f := newFarm(t, 2, scheduledBy(""))
	f.Must("drain", "--all", "--at", "1h", "--for", "2h", "--reason", "power")
	endless, long := f.Submit("--", "true"), f.Submit("--time", "61m", "--", "true")
	if fits := f.Submit("--time", "58m", "--", "true"); f.nthStart(0) != fits {
		t.Fatal("a task that might not end in time started")
	}
	shows(f.Cluster, "2 with maintenance planned", "why", endless)
	shows(f.Cluster, ": power", "nodes")
	f.Must("update", long, "--time", "30m")
	f.Wait(long, "succeeded")

	shows(f.Cluster, "maintenance is still planned for sim0001", "resume", "sim0001")
	f.Must("resume", "--planned", "sim0001")
	if node := f.Wait(endless, "succeeded").Tasks[0].Attempts[0].Node; node != "sim0001" {
		t.Errorf("the task without a limit ran on %s", node)
	}
	refuses(f.Cluster, "which has passed", "drain", "--all", "--at", "2001-01-01")
}

func TestMaintenanceBeginsAndEndsByItself(t *testing.T) {
	f := newFarm(t, 1, scheduledBy(""))
	job := hold(f.Cluster, 1)
	f.WaitRunning(job, 1)
	f.Must("drain", "sim0000", "--at", "1s", "--for", testenv.Brief.String())
	f.nthStart(1)
	if attempts := f.Status(job).Tasks[0].Attempts; len(attempts) != 2 || !strings.Contains(attempts[0].Reason, "drained") {
		t.Errorf("the task's attempts are %+v", attempts)
	}
	if node := f.Node("sim0000"); node.State != "ready" || strings.Contains(f.Must("why", "sim0000"), "maintenance") {
		t.Errorf("after its maintenance the node is %+v", node)
	}
}

func TestNodesAreChosenByRangeRackOrLabel(t *testing.T) {
	f := newFarm(t, 4, rackedBy("table", "sim0000 /dc/r1\nsim0001 /dc/r1\nsim0002 /dc/r10\nsim0003 /other\n"))
	for flags, want := range map[string][]string{
		"sim[0001-0002] sim0000":       {"sim0000", "sim0001", "sim0002"},
		"--rack /dc/r1":                {"sim0000", "sim0001"},
		"--rack /dc --label number=2":  {"sim0002"},
		"--rack /dc/r10 --rack /other": {"sim0002", "sim0003"},
	} {
		f.Must(append([]string{"drain"}, strings.Fields(flags)...)...)
		var nodes []harness.Node
		if err := json.Unmarshal([]byte(f.Must("nodes", "--troubled", "--json")), &nodes); err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(nodes, want, func(node harness.Node, name string) bool { return node.Name == name }) {
			t.Errorf("%s drained %v", flags, nodes)
		}
		f.Must("resume", "--all")
	}
	refuses(f.Cluster, "choose nodes", "drain")
	refuses(f.Cluster, "no node matches", "drain", "--label", "number=9")
	refuses(f.Cluster, `there is no node "sim0004"`, "drain", "sim[0003-0004]")
	f.WaitNode("sim0003", "draining")
}
