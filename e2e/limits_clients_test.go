package e2e

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/internal/testenv"
)

// wantServed takes a job through its files, its node, its logs and its outputs.
func wantServed(t *testing.T, c *harness.Cluster) {
	t.Helper()
	job, out := c.Submit("--file", c.WriteFile("word", "served"), "--", "sh", "-c", "cat word; cp word $RUNG_OUT"), t.TempDir()
	c.Wait(job, "succeeded")
	c.Must("get", job, out)
	says(t, readOutputs(t, out, "main/0/word"), "served")
	says(t, c.Must("logs", job), "served")
	says(t, c.Must("run", "-n", "--", "echo", "attached"), "attached")
}

// stall reads a stream's first message and no more.
func stall[M any](stream grpc.ServerStreamingClient[M], err error) error {
	if err == nil {
		_, err = stream.Recv()
	}
	return err
}

func TestAClientThatStopsReadingHoldsUpNobody(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, address := tlsCluster(t, "")
	c.StartAgent("node1", "")
	idle, calm, ctx := c.Login("idle"), c.Login("calm"), t.Context()
	// Each stream has more to send than the windows on its way can hold.
	done := idle.Wait(idle.Submit("--", "sh", "-c", "head -c 8M /dev/zero > $RUNG_OUT/large"), "succeeded").ID
	running := idle.WaitRunning(idle.Submit("--", "sh", "-c", "head -c 8M /dev/zero; sleep 600"), 1).ID
	rm := api.NewJobsClient(dialRaw(t, address, loadCredential(t, c.LoginFile("idle")).TLS()))
	tasks, err := rm.ListTasks(ctx, &api.ListTasksRequest{Job: running, Stage: "main"})
	check(err)

	// Together they also fill the window of the node's whole connection.
	for range 20 {
		check(stall(rm.ReadLog(ctx, &api.LogRequest{Attempt: tasks.Tasks[0].Attempts[0].Id, Follow: true})))
	}
	check(stall(rm.Download(ctx, &api.DownloadRequest{Job: done})))
	check(stall(rm.WatchJob(ctx, &api.WatchRequest{Job: running})))
	check(stall(api.NewClusterClient(dialRaw(t, c.Addr, nil)).Backup(ctx, &emptypb.Empty{})))
	upload, err := rm.Upload(ctx)
	check(err)
	check(upload.Send(&api.UploadPart{Hash: strings.Repeat("0", 64), Bytes: []byte("half of it")}))

	wantServed(t, calm)
	calm.Must("jobs")
	idle.Must("get", "1", filepath.Join(c.Dir, "again"))
	idle.Must("cancel", "--wait", "2")
}

func TestAUserWithTooManyCallsOpenIsRefusedAndOthersAreServed(t *testing.T) {
	t.Parallel()
	c, address := tlsCluster(t, "limits: {calls_per_second: 1000000}")
	c.StartAgent("node1", "")
	greedy, calm := c.Login("greedy"), c.Login("calm")
	var conn *rmconn.Conn
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	open := func() {
		// While the RM takes in the earlier calls, a new connection's first handshake may time out.
		if _, err := api.NewJobsClient(conn).Upload(ctx, grpc.WaitForReady(true)); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 20_000 {
		if i%5000 == 0 {
			conn = dialRaw(t, address, loadCredential(t, c.LoginFile("greedy")).TLS())
		}
		open()
	}
	testenv.Eventually(t, "a refusal", func() bool {
		refused := strings.Contains(greedy.Rung("jobs").Stderr, "20000 calls open")
		if !refused {
			open() // A call that was let in may have had the place of the last to arrive.
		}
		return refused
	})
	wantServed(t, calm)
	hangUp()
	testenv.Eventually(t, "the user to be let in again", func() bool { return greedy.Rung("jobs").Code == 0 })
}
