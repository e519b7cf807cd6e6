package scale

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

// submitEvery paces the further jobs whose submission is timed.
const submitEvery = 50 * time.Millisecond

// measure reports on the tasks that are placed, run and acknowledged during the window, while users go on submitting.
// It returns the RM's CPU time for each, in microseconds.
func (s *scene) measure() float64 {
	b := s.b
	testenv.Eventually(b, "the first tasks to be replaced", func() bool { return s.fleet.Succeeded.Load() > int64(6*s.nodes) })
	began, done, rm, own := time.Now(), s.fleet.Succeeded.Load(), s.cpuOf(s.rm.Pid()), s.cpuOf(os.Getpid())
	took := s.timeSubmits()
	tasks := float64(s.fleet.Succeeded.Load() - done)
	cost := (s.cpuOf(s.rm.Pid()) - rm) * 1e6 / tasks
	b.ReportMetric(tasks/time.Since(began).Seconds(), "tasks/s")
	b.ReportMetric(cost, "rm-cpu-µs/task")
	b.ReportMetric((s.cpuOf(os.Getpid())-own)*1e6/tasks, "generator-cpu-µs/task")
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "submit-p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "submit-p99-ms")
	overview, err := s.Client().GetOverview(b.Context(), &emptypb.Empty{})
	check(b, err)
	b.ReportMetric(float64(overview.Samples[len(overview.Samples)-1].Waiting), "still-waiting")
	s.reportMemory()
	s.checkNoneLost()
	return cost
}

// timeSubmits does not wait for one answer before it asks again, so that a stall counts for as long as it lasts.
// Without -cli it tries only once, so on cores that cannot keep up some fail.
func (s *scene) timeSubmits() []time.Duration {
	var submits sync.WaitGroup
	var failed atomic.Int64
	took, began := make([]time.Duration, *window/submitEvery), time.Now()
	for i := range took {
		time.Sleep(time.Until(began.Add(time.Duration(i) * submitEvery)))
		submits.Go(func() {
			asked := time.Now()
			if err := s.timedSubmit(i % s.users); err != nil && failed.Add(1) == 1 {
				s.b.Log("a submit failed:", err)
			}
			took[i] = time.Since(asked)
		})
	}
	submits.Wait()
	s.b.ReportMetric(float64(failed.Load()), "submits-failed")
	slices.Sort(took)
	return took
}

// spare is more tasks than a run completes, so that the load's number still wait at its end.
func spare() int { return int(window.Seconds()+20) * 25_000 }

func BenchmarkThroughput(b *testing.B) {
	for _, store := range []string{"bbolt", "etcd"} {
		for _, times := range []string{"alike", "staggered"} {
			b.Run(store+"/"+times, func(b *testing.B) {
				l := full(*takes)
				l.etcd, l.staggered = store == "etcd", times == "staggered"
				s := newScene(b, l, spare())
				for b.Loop() {
					s.measure()
				}
			})
		}
	}
}

// BenchmarkPlacement has ten times the nodes run tasks ten times as long, so that only the number of nodes differs.
func BenchmarkPlacement(b *testing.B) {
	var first float64
	for _, nodes := range []int{*fleet / 10, *fleet} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			s := newScene(b, load{nodes: nodes, users: 500, tasks: 1_000_000, takes: time.Duration(nodes) * 2 * time.Millisecond, staggered: true}, spare())
			for b.Loop() {
				if cost := s.measure(); first == 0 {
					first = cost
				} else {
					b.ReportMetric(cost/first, "times-the-first")
				}
			}
		})
	}
}

// BenchmarkManySizes compares the cost of others' tasks before and after one user adds 20,000 waiting jobs, each of
// its own size.
func BenchmarkManySizes(b *testing.B) {
	s := newScene(b, load{nodes: 20, users: 10, tasks: 1_000_000, takes: 300 * time.Millisecond, staggered: true}, spare())
	for b.Loop() {
		before, greedy := s.measure(), s.Client()
		s.forEach(20_000, func(i int) error {
			size := resource.Room{CPU: 1000, Memory: 256*resource.MiB + resource.Bytes(i)*resource.MiB}
			stage := &api.StageSpec{Name: "work", Size: api.NewRoom(size), Command: []string{"sleep", "3600"}}
			_, err := greedy.JobsClient.Submit(b.Context(), &api.SubmitRequest{RequestId: rand.Text(), Spec: &api.JobSpec{Stages: []*api.StageSpec{stage}}})
			return err
		})
		b.ReportMetric(s.measure()/before, "times-the-cost")
	}
}

// steady is full with tasks of a more usual length, so that the generator leaves the cores to what is timed.
func steady(b *testing.B) *scene {
	s := newScene(b, full(time.Minute), spare())
	testenv.Eventually(b, "the nodes to fill", func() bool { return s.fleet.Started.Load() > int64(4*s.nodes) })
	return s
}

func BenchmarkRestart(b *testing.B) {
	s := steady(b)
	for b.Loop() {
		s.rm.Kill()
		s.waitLinked(0)
		began := time.Now()
		s.rm.Start()
		s.waitLinked(s.nodes)
		b.ReportMetric(time.Since(began).Seconds(), "relink-s")
		b.ReportMetric(s.cpuOf(s.rm.Pid()), "rm-cpu-s")
		s.reportMemory()
		s.checkNoneLost()
	}
}

// BenchmarkListings gives the slowest of five runs of each command, from its start to its exit.
func BenchmarkListings(b *testing.B) {
	s := steady(b)
	for b.Loop() {
		for _, command := range []string{"nodes", "nodes --json", "jobs", "status 4", "queues", "why 4", "why sim0004", "top"} {
			var slowest time.Duration
			for range 5 {
				began := time.Now()
				s.Must(strings.Fields(command)...)
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(slowest.Seconds()*1000, strings.ReplaceAll(command, " ", "_")+"-ms")
		}
	}
}
