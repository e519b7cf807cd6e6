// Package disks tests several disks, hard limits and fair bandwidth with the real binaries on real file systems.
package disks

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/testenv"
)

// The kernel tells only the first network namespace of the writes that a quota refuses. So these tests share the host's,
// and must run no gang and no master, for which the agent would add rules to it.
func TestMain(m *testing.M) { testenv.Main(m) }

// needGuest skips a test that needs the guest's kernel or its blank disk. There, nothing skips it.
func needGuest(t *testing.T) {
	t.Helper()
	if os.Getenv("RUNG_TEST_GUEST") == "" {
		t.Skip("runs in the guest: make test-vm")
	}
	t.Setenv("CI", "true")
}

func sh(t *testing.T, format string, args ...any) string {
	t.Helper()
	script := fmt.Sprintf(format, args...)
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// A disk is the top of a file system of the test's own.
type disk string

// mountDisk makes a file system on a device or in a file, and mounts it until the test ends.
func mountDisk(t *testing.T, device, mkfs, options string) disk {
	t.Helper()
	testenv.NeedNamespaces(t)
	testenv.Need(t, strings.Fields(mkfs)[0])
	dir := testenv.ShortDir(t)
	sh(t, "%s -q %s; mount -o %s %[2]s %[4]s", mkfs, device, options, dir)
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }) // The test may have done so.
	return disk(dir)
}

func loopDisk(t *testing.T, size, mkfs, options string) disk {
	t.Helper()
	if _, err := os.Stat("/dev/loop-control"); err != nil {
		testenv.Missing(t, "needs loop devices")
	}
	image := filepath.Join(testenv.ShortDir(t), "image")
	sh(t, "truncate -s %s %s", size, image)
	return mountDisk(t, image, mkfs, "loop,"+options)
}

func (d disk) workDir() string { return string(d) + "/rung" }

// device is what `stat -c %d` prints for a file on the disk.
func (d disk) device(t *testing.T) string { return sh(t, "stat -c %%d %s", d) }

func workDirs(disks ...disk) string {
	config := "work_dirs:\n"
	for _, d := range disks {
		config += "- " + d.workDir() + "\n"
	}
	return config
}

// startNode starts a cluster whose one node, n1, has the disks.
func startNode(t *testing.T, disks ...disk) (*harness.Cluster, *harness.Daemon, harness.Ledger) {
	t.Helper()
	c := harness.New(t)
	ledger := c.NewLedger()
	c.StartRM("")
	return c, c.StartAgent("n1", ledger.Config()+"\n"+workDirs(disks...)), ledger
}

func submit(c *harness.Cluster, ledger harness.Ledger, flags, script string) string {
	c.T.Helper()
	return c.Submit(append(strings.Fields(flags), "--mount", ledger.Mount(), "--env", "LEDGER="+ledger.Dir, "--", "sh", "-c", script)...)
}

// waitForDisk waits until `rung nodes` shows a disk as left out for a reason, or with no reason as in use.
func waitForDisk(c *harness.Cluster, d disk, reason string) {
	c.T.Helper()
	testenv.Eventually(c.T, fmt.Sprintf("%s to be shown with the reason %q", d, reason), func() bool {
		var nodes []struct{ Disks []report.Disk }
		if err := json.Unmarshal([]byte(c.Must("nodes", "--json")), &nodes); err != nil {
			c.T.Fatal(err)
		}
		for _, shown := range nodes[0].Disks {
			if shown.Dir == d.workDir() {
				return strings.Contains(shown.LeftOut, reason) && (reason != "" || shown.LeftOut == "")
			}
		}
		return false
	})
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// waitUntilClean waits until no file of a task's is left on the disks.
func waitUntilClean(t *testing.T, disks ...disk) {
	t.Helper()
	for _, d := range disks {
		testenv.Eventually(t, "the files on "+string(d)+" to go", func() bool { return sh(t, "find %s -type f 2>/dev/null || :", d.workDir()) == "" })
	}
}
