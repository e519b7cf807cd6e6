package sched

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// fleet is a full cluster with 5,000 users in four queues, and millions of waiting tasks of twelve sizes,
// each in a number of variants.
type fleet struct {
	*Scheduler
	now     time.Time
	random  *rand.Rand
	running []*Slot
	placed  int
}

func newFleet(nodes, variants int) *fleet {
	config := withQueues()
	for i := range 4 {
		config.Queues = append(config.Queues, QueueConfig{Name: fmt.Sprint("q", i), Weight: float64(1 + i)})
	}
	return newFleetIn(config, nodes, variants)
}

func newFleetIn(config Config, nodes, variants int) *fleet {
	f := &fleet{Scheduler: New(config), now: epoch, random: rand.New(rand.NewPCG(1, 2))}
	for i := range nodes {
		room := resource.Room{CPU: 32 * resource.Core, Memory: 128 * resource.GiB}
		f.SetNode(Node{Name: fmt.Sprint("n", i), Rack: fmt.Sprint("/r", i/40), Room: room, Reserve: lane.DefaultReserve})
	}
	for i := range 10000 {
		ask := work(fmt.Sprint("u", i/2), float64(int(1)<<f.random.IntN(4)))
		ask.Job, ask.Queue = uint64(i), f.queues[i/2%len(f.queues)].Name
		ask.Size.Memory *= 1 << f.random.IntN(3) * 2
		ask.Size.Memory -= resource.Bytes(i/8%variants) * resource.KiB
		f.Offer(f.Open(ask, f.now), 0, 1000, f.now)
	}
	f.schedule()
	for f.now.Before(epoch.Add(3 * config.GatherAfter)) {
		f.turnOver()
	}
	return f
}

func (f *fleet) schedule() {
	plan := f.Schedule(f.now, math.MaxInt)
	f.running = append(f.running, plan.Place...)
	f.placed += len(plan.Place)
}

// turnOver ends as many tasks as one commit of a busy RM carries, and schedules. Tasks last ten seconds on average.
func (f *fleet) turnOver() {
	for range 50 {
		f.now = f.now.Add(10 * time.Second / time.Duration(len(f.running)))
		i := f.random.IntN(len(f.running))
		f.Release(f.running[i], f.now)
		f.running = swapOut(f.running, i, func(*Slot) {})
	}
	f.schedule()
}

func (f *fleet) measure(b *testing.B) {
	f.placed = 0
	for b.Loop() {
		f.turnOver()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(f.placed), "ns/placement")
	b.ReportMetric(100*f.root.used.ShareOf(f.total), "%used")
}

func forEachSize(b *testing.B, run func(b *testing.B, nodes int)) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodes, "nodes"), func(b *testing.B) { run(b, nodes) })
	}
}

func BenchmarkReleaseAndPlace(b *testing.B) {
	forEachSize(b, func(b *testing.B, nodes int) { newFleet(nodes, 1).measure(b) })
}

func BenchmarkNestedQueues(b *testing.B) {
	config := withQueues()
	for i := range 20 {
		parent := QueueConfig{Name: fmt.Sprint("p", i), CapShare: 0.5}
		for j := range 10 {
			parent.Queues = append(parent.Queues, QueueConfig{Name: fmt.Sprint("q", j), Weight: float64(1 + j%3), GuaranteeShare: 0.002, UserCapShare: 0.1})
		}
		config.Queues = append(config.Queues, parent)
	}
	newFleetIn(config, 5000, 1).measure(b)
}

func BenchmarkKindsOfTask(b *testing.B) {
	for _, variants := range []int{1, 12, 100} {
		b.Run(fmt.Sprint(48*variants, "kinds"), func(b *testing.B) { newFleet(500, variants).measure(b) })
	}
}

func BenchmarkScheduleWhenNothingFits(b *testing.B) {
	forEachSize(b, func(b *testing.B, nodes int) {
		f := newFleet(nodes, 1)
		d := f.Open(Ask{User: "late", Queue: "q0", Lane: lane.Work, Size: cores(32)}, f.now)
		for i := 0; b.Loop(); i++ {
			f.Offer(d, i, i+1, f.now)
			f.schedule()
		}
	})
}

func BenchmarkSingleJobOnAnIdleCluster(b *testing.B) {
	forEachSize(b, func(b *testing.B, nodes int) {
		s := newWorld(b, DefaultConfig(), nodes, cores(32)).Scheduler
		for b.Loop() {
			d := s.Open(work("ann", 1), epoch)
			s.Offer(d, 0, 1, epoch)
			s.Release(s.Schedule(epoch, 1).Place[0], epoch)
			s.Close(d)
		}
	})
}
