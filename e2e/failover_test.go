package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/credential"
	"github.com/rung/rung/internal/testenv"
)

var failovers = flag.Int("failovers", 8, "how many failovers the test under load makes")

// follower is a command of the CLI that lasts through a test.
type follower struct {
	*exec.Cmd
	stdout string
	stderr bytes.Buffer
}

func startFollower(c *harness.Cluster, args ...string) *follower {
	c.T.Helper()
	f := &follower{Cmd: c.Command(args...), stdout: filepath.Join(c.T.TempDir(), "stdout")}
	out, err := os.Create(f.stdout)
	if err != nil {
		c.T.Fatal(err)
	}
	defer out.Close()
	f.Stdout, f.Stderr = out, &f.stderr
	if err := f.Start(); err != nil {
		c.T.Fatal(err)
	}
	return f
}

func (f *follower) printed() string {
	text, _ := os.ReadFile(f.stdout) // A failure shows as nothing printed.
	return string(text)
}

func TestFailoversUnderLoadLoseNothingAndRepeatNothing(t *testing.T) {
	t.Parallel()
	c, w := harness.New(t), newWitness(t)
	wires := c.StartRMs(3, testenv.Etcd(t, 1), "")
	leader, epoch := c.Leader(0)
	c.StartAgent("node1", w.agentConfig())
	c.StartAgent("node2", w.agentConfig())

	followers := map[string]*follower{"1": startFollower(c, append([]string{"run"}, w.args(untilReleased)...)...)}
	w.waitFor("start 1/0")
	job := c.Submit(w.args(untilReleased)...)
	followers[job] = startFollower(c, "logs", "-f", job)
	waiter, load := startFollower(c, "wait", job), startLoad(c, w)

	for i := range *failovers {
		load.waitProgress(w)
		old, began, heal := leader, time.Now(), func() {}
		fault := []string{"kill", "freeze", "cut", "planned"}[i%4]
		switch fault {
		case "kill":
			old.Kill()
			heal = func() { c.WaitRM(old.Start()) }
		case "freeze":
			old.Signal(syscall.SIGSTOP)
			heal = func() { old.Signal(syscall.SIGCONT) }
		case "cut":
			wires[old].Cut()
			heal = wires[old].Mend
		case "planned":
			c.Must("failover")
		}
		// Agents and clients must all find the successor while the old leader still says nothing.
		load.waitProgress(w)
		t.Logf("%s of %s: new work ran after %v", fault, old.Name, time.Since(began).Round(time.Millisecond))
		for job, f := range followers {
			said := len(w.read("said-" + job))
			testenv.Eventually(t, "`rung "+f.Args[1]+"` to catch up", func() bool { return len(f.printed()) > said })
		}
		heal()
		leader, epoch = c.Leader(epoch)
	}

	w.release()
	followers["wait"] = waiter
	for job, f := range followers {
		if err := f.Wait(); err != nil {
			t.Errorf("rung %s: %v\n%s", f.Args[1], err, &f.stderr)
		} else if got, want := f.printed(), w.read("said-"+job); f != waiter && got != want {
			t.Errorf("rung %s printed %d bytes that are not the %d that the task wrote", f.Args[1], len(got), len(want))
		}
	}
	load.wantEachRanOnce(c, w, 2)
}

func TestAFrozenLeaderThatWakesCommitsNothing(t *testing.T) {
	t.Parallel()
	c, w := harness.New(t), newWitness(t)
	c.StartRMs(2, testenv.Etcd(t, 1), "")
	old, epoch := c.Leader(0)
	c.StartAgent("node1", w.agentConfig())
	c.StartAgent("drained", "")
	c.Must("drain", "drained")

	old.Signal(syscall.SIGSTOP)
	// This waits in the old leader's socket, and is the first thing that it hears on waking.
	stale := startFollower(c, append([]string{"--addr", old.Socket(), "submit", "--name", "stale"}, w.args("true")...)...)
	c.Leader(epoch)
	c.Wait(c.Submit(w.args("true")...), "succeeded")
	old.Signal(syscall.SIGCONT)
	testenv.Eventually(t, "the old leader to stand by", func() bool { return strings.Contains(old.Log(), "stopped leading") })
	if err := stale.Process.Kill(); err != nil || stale.Wait() == nil || stale.printed() != "" {
		t.Errorf("the deposed leader acknowledged job %q (%v)", stale.printed(), err)
	}

	// Loading the state afresh shows all that was committed.
	testenv.Eventually(t, "the old leader to be listed again", func() bool { return strings.Contains(c.Must("cluster"), "standby") })
	c.Must("failover", old.Name)
	c.Wait(c.Submit(w.args("true")...), "succeeded")
	if jobs := c.Must("jobs", "--json"); strings.Contains(jobs, "stale") || len(w.seen()) != 4 {
		t.Errorf("the tasks noted %v, and the jobs are %s", w.seen(), jobs)
	}
	c.WaitNode("drained", "draining")
}

func TestAFrozenRMBlamesNoNodeForItsOwnSilence(t *testing.T) {
	t.Parallel()
	c, w := harness.New(t), newWitness(t)
	rm := c.StartRM("node_expiry: 3s")
	agent := c.StartAgent("node1", w.agentConfig())
	job := c.Submit(w.args(untilReleased)...)
	w.waitFor("start 1/0")
	rm.Signal(syscall.SIGSTOP)
	// The task's count is the clock: 40 lines outlast the expiry.
	said := strings.Count(w.read("said-1"), "\n")
	testenv.Eventually(t, "the expiry to pass", func() bool {
		return strings.Count(w.read("said-1"), "\n") > said+40 && strings.Contains(agent.Log(), "does not answer")
	})
	rm.Signal(syscall.SIGCONT)
	w.release()
	if attempts := c.Wait(job, "succeeded").Tasks[0].Attempts; len(attempts) != 1 || w.seen()["start 1/0"] != 1 {
		t.Errorf("the attempts were %+v", attempts)
	}
}

