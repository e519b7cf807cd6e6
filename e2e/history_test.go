package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/backupfile"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/rmlite/record"
)

// Under either, an upload waits only a second for its job, so a test submits its files under other settings.
const (
	briefHistory = "history: {min_age: 1s, max_age: 1s}\n"
	// lastingHistory is tidied as often, and removes no job for its age.
	lastingHistory = "history: {min_age: 1s}\n"
)

// blobsOf lists the kinds of blob that a lone RM holds, in order: "files", "logs" or "out".
func blobsOf(rm *harness.Daemon) []string { return blobsIn(filepath.Join(rm.Dir, "state", "blobs")) }

func blobsIn(dir string) (kinds []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.Contains(path, "/.tmp/") || entry.Name() == record.ClaimBlob {
			return nil //nolint:nilerr // Folders come and go during the walk.
		}
		kind, _, _ := strings.Cut(entry.Name(), "-")
		if strings.Contains(path, "/blobs/files/") {
			kind = "files"
		}
		kinds = append(kinds, kind)
		return nil
	})
	slices.Sort(kinds)
	return kinds
}

func waitBlobs(t *testing.T, rm *harness.Daemon, kinds ...string) {
	t.Helper()
	testenv.Eventually(t, "the blobs to be "+strings.Join(kinds, ", "), func() bool { return slices.Equal(blobsOf(rm), kinds) })
}

// leftovers lists the keys in the store, but for those that a cluster has when its history is empty.
func leftovers(c *harness.Cluster) (keys []string) {
	c.T.Helper()
	path := filepath.Join(c.Dir, "look.backup")
	c.Must("backup", path)
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		_, err = backupfile.Read(file, func(_ backupfile.Kind, key string, _ io.Reader) error {
			lasting := []string{"hot/counters", "hot/identity", "hot/node/", "usage/", "trust/", record.BlobsClaimedKey}
			if !slices.ContainsFunc(lasting, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
				keys = append(keys, key)
			}
			return nil
		})
	}
	if err != nil {
		c.T.Fatal(err)
	}
	return keys
}

func reconfigure(c *harness.Cluster, rm *harness.Daemon, config string) {
	rm.Kill()
	rm.Configure(config)
	c.WaitRM(rm.Start())
}

func kept(c *harness.Cluster, job string) bool { return c.Rung("status", job).Code == 0 }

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

func TestRetentionRemovesAllOfAJobThoughTheRMDiesHalfWay(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	c.StartAgent("node1", "")
	job := c.Submit("--file", c.WriteFile("data", "text"), "--cleanup", "true", "--", "sh", "-c", "cat data; cp data $RUNG_OUT")
	c.Wait(job, "succeeded")
	c.Wait(c.Submit("--count", "20", "--", "false"), "failed")
	waitBlobs(t, rm, "files", "logs", "out")
	usage := usageOf(c)

	// A link to itself makes the removal of the job's blobs fail, and so holds it half way.
	obstacle := filepath.Join(rm.Dir, "state", "blobs", "jobs", "0", job, "a-loop")
	if err := os.Symlink(obstacle, obstacle); err != nil {
		t.Fatal(err)
	}
	reconfigure(c, rm, briefHistory)
	testenv.Eventually(t, "the removal to stick", func() bool { return strings.Contains(rm.Log(), "cannot remove old history") })
	says(t, c.Rung("status", job).Stderr, "older than the history that is kept")
	if len(leftovers(c)) == 0 {
		t.Fatal("the removal was not held half way")
	}
	rm.Kill()
	if err := os.Remove(obstacle); err != nil {
		t.Fatal(err)
	}
	c.WaitRM(rm.Start())
	waitBlobs(t, rm)
	testenv.Eventually(t, "every record of the jobs to go", func() bool { return len(leftovers(c)) == 0 })
	if after := usageOf(c); len(after) != 1 || after[0] != usage[0] || after[0].Jobs != 2 {
		t.Errorf("usage was %+v, and is %+v", usage, after)
	}
}

