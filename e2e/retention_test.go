package e2e

import (
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// A store shows a deletion only later: once the journal is written out and, on etcd, once that has compacted.
func TestOnlyAsManyJobsGoAsTheLimitOnRecordsNeeds(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*harness.Cluster) *harness.Daemon{
		"bbolt": func(c *harness.Cluster) *harness.Daemon { return c.StartRM("", "--blobs", c.Dir+"/blobs") },
		"etcd": func(c *harness.Cluster) *harness.Daemon {
			c.StartRMs(1, testenv.Etcd(c.T, 1), "")
			return c.Daemon("rm1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.New(t)
			rm := start(c)
			const jobs, room = 100, 4 << 20 / 60_000
			var all []string
			for range jobs {
				all = append(all, c.Submit("--env", "PAD="+strings.Repeat("x", 60_000), "--", "true"))
			}
			c.Must(append([]string{"cancel"}, all...)...)
			c.Wait(all[jobs-1], "cancelled")
			reconfigure(c, rm, "history: {min_age: 1s, max_records: 4MiB}")
			testenv.Eventually(t, "the oldest job to go", func() bool { return !kept(c, all[0]) })
			for range 3 {
				awaitTidying(c)
			}
			left := 0
			for _, job := range all {
				if kept(c, job) {
					left++
				}
			}
			if left < room/2 || left > room {
				t.Errorf("%d jobs are left, and about %d fit", left, room)
			}
		})
	}
}

// awaitTidying waits for an upload that no job wants to be removed, which takes the RM several rounds.
func awaitTidying(c *harness.Cluster) {
	c.T.Helper()
	unused := client.NewSubmission(&api.JobSpec{})
	if err := unused.AddFile(c.WriteFile("unused", "text")); err != nil {
		c.T.Fatal(err)
	}
	if err := c.Client().UploadFiles(c.T.Context(), unused); err != nil {
		c.T.Fatal(err)
	}
	testenv.Eventually(c.T, "an unused upload to go", func() bool { return len(blobsIn(c.Dir+"/blobs")) == 0 })
}
