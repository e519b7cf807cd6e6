// Package history measures what a long history costs.
//
//	go test -run='^$' -bench=. ./bench/history
package history

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/election"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

var finished = flag.Int("jobs", 1_000_000, "how many finished jobs the old cluster has")

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// fill has the RM's deciding code run jobs of some tasks each for 50 users, over the last four weeks.
// All have one name, except the oldest, which is user0's.
func fill(b *testing.B, st *store.Store, jobs int, tasks uint32) {
	b.Helper()
	const batch, span, link = 1000, 28 * 24 * time.Hour, 1
	now, config := time.Now().Add(-span), cluster.DefaultConfig()
	c, err := cluster.Load(config, 1, record.NewIdentity(), func(func(string, []byte) bool) error { return nil }, now)
	check(b, err)
	room := &api.Room{Millicores: batch * 1000, MemoryBytes: batch << 30}
	check(b, c.Connect(link, &api.Hello{Node: "node1", AccountUid: 65534, Offer: &api.Offer{Room: room}}, "", now))
	spec := &api.JobSpec{Stages: []*api.StageSpec{{Command: []string{"python3", "simulate.py", "--steps", "1000"}, Count: tasks}}}
	check(b, jobspec.Normalize(spec))
	oldest := proto.CloneOf(spec)
	oldest.Name = "Nightly-Report-March"
	used := &api.Usage{CpuTime: durationpb.New(1234 * time.Millisecond), WallTime: durationpb.New(1345 * time.Millisecond), PeakMemoryBytes: 1 << 24}
	for submitted, ended := 0, 0; ended < jobs; {
		for ; submitted < min(jobs, ended+batch); submitted++ {
			now = now.Add(span / time.Duration(jobs))
			submission := cluster.Submission{User: fmt.Sprint("user", submitted%50), RequestID: rand.Text(), Spec: spec}
			if submitted == 0 {
				submission.Spec = oldest
			}
			_, err := c.Submit(submission, now)
			check(b, err)
		}
		effects, report, at := c.Flush(now), &api.Report{}, timestamppb.New(now)
		check(b, st.Commit(b.Context(), effects.Ops))
		ended += len(effects.Ended)
		for _, sent := range effects.Orders {
			for _, assignment := range sent.Orders.Assignments {
				for _, order := range assignment.Attempts {
					report.Ended = append(report.Ended, &api.Ended{Id: order.Id, StartedAt: at, Result: &api.Result{Cause: api.Cause_CAUSE_EXITED, EndedAt: at, Usage: used}})
				}
			}
		}
		c.Report(link, report, now)
	}
}

func rmWith(b *testing.B, jobs int) (*harness.Cluster, *harness.Daemon) {
	b.Helper()
	c := harness.New(b)
	rm := c.NewRM("rm", "")
	check(b, os.MkdirAll(filepath.Join(rm.Dir, "state"), 0o700))
	st, err := store.OpenBolt(filepath.Join(rm.Dir, "state", "rung.db"))
	check(b, err)
	fill(b, st, jobs, 1)
	size, err := st.Size(b.Context())
	check(b, err)
	check(b, st.Close())
	b.Logf("%d jobs take %s", jobs, size.Used)
	return c, rm
}

// BenchmarkOldClusterAgainstNew times the CLI against an RM with one page of finished jobs, and one with a million.
func BenchmarkOldClusterAgainstNew(b *testing.B) {
	young, youngRM := rmWith(b, 50)
	old, oldRM := rmWith(b, *finished)
	rms := map[*harness.Cluster]*harness.Daemon{young: youngRM, old: oldRM}
	compare := func(name string, rounds int, before, timed func(*harness.Cluster)) {
		took := map[*harness.Cluster][]float64{}
		for range rounds {
			for c := range rms {
				before(c)
				began := time.Now()
				timed(c)
				took[c] = append(took[c], time.Since(began).Seconds()*1000)
			}
		}
		b.ReportMetric(median(took[old]), name+"-ms")
		b.ReportMetric(median(took[old])/median(took[young]), name+"-ratio")
	}
	compare("start", 15, func(c *harness.Cluster) { rms[c].Stop() }, func(c *harness.Cluster) {
		rms[c].Start()
		testenv.Eventually(b, "the RM to lead", func() bool { return c.Rung("nodes").Code == 0 })
	})
	idle := func(*harness.Cluster) {}
	compare("search", 51, idle, func(c *harness.Cluster) { c.Must("jobs", "--user", "user7") })
	compare("page", 51, idle, func(c *harness.Cluster) { c.Must("jobs") })
	compare("submit", 51, idle, func(c *harness.Cluster) { c.Submit("--", "true") })
	compare("usage", 5, idle, func(c *harness.Cluster) { c.Must("usage") })
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(heapMiB(b, oldRM), "old-MiB")
	b.ReportMetric(heapMiB(b, youngRM), "new-MiB")
}

