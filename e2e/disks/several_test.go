package disks

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image/imagetest"
)

func smallLoopDisk(t *testing.T) disk { return loopDisk(t, "64M", "mkfs.ext4 -m 0", "errors=continue") }

func memoryDisk(t *testing.T) disk { return disk(testenv.SmallDisk(t, 64*resource.MiB)) }

// makeReadOnly waits for a moment at which no file is open for writing.
func makeReadOnly(t *testing.T, d disk) {
	t.Helper()
	testenv.Eventually(t, "the disk to become read-only", func() bool { return exec.Command("mount", "-o", "remount,ro", string(d)).Run() == nil })
}

// writer notes its task and disk, and then writes new files until the gate "done" opens.
const writer = `echo $RUNG_INDEX $(stat -c %d .) >>$LEDGER/writers
	until [ -e $LEDGER/done ]; do head -c 64K /dev/zero >file$((n = n % 99 + 1)) || exit 1; sleep 0.2; done`

// writersOn gives the indexes of the writers that have started on a disk.
func writersOn(ledger harness.Ledger, device string) (indexes []string) {
	for _, line := range ledger.Lines("writers") {
		if index, on, _ := strings.Cut(line, " "); on == device {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

func TestANodeRunsOnWhenOneDiskFillsAndAnotherTurnsReadOnly(t *testing.T) {
	full, readOnly, sound := smallLoopDisk(t), smallLoopDisk(t), smallLoopDisk(t)
	c, agent, ledger := startNode(t, full, readOnly, sound)
	writers := submit(c, ledger, "--count 6 --cpu 0.5 --retries 0", writer)
	testenv.Eventually(t, "six writers", func() bool { return len(ledger.Lines("writers")) == 6 })
	for _, d := range []disk{full, readOnly, sound} {
		if on := writersOn(ledger, d.device(t)); len(on) != 2 {
			t.Fatalf("%s has the tasks %v, want two", d, on)
		}
	}
	undisturbed := writersOn(ledger, sound.device(t))

	sh(t, "cat /dev/zero >%s/filler || :", full)
	makeReadOnly(t, readOnly)
	broken := time.Now()
	waitForDisk(c, full, string(full))
	waitForDisk(c, readOnly, "read-only")
	t.Logf("both disks were left out within %s", time.Since(broken))
	if got := c.Must("run", "--count", "4", "--cpu", "0.1", "--", "stat", "-c", "%d", "."); strings.Count(got, sound.device(t)+"\n") != 4 {
		t.Errorf("new tasks ran on %q, want only %s", got, sound.device(t))
	}
	testenv.Eventually(t, "the other writers to move", func() bool { return len(writersOn(ledger, sound.device(t))) == 6 })
	ledger.Open("done")
	for i, task := range c.Wait(writers, "succeeded").Tasks {
		if stayed := slices.Contains(undisturbed, string(rune('0'+i))); stayed != (len(task.Attempts) == 1) {
			t.Errorf("task %d has the attempts %+v, and %v began on the sound disk", i, task.Attempts, undisturbed)
		}
	}
	if node := c.Node("n1"); node.State != "ready" {
		t.Errorf("the node is %+v", node)
	}
	wantIn(t, c.Must("nodes", "--troubled"), full.workDir()+" is left out", readOnly.workDir()+" is left out")
	wantIn(t, c.Must("why", "n1"), sound.workDir()+" is in use; disk limits are sampled")
	wantIn(t, c.Must("health", "--health", agent.Health), "has been healthy", "1 of 3 usable", "left out", "sampled")

	makeReadOnly(t, sound)
	wantIn(t, c.WaitNode("n1", "unhealthy").Reason, "0 of its 3 work_dirs")
	sh(t, "rm %s/filler; mount -o remount,rw %s; mount -o remount,rw %s", full, readOnly, sound)
	for _, d := range []disk{full, readOnly, sound} {
		waitForDisk(c, d, "")
	}
	c.Must("run", "--", "true")
	waitUntilClean(t, full, readOnly, sound)
}

func TestAllThatATaskWritesIsOnItsDiskAndOutlivesAChangeOfWorkDirs(t *testing.T) {
	first, second := memoryDisk(t), memoryDisk(t)
	c, agent, ledger := startNode(t, first)
	job := c.Submit(c.WriteFile("job.yaml", `stages:
- {name: make, job_dir: 1MiB, command: 'echo kept >$RUNG_JOB_DIR/f; echo made >$RUNG_OUT/f'}
- name: use
  inputs: [make]
  job_dir: 1MiB
  mounts: ['`+ledger.Mount()+`']
  env: {LEDGER: `+ledger.Dir+`}
  command: |
    stat -c %d . /tmp /var/tmp $RUNG_IN $RUNG_OUT $RUNG_JOB_DIR | sort -u >$LEDGER/devices; echo own >/tmp/f
    `+harness.Gate("go")+`
    cat /tmp/f $(find $RUNG_IN -type f) >$RUNG_OUT/f
- {name: show, inputs: [use], job_dir: 1MiB, command: 'cat $(find $RUNG_IN -type f) $RUNG_JOB_DIR/f; stat -c %d .'}
`))
	testenv.Eventually(t, "the task to run", func() bool { return len(ledger.Lines("devices")) > 0 })
	if got := ledger.Lines("devices"); !slices.Equal(got, []string{first.device(t)}) {
		t.Errorf("its files are on %v, want %s", got, first.device(t))
	}

	// The sweep of a restarted agent takes garbage, and nothing else.
	agent.Kill()
	garbage := sh(t, "cd %s/rung-*; mkdir garbage; realpath garbage", first.workDir())
	agent.Start()
	testenv.Eventually(t, "the sweep", func() bool { _, err := os.Stat(garbage); return err != nil })
	agent.Stop()
	agent.Configure(ledger.Config() + "\n" + workDirs(second))
	agent.Start()
	waitForDisk(c, second, "")
	ledger.Open("go")
	c.Wait(job, "succeeded")
	wantIn(t, c.Must("logs", job, "show/0"), "own\nmade\nkept\n"+second.device(t))
	waitUntilClean(t, first, second)

	wantIn(t, c.Rung("run", "--disk", "1MiB", "--", "sh", "-c", "head -c 2M /dev/zero >/tmp/f; sleep 300").Stderr, "disk limit of 1MiB")
	image := imagetest.NewRegistry(t).Push(t, "app", imagetest.Busybox(t))
	wantIn(t, c.Rung("run", "--image", image, "--disk", "1MiB", "--", "sh", "-c", "head -c 2000000 /dev/zero >/f; sleep 300").Stderr, "disk limit of 1MiB")
	agent.Stop()
	sh(t, "%s stop-tasks --dir %s", filepath.Join(c.Bin, "rungd"), agent.Dir)
	if left := sh(t, "find %s %s -mindepth 1", first.workDir(), second.workDir()); left != "" {
		t.Errorf("stop-tasks left %s", left)
	}
}

func TestASweepSparesWhatAnotherNameOfTheDiskHolds(t *testing.T) {
	d := memoryDisk(t)
	alias := disk(filepath.Join(testenv.ShortDir(t), "alias"))
	sh(t, "ln -s %s %s", d, alias)
	c, _, ledger := startNode(t, d, alias)
	job := submit(c, ledger, "--count 2 --retries 0", "echo >>$LEDGER/up up; touch f; "+harness.Gate("go")+"; test -e f")
	testenv.Eventually(t, "both tasks", func() bool { return len(ledger.Lines("up")) == 2 })
	garbage := sh(t, "cd %s/rung-*; mkdir zz; realpath zz", d.workDir())
	testenv.Eventually(t, "the sweep", func() bool { _, err := os.Stat(garbage); return err != nil })
	ledger.Open("go")
	c.Wait(job, "succeeded")
}

func TestTheDirectoryBeneathADiskThatIsNotMountedIsNeverUsed(t *testing.T) {
	gone, sound := memoryDisk(t), memoryDisk(t)
	c, agent, _ := startNode(t, gone, sound)
	waitForDisk(c, gone, "")
	agent.Stop()
	sh(t, "umount -l %s", gone)
	agent.Start()
	waitForDisk(c, gone, "not mounted")
	wantIn(t, c.Must("run", "--", "stat", "-c", "%d", "."), sound.device(t))
	if left := sh(t, "ls -A %s", gone); left != "" {
		t.Errorf("the agent made %s beneath the mount point", left)
	}
	sh(t, "mount -t tmpfs -o size=64m new %s", gone)
	waitForDisk(c, gone, "")
}

func TestWorkDirsThatCannotWorkAreRefusedWithTheirLine(t *testing.T) {
	c := harness.New(t)
	for list, want := range map[string]string{"[disk1]": "absolute", "[/a, /a/]": "twice", "['/a,/b']": "as a list"} {
		file := c.WriteFile("agent.yaml", "name: n1\nwork_dirs: "+list+"\n")
		wantIn(t, c.Run(exec.Command(filepath.Join(c.Bin, "rungd"), "check-config", file)).Stderr, "agent.yaml:2", want)
	}
}

// A process that waits for a frozen file system cannot be killed, so this is not for a shared host.
func TestAHungDiskHoldsUpNoOtherAndComesBack(t *testing.T) {
	needGuest(t)
	hung, sound := smallLoopDisk(t), smallLoopDisk(t)
	c, agent, ledger := startNode(t, hung, sound)
	agent.Stop()
	agent.Configure(ledger.Config() + "\nhealth: {timeout: 3s}\n" + workDirs(hung, sound))
	agent.Start()
	writers := submit(c, ledger, "--count 2 --retries 0 --job-dir 1MiB", writer)
	testenv.Eventually(t, "two writers", func() bool { return len(ledger.Lines("writers")) == 2 })
	sh(t, "fsfreeze -f %s", hung)
	thaw := func() { _ = exec.Command("fsfreeze", "-u", string(hung)).Run() } // The second fails.
	defer thaw()
	waitForDisk(c, hung, "did not answer")
	wantIn(t, c.Must("run", "--job-dir", "1MiB", "--", "stat", "-c", "%d", "."), sound.device(t))
	wantIn(t, c.Rung("run", "--disk", "1MiB", "--", "sh", "-c", "head -c 2M /dev/zero >f; sleep 300").Stderr, "disk limit of 1MiB")
	thaw()
	waitForDisk(c, hung, "")
	ledger.Open("done")
	c.Wait(writers, "succeeded")
}
