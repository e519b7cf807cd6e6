package e2e

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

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
			lasting := []string{"hot/counters", "hot/identity", "hot/node/", record.HotAccounts, record.HotPastUse, "usage/", "trust/", record.BlobsClaimedKey}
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

// noiseFile writes a file that does not compress. Files of different sizes are different uploads.
func noiseFile(c *harness.Cluster, size int64) string {
	c.T.Helper()
	data, err := io.ReadAll(noise(size))
	if err != nil {
		c.T.Fatal(err)
	}
	return c.WriteFile("data", string(data))
}

// uploadUnused uploads a file that no job refers to.
func uploadUnused(c *harness.Cluster) {
	c.T.Helper()
	unused := client.NewSubmission(&api.JobSpec{})
	if err := unused.AddFile(c.WriteFile("unused", "unused text")); err != nil {
		c.T.Fatal(err)
	}
	if err := c.Client().UploadFiles(c.T.Context(), unused); err != nil {
		c.T.Fatal(err)
	}
}

// awaitTidying waits for an upload that no job wants to be removed, which takes the RM several rounds.
func awaitTidying(c *harness.Cluster) {
	c.T.Helper()
	uploadUnused(c)
	testenv.Eventually(c.T, "an unused upload to go", func() bool { return len(blobsIn(c.Dir+"/blobs")) == 0 })
}

// endedJobs makes jobs whose specs are padded by so many bytes, and returns once all are past a min_age of 1s.
func endedJobs(c *harness.Cluster, count, pad int) (jobs []string) {
	c.T.Helper()
	rm, spec := c.Client(), &api.JobSpec{Stages: []*api.StageSpec{{Name: "main", Command: []string{"echo", strings.Repeat("x", pad)}}}}
	for range count {
		reply, err := rm.Submit(c.T.Context(), client.NewSubmission(spec))
		if err != nil {
			c.T.Fatal(err)
		}
		jobs = append(jobs, fmt.Sprint(reply.Job))
	}
	cancelAndAge(c, jobs...)
	return jobs
}

func cancelAndAge(c *harness.Cluster, jobs ...string) {
	c.T.Helper()
	c.Must(append([]string{"cancel"}, jobs...)...)
	c.Wait(jobs[len(jobs)-1], "cancelled")
	ended := time.Now()
	testenv.Eventually(c.T, "the jobs to be a second old", func() bool { return time.Since(ended) > time.Second })
}

// jobsLeft waits for the RM to begin removing jobs and to measure the store again, and counts those that stay.
func jobsLeft(c *harness.Cluster, all int) (left int) {
	c.T.Helper()
	count := func() int { return len(strings.Fields(c.Must("jobs", "-q", "--state", "cancelled"))) }
	testenv.Eventually(c.T, "some jobs to go", func() bool { return count() < all })
	awaitTidying(c)
	return count()
}

func etcdClient(t *testing.T, etcd testenv.EtcdCluster) *clientv3.Client {
	t.Helper()
	direct, err := clientv3.New(clientv3.Config{Endpoints: etcd.Endpoints(), Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = direct.Close() })
	return direct
}