func TestANodeThatDiesDuringAFailoverIsLostAndItsTaskRunsAgain(t *testing.T) {
	t.Parallel()
	c, w := harness.New(t), newWitness(t)
	c.StartRMs(2, testenv.Etcd(t, 1), "node_expiry: 4s\ntask_lease: "+testenv.Brief.String())
	leader, _ := c.Leader(0)
	doomed := c.StartAgent("doomed", w.agentConfig())
	job := c.Submit(w.args(`[ $RUNG_NODE = spare ] || sleep 600`)...)
	c.WaitRunning(job, 1)
	c.StartAgent("spare", w.agentConfig())
	leader.Kill()
	doomed.Kill()
	if attempts := c.Wait(job, "succeeded").Tasks[0].Attempts; len(attempts) != 2 || attempts[1].Node != "spare" {
		t.Errorf("the attempts were %+v", attempts)
	}
	c.WaitNode("doomed", "lost")
}

func TestWithManualFailoverOnlyAnAdminChoosesTheLeader(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRMs(2, testenv.Etcd(t, 1), "failover: manual")
	wantNoLeader := func(rms int) {
		t.Helper()
		testenv.Eventually(t, fmt.Sprint(rms, " standbys and no leader"), func() bool {
			listed := c.Must("cluster")
			return strings.Count(listed, "standby") == rms && !strings.Contains(listed, "leader")
		})
	}
	wantNoLeader(2)
	c.Must("failover", "rm2")
	c.StartAgent("node1", "")
	c.Must("run", "--", "true")
	c.Daemon("rm2").Stop()
	wantNoLeader(1)
	says(t, c.Rung("failover", "rm9").Stderr, "rm9", "rm1")
	c.Must("failover", "rm1")
	c.Must("run", "--", "true")
}

func TestWorkGoesOnWithoutOneEtcdMemberAndResumesAfterLosingAll(t *testing.T) {
	t.Parallel()
	// At etcd's default pace, an election with one split vote can outlast the leader's patience.
	etcd := testenv.Etcd(t, 3, "--heartbeat-interval", "50", "--election-timeout", "500")
	c, w := harness.New(t), newWitness(t)
	c.StartRMs(2, etcd, "")
	leader, epoch := c.Leader(0)
	c.StartAgent("node1", w.agentConfig())
	long := c.Submit(w.args(untilReleased)...)
	load := startLoad(c, w)
	load.waitProgress(w)

	etcd.Leader(t).Kill()
	load.waitProgress(w)
	if now, nowEpoch := c.Leader(0); now != leader || nowEpoch != epoch {
		t.Errorf("losing one member moved the lead from %s in epoch %d to %s in %d", leader.Name, epoch, now.Name, nowEpoch)
	}

	for _, member := range etcd {
		member.Kill()
	}
	refused := c.Rung("submit", "--", "true")
	if says(t, refused.Stderr, "etcd is down or out of reach"); refused.Code == 0 {
		t.Errorf("job %s was acknowledged with no etcd", refused.Stdout)
	}
	w.release()
	w.waitFor("end " + long + "/0")

	for _, member := range etcd {
		member.Start()
	}
	testenv.Eventually(t, "etcd to serve", func() bool { _, ok := etcd[0].Ask(http.MethodGet, "/health"); return ok })
	load.waitProgress(w)
	c.Wait(long, "succeeded")
	load.wantEachRanOnce(c, w, 1)
}

func TestAStandbyWithTheLeadersNameSaysWhoLeads(t *testing.T) {
	t.Parallel()
	c, etcd := harness.New(t), testenv.Etcd(t, 1)
	c.StartRMs(1, etcd, "")
	leader, _ := c.Leader(0)
	twin := c.NewRM("twin", "", "--name", leader.Name, "--etcd", etcd[0].URL, "--blobs", filepath.Join(c.Dir, "blobs"))
	c.WaitRM(twin.Start())
	says(t, fmt.Sprint(callRaw(t, dialRaw(t, twin.Socket(), nil), "Jobs/ListJobs", &api.ListJobsRequest{})), "the leader is rm1 at "+leader.Socket())
}

func TestANodeLearnsOfAnRMThatStartsAfterItJoined(t *testing.T) {
	t.Parallel()
	c, w, etcd := harness.New(t), newWitness(t), testenv.Etcd(t, 1)
	start := func(name string) *harness.Daemon {
		rm := c.NewRM(name, "", "--listen", harness.FreeAddress(t), "--etcd", etcd[0].URL, "--blobs", filepath.Join(c.Dir, "blobs"))
		c.WaitRM(rm.Start())
		return rm
	}
	first := start("rm1")
	node := c.JoinAgent("node1", w.agentConfig())
	job := c.Submit(w.args(untilReleased)...)
	w.waitFor("start 1/0")
	second := start("rm2")
	testenv.Eventually(t, "the node to save the new address", func() bool {
		return strings.Contains(loadCredential(t, credential.NodeFile(node.Dir)).Addresses, ",")
	})

	first.Signal(syscall.SIGSTOP)
	c.Addr = second.Socket()
	c.Must("run", "--", "true")
	first.Kill()
	node.Kill()
	node.Start()
	w.release()
	if attempts := c.Wait(job, "succeeded").Tasks[0].Attempts; len(attempts) != 1 {
		t.Errorf("the attempts were %+v", attempts)
	}
}