func TestAnUploadLastsAsLongAsAnyJobRefersToIt(t *testing.T) {
	t.Parallel()
	c, w := harness.New(t), newWitness(t)
	rm := c.StartRM("")
	c.StartAgent("node1", w.agentConfig())
	shared := c.WriteFile("shared", "text")
	gate := c.Submit(w.args(untilReleased + " >/dev/null")...)
	// Only the second node's empty cache makes the last job fetch the file.
	c.StartAgent("node2", "")
	waiting := c.Submit("--after", gate, "--node", "node2", "--file", shared, "--", "grep", "-q", "text", "shared")
	first := c.Submit("--node", "node1", "--file", shared, "--", "true")

	unused := client.NewSubmission(&api.JobSpec{})
	if err := unused.AddFile(c.WriteFile("unused", "other text")); err != nil {
		t.Fatal(err)
	}
	if err := c.Client().UploadFiles(t.Context(), unused); err != nil || len(blobsOf(rm)) != 2 {
		t.Fatalf("the blobs are %v after %v", blobsOf(rm), err)
	}
	reconfigure(c, rm, "history: {min_age: 3s, max_age: 3s}")
	testenv.Eventually(t, "the first job to go", func() bool { return !kept(c, first) })
	waitBlobs(t, rm, "files")
	w.release()
	c.Wait(waiting, "succeeded")
	waitBlobs(t, rm)
}

func TestTheOldestJobsGoWhenBlobsOutgrowTheirDisk(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM(lastingHistory, "--blobs", testenv.SmallDisk(t, 32<<20))
	c.StartAgent("node1", "")
	// By default blobs get half of 85% of the disk, which holds four of these.
	var jobs []string
	for n := range 12 {
		jobs = append(jobs, c.Submit("--", "sh", "-c", "head -c 3000000 /dev/urandom >$RUNG_OUT/data"))
		c.Wait(jobs[n], "succeeded")
		if n >= 6 {
			testenv.Eventually(t, "an old job to go", func() bool { return !kept(c, jobs[n-6]) })
		}
	}
	testenv.Eventually(t, "all but four jobs to go", func() bool { return !kept(c, jobs[7]) })
	c.Must("get", jobs[8], t.TempDir())
}

func TestTheOldestJobsGoWhenRecordsOutgrowTheirLimit(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRMs(1, testenv.Etcd(t, 1), "history: {min_age: 1s, max_records: 1KiB}")
	unfinished, ended := c.Submit("--", "true"), c.Submit("--", "true")
	c.Must("cancel", ended)
	testenv.Eventually(t, "the finished job to go", func() bool { return !kept(c, ended) })
	if !kept(c, unfinished) {
		t.Error("the unfinished job went too")
	}
}

func TestTheOutputOfAnAttemptThatNeverCommitsIsRemoved(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM(lastingHistory)
	c.StartAgent("node1", "")
	c.Wait(c.Submit("--", "sh", "-c", "echo kept >$RUNG_OUT/a"), "succeeded")
	job := c.Submit("--", "sleep", "600")
	task, err := c.Client().Task(t.Context(), c.WaitRunning(job, 1).ID, "main", 0)
	if err != nil {
		t.Fatal(err)
	}
	// This is the node storing an output just before it is lost.
	asNode := dialRaw(t, c.Addr, nil, api.NodeKey, "node1")
	if err := callRaw(t, asNode, "Nodes/StoreOutput", &api.OutputPart{Attempt: client.Latest(task).Id, Bytes: []byte("late")}); err != nil {
		t.Fatal(err)
	}
	waitBlobs(t, rm, "out", "out")
	c.Must("cancel", job)
	waitBlobs(t, rm, "out")
	c.Must("get", "1", t.TempDir())
}

func TestAUserPastTheLimitOnStoredBytesIsRefusedUntilHistoryFreesThem(t *testing.T) {
	t.Parallel()
	const limit = "limits: {stored_bytes: 1MiB}\n"
	c := harness.New(t)
	rm := c.StartRM(limit, "--listen", harness.FreeAddress(t))
	c.StartAgent("node1", "")
	const write = "head -c 600000 /dev/urandom >$RUNG_OUT/data"
	data, err := io.ReadAll(noise(600_000))
	if err != nil {
		t.Fatal(err)
	}
	file := c.WriteFile("data", string(data))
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