// BenchmarkRetention times the removal of 20,000 jobs, and submissions during it and after it.
func BenchmarkRetention(b *testing.B) {
	const jobs = 20_000
	c, rm := rmWith(b, jobs)
	rm.Configure("history: {min_age: 1s, max_age: 1s}")
	c.WaitRM(rm.Start())
	client, took, began := c.Client(), map[bool][]float64{}, time.Now()
	var ended time.Time
	for len(took[false]) < 200 {
		_, firstErr := client.Job(b.Context(), 1)
		_, lastErr := client.Job(b.Context(), jobs-1)
		if firstErr == nil {
			began = time.Now()
			continue
		} else if lastErr == nil {
			ended = time.Now()
		}
		sent := time.Now()
		_, err := client.Start(b.Context(), &api.JobSpec{Stages: []*api.StageSpec{{Command: []string{"true"}}}})
		check(b, err)
		took[lastErr == nil] = append(took[lastErr == nil], time.Since(sent).Seconds()*1000)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(jobs/ended.Sub(began).Seconds(), "removed/s")
	b.ReportMetric(median(took[true]), "submit-during-ms")
	b.ReportMetric(median(took[false]), "submit-after-ms")
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// heapMiB leaves out the pages of the store's file, which the kernel can take back.
func heapMiB(b *testing.B, rm *harness.Daemon) float64 {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", rm.Pid()))
	check(b, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	check(b, err)
	return kib / 1024
}

// BenchmarkEtcdHolds measures the bytes in etcd of 50,000 finished tasks, as a job each and as arrays.
func BenchmarkEtcdHolds(b *testing.B) {
	const total = 50_000
	for _, tasks := range []uint32{1, 1000} {
		b.Run(fmt.Sprint("array=", tasks), func(b *testing.B) {
			shared, err := election.JoinEtcd(b.Context(), election.EtcdConfig{Endpoints: testenv.Etcd(b, 1).Endpoints()}, election.Member{Name: "rm"}, false)
			check(b, err)
			defer shared.Close()
			term, err := shared.Campaign(b.Context())
			check(b, err)
			st, err := store.OpenEtcd(b.Context(), shared.Client(), shared.Prefix(), term.Guard, nil)
			check(b, err)
			defer st.Close()
			fill(b, st, total/int(tasks), tasks)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(compacted(b, shared, st))/total, "bytes/task")
		})
	}
}

// compacted returns the bytes in use once the journal is written out and etcd's history is gone.
func compacted(b *testing.B, shared *election.Etcd, st *store.Store) int64 {
	b.Helper()
	etcd := shared.Client()
	testenv.Eventually(b, "the journal to be written out", func() bool {
		journal, err := etcd.Get(b.Context(), shared.Prefix()+"store/j/", clientv3.WithPrefix(), clientv3.WithCountOnly())
		check(b, err)
		return journal.Count == 0
	})
	// The store may have compacted up to the present revision.
	put, err := etcd.Put(b.Context(), "tick", "")
	check(b, err)
	_, err = etcd.Compact(b.Context(), put.Header.Revision, clientv3.WithCompactPhysical())
	check(b, err)
	// Freed pages show only after further commits.
	for range 3 {
		_, err = etcd.Put(b.Context(), "tick", "")
		check(b, err)
		time.Sleep(200 * time.Millisecond)
	}
	size, err := st.Size(b.Context())
	check(b, err)
	return int64(size.Used)
}
