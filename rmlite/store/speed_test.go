package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func benchEachBackend(b *testing.B, bench func(*testing.B, opener)) {
	b.Run("bbolt", func(b *testing.B) { bench(b, boltOpener(b)) })
	b.Run("etcd", func(b *testing.B) { bench(b, newEtcdRig(b, 1).open) })
}

// BenchmarkTasks writes as the RM does for 5,000 busy jobs, and includes the
// last flush. One iteration is a commit in which 100 tasks each are assigned,
// start and end. Run it with -benchtime 2000x or more.
func BenchmarkTasks(b *testing.B) {
	benchEachBackend(b, func(b *testing.B, open opener) {
		const jobs, batch = 5000, 100
		s, random, value := open.must(b, defaultLimits), rand.New(rand.NewPCG(1, 2)), make([]byte, 150)
		var next [jobs]int
		var assigned, started []string
		var waits []time.Duration
		begun := time.Now()
		for b.Loop() {
			var ops []Op
			for _, task := range started {
				ops = append(ops, Op{Key: "live/" + task}, Op{"task/" + task, value},
					Op{"stage/" + task[:10], value[:60]}, Op{"job/" + task[:10], value})
			}
			started, assigned = assigned, nil
			for range batch {
				job := random.IntN(jobs)
				next[job]++
				assigned = append(assigned, fmt.Sprintf("%010d/0/%07d", job, next[job]))
			}
			for _, task := range slices.Concat(started, assigned) {
				ops = append(ops, Op{"live/" + task, value[:100]})
			}
			start := time.Now()
			check(b, s.Commit(b.Context(), ops))
			waits = append(waits, time.Since(start))
		}
		s.limits.flushOnClose = true
		check(b, s.Close())
		slices.Sort(waits)
		b.ReportMetric(float64(b.N*batch)/time.Since(begun).Seconds(), "tasks/s")
		b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "p99-ms")
	})
}

func BenchmarkLoneCommit(b *testing.B) {
	benchEachBackend(b, func(b *testing.B, open opener) {
		s, ops := open.must(b, defaultLimits), numbered("k", 4, strings.Repeat("v", 150))
		for b.Loop() {
			check(b, s.Commit(b.Context(), ops))
		}
	})
}

// BenchmarkTakeOver opens a store with a full journal and 300,000 other keys,
// and reads 100,000 hot ones.
func BenchmarkTakeOver(b *testing.B) {
	benchEachBackend(b, func(b *testing.B, open opener) {
		s, value := open.must(b, byHand), strings.Repeat("v", 150)
		hot := numbered("live/", 100_000, value)
		check(b, s.Commit(b.Context(), slices.Concat(hot, numbered("task/", 300_000, value))))
		check(b, s.flush(b.Context(), true))
		for ops := range slices.Chunk(hot, 500) {
			check(b, s.Commit(b.Context(), ops))
		}
		for b.Loop() {
			check(b, s.Close())
			s = open.must(b, byHand)
			check(b, s.Scan(b.Context(), Range{Prefix: "live/"}, func(string, []byte) bool { return true }))
		}
	})
}
