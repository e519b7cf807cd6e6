package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// These tests hold what retention must leave alone.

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

func TestAJobThatRanLongOutlastsThoseThatEndedBeforeIt(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	var jobs []string
	for i := range 2 {
		data, err := io.ReadAll(noise(100_000 + int64(i)))
		if err != nil {
			t.Fatal(err)
		}
		jobs = append(jobs, c.Submit("--file", c.WriteFile("data", string(data)), "--", "true"))
	}
	long, short := jobs[0], jobs[1]
	c.Must("cancel", short)
	c.Wait(short, "cancelled")
	cancelAndAge(c, long)
	reconfigure(c, rm, "history: {min_age: 1s, max_blobs: 150KiB}")
	waitBlobs(t, rm, "files")
	if !kept(c, long) || kept(c, short) {
		t.Error("the job that ended last went first")
	}
}

func TestOneUsersLargeFilesDoNotPushOutAnothersHistory(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	submit := func(uid uint32, size int64) string {
		data, err := io.ReadAll(noise(size))
		if err != nil {
			t.Fatal(err)
		}
		command := c.Command("submit", "--file", c.WriteFile("data", string(data)), "--", "true")
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
		job := strings.TrimSpace(c.Run(command).Stdout)
		c.Must("cancel", job)
		c.Wait(job, "cancelled")
		return job
	}
	modest, large, later := submit(4100, 10_000), submit(4101, 100_000), submit(4101, 100_001)
	reconfigure(c, rm, "history: {min_age: 1s, max_blobs: 150KiB}")
	waitBlobs(t, rm, "files", "files")
	if !kept(c, modest) || kept(c, large) || !kept(c, later) {
		t.Errorf("the jobs left are\n%s", c.Must("jobs"))
	}
}

// Records of this size take half as much again in bbolt's pages.
func TestALimitFarUnderTheStoresSizeStillKeepsWhatFits(t *testing.T) {
	t.Parallel()
	const jobs, fit = 200, 60
	c := harness.New(t)
	rm := c.StartRM("", "--blobs", c.Dir+"/blobs")
	endedJobs(c, jobs, 5000)
	reconfigure(c, rm, "history: {min_age: 1s, max_records: 560KiB}")
	if left := jobsLeft(c, jobs); left < fit/2 {
		t.Errorf("%d jobs are left, and about %d fit", left, fit)
	}
	says(t, rm.Log(), "removed jobs early")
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

func TestAnotherUserOfEtcdDoesNotCostAllHistory(t *testing.T) {
	t.Parallel()
	c, etcd := harness.New(t), testenv.Etcd(t, 1)
	c.StartRMs(1, etcd, "")
	jobs, other := endedJobs(c, 5, 100), etcdClient(t, etcd)
	for i := range 5 {
		if _, err := other.Put(t.Context(), fmt.Sprint("/other/", i), strings.Repeat("x", 1<<20)); err != nil {
			t.Fatal(err)
		}
	}
	reconfigure(c, c.Daemon("rm1"), "history: {min_age: 1s, max_records: 4MiB}")
	for range 2 {
		awaitTidying(c)
	}
	if slices.ContainsFunc(jobs, func(job string) bool { return !kept(c, job) }) {
		t.Error("a few small jobs went for what another program keeps in etcd")
	}
}

func TestARestoreBesideTheOldClusterIsRefusedIfItWouldCostHistory(t *testing.T) {
	t.Parallel()
	c, etcd := harness.New(t), testenv.Etcd(t, 1)
	c.StartRMs(1, etcd, "")
	endedJobs(c, 50, 60_000)
	backup := c.Dir + "/rung.backup"
	c.Must("backup", backup)
	c.Daemon("rm1").Stop()

	rm := c.NewRM("restored", fmt.Sprintf("{etcd: {endpoints: [%q], prefix: /new/}, blobs: %s/new, history: {max_records: 4MiB}}", etcd[0].URL, c.Dir))
	again := func() harness.Result { return restore(c, "--dir", rm.Dir, "--config", rm.ConfigFile, backup) }
	says(t, again().Stderr, "etcd already holds", "history.max_records")
	if _, err := etcdClient(t, etcd).Delete(t.Context(), "/rung/", clientv3.WithPrefix()); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the restore to be taken", func() bool { return again().Code == 0 })
}

// What shows in place of a lost mount is empty, and is on a disk that is too small for the blobs on record.
func TestABlobStoreThatIsUnmountedCostsNoJobAndNoBackup(t *testing.T) {
	t.Parallel()
	c, mounted, beneath := harness.New(t), testenv.SmallDisk(t, 32<<20), testenv.SmallDisk(t, 1<<20)
	blobs, backup := c.Dir+"/blobs", c.Dir+"/rung.backup"
	show := func(dir string) {
		if err := errors.Join(os.Symlink(dir, blobs+".next"), os.Rename(blobs+".next", blobs)); err != nil {
			t.Fatal(err)
		}
	}
	show(mounted)
	rm := c.StartRM(lastingHistory, "--blobs", blobs)
	c.StartAgent("node1", "")
	job := c.Submit("--", "sh", "-c", "head -c 3000000 /dev/urandom >$RUNG_OUT/data")
	c.Wait(job, "succeeded")
	c.Must("backup", backup)

	show(beneath)
	says(t, c.Rung("backup", backup).Stderr, "no longer holds this cluster's blobs")
	if file, err := os.Stat(backup); err != nil || file.Size() < 3_000_000 {
		t.Errorf("the good backup was replaced (%v)", err)
	}
	testenv.Eventually(t, "the RM to try to tidy", func() bool {
		return strings.Contains(rm.Log(), "cannot remove old history") || !kept(c, job)
	})
	show(mounted)
	c.Must("get", job, t.TempDir())
}
