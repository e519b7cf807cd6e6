package isolation

import (
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

func ofJob(job string, spec Spec) Spec {
	spec.Job = job
	return spec
}

// awaitIdle waits until an attempt's sandbox is idle or gone.
func (r *rig) awaitIdle(a *Attempt) {
	testenv.Eventually(r.t, "the sandbox to be recycled", func() bool {
		r.pool.mu.Lock()
		defer r.pool.mu.Unlock()
		_, alive := r.pool.all[a.sandbox]
		return !alive || slices.Contains(r.pool.idle, a.sandbox)
	})
}

func TestASandboxIsReusedWithinOneJobOnly(t *testing.T) {
	r := newRig(t)
	sandboxOf := func(job string) string {
		a := r.launch(ofJob(job, command("true")))
		r.expectEnd(a, Exited, 0, "")
		must(t, a.Forget())
		return a.record.Sandbox
	}
	var last string
	testenv.Eventually(t, "a reuse", func() bool {
		before := last
		last = sandboxOf("one")
		return last == before
	})
	if alone := sandboxOf(""); sandboxOf("two") == last || sandboxOf("") == alone {
		t.Error("a sandbox was shared between jobs")
	}
}

func TestTheNextAttemptFindsNothingOfTheLast(t *testing.T) {
	for name, follows := range map[string]func(string, Spec) Spec{
		"in one job": ofJob, "in the user's next job": ofUser,
	} {
		t.Run(name, func(t *testing.T) { expectNothingFound(t, follows) })
	}
}

func expectNothingFound(t *testing.T, follows func(string, Spec) Spec) {
	r := newRig(t)
	files := []File{{write(t, t.TempDir()+"/f", "kept", 0o644), "f"}}
	for _, script := range []string{
		"mkdir d; touch d/a .b", "touch /tmp/a", "touch /var/tmp/a", "touch /run/task/out/a", "touch /dev/shm/a", "touch /dev/mqueue/a",
		"ipcmk -M 4096", "ipcmk -S 1", "ipcmk -Q", "chmod 0 .", "chmod 777 /run/task/out", "sleep 1000 &", hog,
	} {
		first := follows(script, shell(script))
		first.Files = files
		a := r.launch(first)
		r.expectEnd(a, Exited, 0, "")
		must(t, a.Forget())
		r.awaitIdle(a)

		next := follows(script, shell(`find . /tmp /var/tmp /run/task/out /dev/shm /dev/mqueue -mindepth 1; cat f; echo
			stat -c %a . /run/task/out; cat /proc/sysvipc/* | wc -l; set -- /proc/[0-9]*; echo $#`))
		next.Files = files
		a = r.launch(next)
		if got, o := r.log(a, 0), r.wait(a); got != "./f\nkept\n755\n755\n3\n1\n" || o.PeakMemory > 32*resource.MiB {
			t.Errorf("after %q the next found %q, with a peak of %s", script, got, o.PeakMemory)
		}
	}
}

func TestAReplacedFileIsNotServedFromAnOldSandbox(t *testing.T) {
	r := newRig(t)
	source := t.TempDir() + "/f"
	for _, text := range []string{"old", "new"} {
		must(t, os.Rename(write(t, source+".new", text, 0o644), source))
		spec := ofJob("j", command("cat", "f"))
		spec.Files = []File{{source, "f"}}
		r.expect(spec, text)
	}
}

func TestAMountUnderTmpIsThereForEveryAttempt(t *testing.T) {
	r := newRig(t)
	file := write(t, mkdir(t, t.TempDir(), 0o755)+"/f", "there", 0o644)
	for range 2 {
		spec := ofJob("j", command("cat", file))
		spec.Mounts = []Mount{{Path: filepath.Dir(file)}}
		a := r.launch(spec)
		r.expectEnd(a, Exited, 0, "")
		must(t, a.Forget())
		r.awaitIdle(a)
	}
}

// inits lists the living init processes. The tests have a PID namespace to themselves.
func inits() []int {
	var pids []int
	names, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, name := range names {
		if comm, _ := os.ReadFile(name); string(comm) == "rung-init\n" {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func count(pattern string) int {
	names, _ := filepath.Glob(pattern)
	return len(names)
}

func (r *rig) expectNothingLeft() {
	r.t.Helper()
	must(r.t, r.Close())
	testenv.Eventually(r.t, "every init to end", func() bool { return len(inits()) == 0 })
	patterns := []string{r.dirs.records() + "/*", r.dirs.sandboxes() + "/*"}
	for _, dir := range r.node.Dirs() {
		patterns = append(patterns, dir+"/*/*/cgroup.procs")
	}
	for _, pattern := range patterns {
		if left, _ := filepath.Glob(pattern); len(left) > 0 {
			r.t.Errorf("left behind: %v", left)
		}
	}
}

var manyAttempts = flag.Int("attempts", 200, "how many attempts pass through in the test for leaks")

func TestManyAttemptsLeaveNothingBehind(t *testing.T) {
	r := newRig(t)
	must(t, r.Close())
	descriptors, goroutines := count("/proc/self/fd/*"), runtime.NumGoroutine()
	r.reopen()
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for i := range *manyAttempts / 4 {
				spec := ofJob("j", [...]Spec{command("nosuch"), shell("touch a /run/task/out/b"), command("sleep", "1000"), command("true"), command("true")}[i%5])
				a, err := r.Start(spec)
				if err != nil {
					t.Error(err)
					return
				}
				if i%5 == 2 {
					a.Stop("cancelled")
				}
				if o, want := a.Outcome(), [...]Cause{CannotStart, Exited, Stopped, Exited, Exited}[i%5]; o.Cause != want || a.Forget() != nil {
					t.Errorf("%v: %+v", spec.Argv, o)
				}
			}
		})
	}
	workers.Wait()
	r.expectNothingLeft()
	testenv.Eventually(t, "descriptors and goroutines to be back", func() bool {
		return count("/proc/self/fd/*") <= descriptors && runtime.NumGoroutine() <= goroutines
	})
	if logs := count(r.cfg.LogDir + "/*"); logs != 0 {
		t.Errorf("silent tasks made %d entries in the log directory", logs)
	}
}

func TestARunningTaskCostsLittleMemoryAndNoThread(t *testing.T) {
	const tasks = 40
	r := newRig(t)
	r.output(command("true"))
	threads := count("/proc/self/task/*")
	for range tasks {
		r.ready(shell("echo ready; exec sleep 1000"))
	}
	if more := count("/proc/self/task/*") - threads; more > tasks/4 {
		t.Errorf("%d tasks took %d more threads", tasks, more)
	}
	var total resource.Bytes
	for _, pid := range inits() {
		rollup, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/smaps_rollup")
		must(t, err)
		_, rest, _ := strings.Cut(string(rollup), "\nPss:")
		kib, err := strconv.Atoi(strings.Fields(rest)[0])
		must(t, err)
		total += resource.Bytes(kib) * resource.KiB
	}
	if t.Logf("%s a task", total/tasks); total == 0 || total/tasks > 2_000_000 {
		t.Error("that is not under 2 MB")
	}
}
