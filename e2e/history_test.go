package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/rmlite/record"
)

type usageRow struct {
	User        string
	Jobs        int
	CoreSeconds float64 `json:"core_seconds"`
}

func usageOf(c *harness.Cluster, args ...string) (rows []usageRow) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(c.Must(append([]string{"usage", "--json"}, args...)...)), &rows); err != nil {
		c.T.Fatal(err)
	}
	return rows
}

func TestAUserPastTheLimitOnStoredBytesIsRefusedUntilHistoryFreesThem(t *testing.T) {
	t.Parallel()
	const limit = "limits: {stored_bytes: 1MiB}\n"
	c := harness.New(t)
	rm := c.StartRM(limit, "--listen", harness.FreeAddress(t))
	c.StartAgent("node1", "")
	const write = "head -c 600000 /dev/urandom >$RUNG_OUT/data"
	file := noiseFile(c, 600_000)
	c.Must("run", "--", "sh", "-c", write)

	reconfigure(c, rm, limit) // The count outlives the RM.
	says(t, c.Rung("submit", "--file", file, "--", "true").Stderr, "root has", "the limit of 1MiB", "limits.stored_bytes")
	says(t, c.Wait(c.Submit("--", "sh", "-c", write), "failed").Tasks[0].Attempts[0].Reason, "$RUNG_OUT", "the limit of 1MiB")
	c.Login("ada").Must("run", "--file", file, "--", "true")

	reconfigure(c, rm, limit+briefHistory)
	waitBlobs(t, rm)
	testenv.Eventually(t, "the bytes to be given back", func() bool { return len(leftovers(c)) == 0 })
	reconfigure(c, rm, limit)
	c.Submit("--file", file, "--", "true")
}

func TestUsageCountsARetriedJobOnceAndEachOfItsAttempts(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	c.StartAgent("node1", "")
	job := c.Submit("--cpu", "2", "--", "sh", "-c", "sleep 0.2; [ $RUNG_ATTEMPT = 2 ]")
	c.Wait(job, "failed")
	reconfigure(c, rm, "")
	c.Must("retry", job)
	ended, err := c.Client().Job(t.Context(), c.Wait(job, "succeeded").ID)
	if err != nil {
		t.Fatal(err)
	}
	want := usageRow{"root", 1, ended.Usage.CoreSeconds}
	if got := usageOf(c, "--since", "1h"); len(got) != 1 || got[0] != want || want.CoreSeconds < 0.8 {
		t.Errorf("usage is %+v, want %+v", got, want)
	}
	if got := append(usageOf(c, "--user", "ada"), usageOf(c, "--until", "2h")...); len(got) > 0 {
		t.Errorf("another user, and an earlier time, have %+v", got)
	}
}

func TestAnOutputWaitsRatherThanTakeTheLastOfTheDisk(t *testing.T) {
	t.Parallel()
	c, w, disk := harness.New(t), newWitness(t), testenv.SmallDisk(t, 32<<20)
	c.StartRM("", "--blobs", disk)
	c.StartAgent("node1", w.agentConfig())
	job := c.Submit(w.args(untilReleased + " >/dev/null; echo kept >$RUNG_OUT/a")...)
	filler := filepath.Join(disk, ".filler")
	if err := os.WriteFile(filler, make([]byte, 31<<20), 0o600); err != nil {
		t.Fatal(err)
	}
	w.release()
	w.waitFor("end " + job + "/0")
	testenv.Eventually(t, "`rung why` to give the cause", func() bool {
		return strings.Contains(c.Must("why", job), "wait to store its outputs, and keep trying, because the RM's disk is full")
	})
	if err := os.Remove(filler); err != nil {
		t.Fatal(err)
	}
	c.Wait(job, "succeeded")
	c.Must("get", job, filepath.Join(c.Dir, "out"))
	says(t, readOutputs(t, filepath.Join(c.Dir, "out"), "main/0/a"), "kept")
}

func TestADamagedCopyOfALogIsNeverServed(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	node := c.StartAgent("node1", "")
	job := c.Submit("--", "sh", "-c", "echo first; echo $((6*7)) apples >&2")
	waitBlobs(t, rm, "logs")
	c.Wait(job, "succeeded")
	copies, _ := filepath.Glob(filepath.Join(rm.Dir, "state", "blobs", "jobs", "0", job, "logs-*")) // The pattern is sound.
	sound, err := os.ReadFile(copies[0])
	if err == nil {
		err = os.WriteFile(copies[0], bytes.Replace(sound, []byte("42 apples"), []byte("43 apples"), 1), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got := c.Rung("logs", job); got.Stdout+got.Stderr != "first\n42 apples\n" {
		t.Errorf("while the node has the log, `rung logs` gives %+v", got)
	}
	node.Stop()
	testenv.Eventually(t, "the damage to be named", func() bool {
		got := c.Rung("logs", job)
		return got.Code != 0 && strings.Contains(got.Stderr, "damaged") && !strings.Contains(got.Stdout+got.Stderr, "43 apples")
	})
}

func wantRefusalToRun(t *testing.T, rm *harness.Daemon, words string) {
	t.Helper()
	rm.Start()
	testenv.Eventually(t, rm.Name+" to give up", func() bool { return !rm.Running() })
	says(t, rm.Log(), words)
}

func TestABlobStoreServesOneClusterAndEachOfItsRMs(t *testing.T) {
	t.Parallel()
	c, etcd := harness.New(t), testenv.Etcd(t, 1)
	c.StartRMs(1, etcd, "")
	c.Submit("--", "true")
	blobs, backup := filepath.Join(c.Dir, "blobs"), filepath.Join(c.Dir, "rung.backup")
	c.Must("backup", backup)

	wantRefusalToRun(t, c.NewRM("stranger", "", "--blobs", blobs), "another cluster keeps its blobs")
	says(t, restore(c, "--dir", t.TempDir(), "--blobs", blobs, backup).Stderr, "another cluster keeps its blobs")

	elsewhere := t.TempDir()
	standby := c.NewRM("standby", "", "--etcd", etcd[0].URL, "--blobs", elsewhere)
	wantRefusalToRun(t, standby, "this cluster's blobs are not in "+elsewhere)
	_, advice, _ := strings.Cut(standby.Log(), "for good, write ")
	if err := os.WriteFile(filepath.Join(elsewhere, record.ClaimBlob), []byte(strings.Fields(advice)[0]), 0o600); err != nil {
		t.Fatal(err)
	}
	c.WaitRM(standby.Start())
	c.Must("failover", standby.Name)
	c.Must("--addr", standby.Socket(), "status", "1")
}

func TestAnRMWhoseBlobStoreGoesAwayIsUnhealthy(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	blobs := filepath.Join(c.Dir, "mounted")
	rm := c.StartRM("", "--blobs", blobs)
	c.Submit("--", "true")
	if err := os.Remove(filepath.Join(blobs, record.ClaimBlob)); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the check to fail", func() bool {
		_, body := endpoint(t, rm, "/health")
		return strings.Contains(body, blobs+" no longer holds this cluster's blobs")
	})
}
