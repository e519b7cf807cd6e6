package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/backupfile"
	"github.com/rung/rung/internal/testenv"
)

var writeBackupFixture = flag.Bool("write-backup-fixture", false, "save this build's backup in testdata; only for a new format version")

func backupFixture(t *testing.T, version int) string {
	t.Helper()
	return filepath.Join(testenv.Root(t), "e2e", "testdata", fmt.Sprintf("format%d.backup", version))
}

func restore(c *harness.Cluster, args ...string) harness.Result {
	c.T.Helper()
	return c.Run(exec.Command(filepath.Join(c.Bin, "rungd"), append([]string{"restore"}, args...)...))
}

// restoredRM restores a backup for a new RM, which becomes the cluster's only address, and starts it.
func restoredRM(c *harness.Cluster, backup, config string, storage ...string) *harness.Daemon {
	c.T.Helper()
	rm := c.NewRM("restored", config, storage...)
	if result := restore(c, append([]string{backup, "--dir", rm.Dir, "--config", rm.ConfigFile}, storage...)...); result.Code != 0 {
		c.T.Fatal(result.Stderr)
	}
	c.Addr = rm.Socket()
	c.WaitRM(rm.Start())
	return rm
}

// This is also the move from one RM on bbolt to etcd and S3.
func TestABackupUnderLoadRestoresEveryJobAcknowledgedBeforeIt(t *testing.T) {
	t.Parallel()
	c, w, listen := harness.New(t), newWitness(t), "listen: "+harness.FreeAddress(t)
	etcd, s3 := testenv.Etcd(t, 1), testenv.S3(t)
	rm := c.StartRM(listen)
	c.JoinAgent("node1", w.agentConfig())
	ada := c.Login("ada")
	long := c.Submit(w.args(untilReleased)...)
	w.waitFor("start " + long + "/0")
	load := startLoad(c, w)
	testenv.Eventually(t, "some jobs to have ended", func() bool { return len(w.seen()) > 40 })

	before, backup := load.jobs(), filepath.Join(c.Dir, "rung.backup")
	c.Must("backup", backup)
	if info, err := os.Stat(backup); err != nil || info.Mode() != 0o600 {
		t.Errorf("the backup is %v, %v", info, err)
	}
	load.waitProgress(w)
	load.stop()
	lost := slices.Max(load.jobs())
	rm.Kill()

	restoredRM(c, backup, listen, "--etcd", etcd[0].URL, "--blobs", s3)
	// The node and the user still have the certificates of before.
	wantAllSucceed(t, c.Client(), before)
	if next := ada.Wait(ada.Submit("--", "true"), "succeeded").ID; next <= lost {
		t.Errorf("a new job is number %d, and %d was given out before the restore", next, lost)
	}
	testenv.Eventually(t, "the running task to start again", func() bool { return w.seen()["start "+long+"/0"] == 2 })
	w.release()
	says(t, c.Wait(long, "succeeded").Tasks[0].Attempts[0].Reason, "restored from a backup")
	if ends := w.seen()["end "+long+"/0"]; ends != 1 {
		t.Errorf("%d attempts ran to their end; that of the old cluster should have been killed", ends)
	}
	says(t, restore(c, backup, "--dir", t.TempDir(), "--etcd", etcd[0].URL, "--blobs", s3).Stderr, "stop every RM")

	// S3 gives a backup as well as takes one.
	says(t, c.Must("backup", backup), "saved")
}

func saveBackupFixture(t *testing.T) {
	t.Helper()
	c := harness.New(t)
	rm := c.StartRM("")
	c.StartAgent("node1", "")
	file := c.WriteFile("data", "saved\n")
	c.Wait(c.Submit("--name", "done", "--file", file, "--", "sh", "-c", "cat data; cp data $RUNG_OUT"), "succeeded")
	c.Wait(c.Submit("--", "sh", "-c", "[ $RUNG_ATTEMPT = 2 ]"), "failed")
	running := c.Submit("--", "sh", "-c", "[ $RUNG_ATTEMPT = 2 ] || sleep 600")
	c.WaitRunning(running, 1)
	c.Submit("--after", running, "--file", file, "--", "grep", "-q", "saved", "data")
	c.Must("drain", "node1")
	waitBlobs(t, rm, "files", "logs", "out")
	c.Must("backup", backupFixture(t, backupfile.Version))
}

