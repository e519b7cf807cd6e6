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

	"github.com/rung/rung/api"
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

func job(count uint32) *api.JobSpec {
	return &api.JobSpec{Stages: []*api.StageSpec{{Name: "main", Command: []string{"true"}, Count: count}}}
}

// measure makes some failovers, and reports the time from each fault to what nextStart returns.
func measure(b *testing.B, c *harness.Cluster, wires map[*harness.Daemon]*harness.Wire, rounds int, f fault, nextStart func(epoch uint64) time.Time) {
	b.Helper()
	var took []time.Duration
	rm := c.Client()
	for range rounds {
		testenv.Eventually(b, "a standby", func() bool {
			reply, err := rm.ListRMs(b.Context(), nil)
			return err == nil && len(reply.Rms) == len(wires)
		})
		leader, epoch := c.Leader(0)
		began := time.Now()
		heal := f(c, leader, wires[leader])
		took = append(took, nextStart(epoch).Sub(began))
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
			run := func(uint64) time.Time {
				id, err := rm.Start(b.Context(), job(1))
				check(b, err)
				ended, err := rm.Wait(b.Context(), id)
				check(b, err)
				check(b, client.Failure(ended))
				return ended.StartedAt.AsTime()
			}
			run(0)
			measure(b, c, wires, 7, f, run)
		})
	}
}

// BenchmarkTakeover is from kill -9 until every one of 250 simulated nodes has been given a task by the next leader,
// with 10,000 tasks running and 100,000 queued: as arrays of 100, and as a job each.
func BenchmarkTakeover(b *testing.B) {
	const nodes, running, queued = 250, 10_000, 100_000
	for _, array := range []uint32{100, 1} {
		b.Run(fmt.Sprintf("jobs=%d", (running+queued)/array), func(b *testing.B) {
			c := harness.New(b)
			wires := c.StartRMs(2, testenv.Etcd(b, 1), "limits: {queued_jobs: 1000000, calls_per_second: 1000000}")
			fleet := startFleet(b, c.Addr, nodes, running/nodes)
			// The queue stays as deep while tasks end during the rounds.
			submit(b, c.Client(), (running+queued+3*nodes)/array+1, job(array))
			testenv.Eventually(b, "the nodes to fill", func() bool { return fleet.running.Load() >= running })
			measure(b, c, wires, 3, kill, fleet.allStartedAfter)
		})
	}
}
