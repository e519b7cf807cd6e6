// Package failover times how soon work starts again after the leader of two RMs on a real etcd goes.
//
//	go test -run='^$' -bench=. ./bench/failover
package failover

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/api"
	"github.com/rung/rung/bench/simnode"
	"github.com/rung/rung/client"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

// fault ends a leader's term, and returns what makes it a standby.
type fault func(c *harness.Cluster, leader *harness.Daemon, wire *harness.Wire) (heal func())

func kill(c *harness.Cluster, leader *harness.Daemon, _ *harness.Wire) func() {
	leader.Kill()
	return func() { c.WaitRM(leader.Start()) }
}

func freeze(_ *harness.Cluster, leader *harness.Daemon, _ *harness.Wire) func() {
	leader.Signal(syscall.SIGSTOP)
	return func() { leader.Signal(syscall.SIGCONT) }
}

func cut(_ *harness.Cluster, _ *harness.Daemon, wire *harness.Wire) func() {
	wire.Cut()
	return wire.Mend
}

func planned(c *harness.Cluster, _ *harness.Daemon, _ *harness.Wire) func() {
	c.Must("failover")
	return func() {}
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// run runs a task, and returns when it started.
func run(b *testing.B, rm *client.Client, constraints map[string]string) time.Time {
	b.Helper()
	id, err := rm.Start(b.Context(), &api.JobSpec{Stages: []*api.StageSpec{{Command: []string{"true"}, Constraints: constraints}}})
	check(b, err)
	ended, err := rm.Wait(b.Context(), id)
	check(b, err)
	check(b, client.Failure(ended))
	return ended.StartedAt.AsTime()
}

// measure makes some failovers, and reports the time from each fault to what nextStart returns.
func measure(b *testing.B, c *harness.Cluster, wires map[*harness.Daemon]*harness.Wire, rounds int, f fault, nextStart func() time.Time) {
	b.Helper()
	var took []time.Duration
	rm := c.Client()
	for range rounds {
		testenv.Eventually(b, "a standby", func() bool {
			reply, err := rm.ListRMs(b.Context(), nil)
			return err == nil && len(reply.Rms) == len(wires)
		})
		leader, _ := c.Leader(0)
		began := time.Now()
		heal := f(c, leader, wires[leader])
		took = append(took, nextStart().Sub(began))
		heal()
	}
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[len(took)/2].Seconds(), "median-s")
	b.ReportMetric(took[len(took)-1].Seconds(), "worst-s")
}

// BenchmarkNextTaskStarts is from the fault to the start, on a real agent, of a job that is submitted just after it.
func BenchmarkNextTaskStarts(b *testing.B) {
	for name, f := range map[string]fault{"kill": kill, "freeze": freeze, "cut": cut, "planned": planned} {
		b.Run(name, func(b *testing.B) {
			c := harness.New(b)
			wires := c.StartRMs(2, testenv.Etcd(b, 1), "")
			c.StartAgent("node1", "")
			rm := c.Client()
			run(b, rm, nil)
			measure(b, c, wires, 7, f, func() time.Time { return run(b, rm, nil) })
		})
	}
}

// BenchmarkTakeover is from kill -9 until every simulated node has linked to the next leader and a new task has started,
// with 10,000 tasks running and 100,000 queued: as arrays of 100, and as a job each.
func BenchmarkTakeover(b *testing.B) {
	const nodes, running, queued = 625, 10_000, 100_000
	for _, array := range []uint32{100, 1} {
		b.Run(fmt.Sprintf("jobs=%d", (running+queued)/array), func(b *testing.B) {
			c := harness.New(b)
			wires := c.StartRMs(2, testenv.Etcd(b, 1), "limits: {queued_jobs: 1000000, calls_per_second: 1000000}")
			// The queue leaves the first node free for the new task.
			fleet, err := simnode.Start(simnode.Config{Addr: c.Addr, Nodes: 1 + nodes, Labels: func(node int) map[string]string {
				return map[string]string{"spare": fmt.Sprint(node == 0)}
			}})
			check(b, err)
			defer fleet.Close()
			testenv.Eventually(b, "the nodes to link", func() bool { return fleet.Linked.Load() > nodes })
			rm := c.Client()
			submit(b, rm, (running+queued)/array, &api.StageSpec{
				Command: []string{"sleep", "3600"}, Count: array, Constraints: map[string]string{"spare": "false"},
			})
			testenv.Eventually(b, "the nodes to fill", func() bool { return fleet.Started.Load() >= running })
			welcomed := fleet.Welcomed.Load()
			measure(b, c, wires, 3, kill, func() time.Time {
				run(b, rm, map[string]string{"spare": "true"})
				testenv.Eventually(b, "the nodes to link again", func() bool { return fleet.Welcomed.Load() > welcomed+nodes })
				welcomed = fleet.Welcomed.Load()
				return time.Now()
			})
			if killed := fleet.Killed.Load(); killed > 0 {
				b.Errorf("the failovers killed %d attempts", killed)
			}
		})
	}
}

func submit(b *testing.B, rm *client.Client, jobs uint32, stage *api.StageSpec) {
	b.Helper()
	spec := &api.JobSpec{Stages: []*api.StageSpec{stage}}
	var group errgroup.Group
	group.SetLimit(256)
	for i := range jobs {
		group.Go(func() error {
			_, err := rm.JobsClient.Submit(b.Context(), &api.SubmitRequest{RequestId: fmt.Sprint(i), Spec: spec})
			return err
		})
	}
	check(b, group.Wait())
}