// The store's own tests keep files of bbolt and etcd. This one holds the records in them to their formats.
func TestEverySavedBackupRestoresWholeToEachStore(t *testing.T) {
	t.Parallel()
	if *writeBackupFixture {
		saveBackupFixture(t)
	}
	for version := 1; version <= backupfile.Version; version++ {
		for _, backend := range []string{"bbolt", "etcd"} {
			t.Run(fmt.Sprint(backend, version), func(t *testing.T) {
				t.Parallel()
				c := harness.New(t)
				var storage []string
				if backend == "etcd" {
					storage = []string{"--etcd", testenv.Etcd(t, 1)[0].URL, "--blobs", filepath.Join(c.Dir, "blobs")}
				}
				restoredRM(c, backupFixture(t, version), "history: {max_age: 876000h}", storage...)
				c.Must("get", "1", filepath.Join(c.Dir, "out"))
				says(t, readOutputs(t, filepath.Join(c.Dir, "out"), "main/0/data"), "saved")
				says(t, c.Must("logs", "1"), "saved")
				says(t, c.Must("jobs", "--name", "done"), "succeeded")
				if usage := usageOf(c); len(usage) != 1 || usage[0].Jobs != 4 {
					t.Errorf("usage is %+v", usage)
				}
				c.NewAgent("node1", "").Start()
				c.WaitNode("node1", "draining")
				c.Must("resume", "node1")
				c.Must("retry", "2")
				c.Must("wait", "2", "3", "4")
			})
		}
	}
}

func TestRestoreRefusesABadBackupOrAUsedStoreAndTouchesNothing(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	sound := backupFixture(t, backupfile.Version)
	whole, err := os.ReadFile(sound)
	if err != nil {
		t.Fatal(err)
	}
	flipped := slices.Clone(whole)
	flipped[len(whole)/2] ^= 1
	dir := filepath.Join(c.Dir, "target")
	for words, content := range map[string][]byte{
		"damaged":      flipped,
		"cut short":    whole[:len(whole)-1],
		"format 9":     bytes.Replace(whole, fmt.Append(nil, "backup ", backupfile.Version), []byte("backup 9"), 1),
		"not a backup": nil,
	} {
		says(t, restore(c, "--dir", dir, c.WriteFile("bad", string(content))).Stderr, "files/bad", words)
		if _, err := os.Stat(dir); err == nil {
			t.Fatalf("a backup refused as %q made the directory", words)
		}
	}

	rm := c.StartRM("")
	job := c.Submit("--name", "mine", "--", "true")
	rm.Stop()
	says(t, restore(c, "--dir", rm.Dir, sound).Stderr, "already holds a cluster")
	c.WaitRM(rm.Start())
	says(t, c.Must("status", job), "mine")
}

func TestNoRMStartsOnAnUnfinishedRestoreWhichCanBeRunAgain(t *testing.T) {
	t.Parallel()
	c, backup := harness.New(t), backupFixture(t, backupfile.Version)
	rm := c.NewRM("restored", "")
	if failed := restore(c, "--dir", rm.Dir, "--blobs", c.WriteFile("no-folder", ""), backup); failed.Code == 0 {
		t.Fatal("blobs were restored into a file")
	}
	wantRefusalToRun(t, rm, "run `rungd restore` again")
	restoredRM(c, backup, "")
	says(t, c.Must("logs", "1"), "saved")
}

func TestRootRestoresForTheAccountThatOwnsTheDirectory(t *testing.T) {
	t.Parallel()
	const account = 4321
	c, dir := harness.New(t), testenv.ShortDir(t)
	if err := os.Chown(dir, account, account); err != nil {
		t.Fatal(err)
	}
	result := restore(c, "--dir", dir, backupFixture(t, backupfile.Version))
	var stat syscall.Stat_t
	if err := syscall.Stat(filepath.Join(dir, "state", "rung.db"), &stat); err != nil || stat.Uid != account || !strings.Contains(result.Stdout, "restored") {
		t.Errorf("the store is uid %d's (%v) after %+v", stat.Uid, err, result)
	}
}

func TestARestoreRepeatsNothingThatMustHappenOnce(t *testing.T) {
	t.Parallel()
	c, listen := harness.New(t), "listen: "+harness.FreeAddress(t)
	rm, backup := c.StartRM(listen), filepath.Join(c.Dir, "rung.backup")
	once := c.Submit(c.WriteFile("once.yaml", "stages: [{name: main, rerun: false, command: 'true'}]"))
	repeatable, token := c.Submit("--", "true"), c.Token()
	c.Must("backup", backup)
	mustJoin(c, "first", "--name", "first", token)
	rm.Kill()

	rm = restoredRM(c, backup, listen)
	wantTurnedAway(t, joinHost(c, "second", "--name", "second", token), "before a restore")
	c.Wait(once, "cancelled")
	says(t, c.Must("why", once), "may have run since", "rung retry "+once)
	c.Must("retry", once)
	reconfigure(c, rm, listen) // Only the first leader cancels.
	c.StartAgent("node1", "")
	c.Must("wait", once, repeatable)
}

func TestAnRMIsNotMovedToEtcdWithoutItsJobs(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm, backup := c.StartRM(""), filepath.Join(c.Dir, "rung.backup")
	job := c.Submit("--", "true")
	c.Must("backup", backup)
	rm.Stop()
	rm.Configure(fmt.Sprintf("{etcd: {endpoints: [%q]}, blobs: %s/blobs}", testenv.Etcd(t, 1)[0].URL, c.Dir))
	wantRefusalToRun(t, rm, "etcd holds no cluster")
	says(t, restore(c, "--dir", rm.Dir, "--config", rm.ConfigFile, backup).Stdout, "restored")
	c.WaitRM(rm.Start())
	c.Must("status", job)
}
