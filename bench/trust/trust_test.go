// Package trust measures what TLS and a flooding user cost the RM. The callers share this process and the RM's cores.
//
//	go test ./bench/trust -bench . -benchtime 1x
package trust

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v3/process"
	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/credential"
	"github.com/rung/rung/internal/pki"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

const nodes = 5000

// fleet is an RM with nodes that hold a link and nothing else.
type fleet struct {
	*harness.Cluster
	rm      *harness.Daemon
	address string
	linked  atomic.Int32
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func newFleet(b *testing.B) *fleet {
	f := &fleet{Cluster: harness.New(b), address: harness.FreeAddress(b)}
	f.rm = f.StartRM("node_expiry: 1h", "--listen", f.address)
	token, err := pki.ParseToken(f.Token("--uses", fmt.Sprint(nodes)))
	check(b, err)
	var joining errgroup.Group
	var links sync.WaitGroup
	b.Cleanup(links.Wait)
	joining.SetLimit(16)
	dir := testenv.SmallDisk(b, 64<<20)
	for i := range nodes {
		joining.Go(func() error {
			name := fmt.Sprint("node", i)
			joined, err := credential.Join(b.Context(), filepath.Join(dir, name), credential.Request{Token: token, Node: name, Patience: time.Minute})
			if err != nil {
				return err
			}
			conn, err := rmconn.Dial(f.address, joined.TLS())
			if err == nil {
				links.Go(func() { f.keepLinked(b.Context(), conn, name) })
			}
			return err
		})
	}
	check(b, joining.Wait())
	f.waitLinked(nodes)
	return f
}

func (f *fleet) waitLinked(n int32) {
	testenv.Eventually(f.T, fmt.Sprint(n, " links"), func() bool { return f.linked.Load() == n })
}

func (f *fleet) keepLinked(ctx context.Context, conn *rmconn.Conn, name string) {
	defer conn.Close()
	hello := &api.Hello{Node: name, Instance: name, BootId: "boot", Offer: &api.Offer{Room: &api.Room{Millicores: 1000, MemoryBytes: 1 << 30}}}
	for backoff := new(rmconn.Backoff); backoff.Wait(ctx) == nil; {
		link, err := api.NewNodesClient(conn).Link(ctx)
		if err != nil || link.Send(&api.Report{Hello: hello}) != nil {
			continue
		}
		if _, err = link.Recv(); err != nil {
			continue
		}
		f.linked.Add(1)
		for err == nil {
			_, err = link.Recv()
		}
		f.linked.Add(-1)
		*backoff = rmconn.Backoff{}
	}
}

func BenchmarkNodesRelinkAfterARestart(b *testing.B) {
	f := newFleet(b)
	for b.Loop() {
		f.rm.Kill()
		f.waitLinked(0)
		began := time.Now()
		f.rm.Start()
		f.waitLinked(nodes)
		b.ReportMetric(time.Since(began).Seconds(), "relink-s")
	}
	rm := process.Process{Pid: int32(f.rm.Pid())}
	times, err := rm.Times()
	check(b, err)
	memory, err := rm.MemoryInfo()
	check(b, err)
	b.ReportMetric(times.User+times.System, "rm-cpu-s")
	b.ReportMetric(float64(memory.RSS>>20), "rm-MiB")
}

func (f *fleet) login(b *testing.B, user string) *tls.Config {
	f.Login(user)
	login, err := credential.Load(f.LoginFile(user))
	check(b, err)
	return login.TLS()
}

func BenchmarkSubmitBesideAFlood(b *testing.B) {
	f := newFleet(b)
	calm, err := rmconn.Dial(f.address, f.login(b, "calm"))
	check(b, err)
	defer calm.Close()
	hasty, err := rmconn.Dial(f.address, f.login(b, "hasty"))
	check(b, err)
	defer hasty.Close()
	floods := map[string]func(context.Context){
		"none":       func(ctx context.Context) { <-ctx.Done() },
		"list-nodes": func(ctx context.Context) { _, _ = api.NewClusterClient(hasty).ListNodes(ctx, &api.ListNodesRequest{}) },
		"get-job":    func(ctx context.Context) { _, _ = api.NewJobsClient(hasty).GetJob(ctx, &api.JobRef{Job: 1}) },
	}
	for b.Loop() {
		for name, flood := range floods {
			ctx, stop := context.WithTimeout(b.Context(), 3*time.Second)
			var flooding sync.WaitGroup
			for range 256 {
				flooding.Go(func() {
					for ctx.Err() == nil {
						flood(ctx)
					}
				})
			}
			b.ReportMetric(medianSubmit(ctx, b, api.NewJobsClient(calm)).Seconds()*1000, name+"-ms")
			stop()
			flooding.Wait()
		}
	}
}

// medianSubmit submits jobs one at a time, until ctx ends.
func medianSubmit(ctx context.Context, b *testing.B, jobs api.JobsClient) time.Duration {
	spec := &api.JobSpec{Stages: []*api.StageSpec{{Name: "main", Command: []string{"true"}}}}
	var took []time.Duration
	for pace := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-pace {
		began := time.Now()
		_, err := jobs.Submit(b.Context(), &api.SubmitRequest{RequestId: rand.Text(), Spec: spec})
		check(b, err)
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	return took[len(took)/2]
}
