package isolation

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/internal/uptime"
	"github.com/rung/rung/isolation/internal/wire"
)

// readyWithLease launches a script that prints "ready" first, and renews its lease until it has. The lease is an hour
// long, and ends soon after that.
func (r *rig) readyWithLease(spec Spec) *Attempt {
	r.t.Helper()
	for left := time.Second; ; left *= 2 {
		spec.Key, spec.Lease = spec.Key+"x", &Lease{From: uptime.Now() + left - time.Hour, Length: time.Hour}
		a := r.launch(spec)
		testenv.Eventually(r.t, "the task to be ready", func() bool {
			a.Renew(uptime.Now() + left - time.Hour)
			return a.ended() || r.written(a) > 0
		})
		// On a slow host the lease can end before the start.
		if !a.ended() || a.Outcome().Cause != Lost {
			return a
		}
		must(r.t, a.Forget())
	}
}

// paused asks the kernel.
func paused(a *Attempt) bool {
	group := a.group()
	if group.Unified {
		events, _ := os.ReadFile(group.Pids + "/cgroup.events") // It is absent once the attempt has ended.
		return strings.Contains(string(events), "frozen 1")
	}
	pids := group.Processes()
	for _, pid := range pids {
		status, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "status")) // It may have just ended.
		// A parent in vfork waits for its stopped child.
		if !regexp.MustCompile(`State:\s+[TZD]`).Match(status) {
			return false
		}
	}
	return len(pids) > 0
}

func (r *rig) awaitPause(a *Attempt) {
	r.t.Helper()
	testenv.Eventually(r.t, "the pause", func() bool { return paused(a) })
}

func (r *rig) written(a *Attempt) int64 {
	size, err := tasklog.Size(a.logDir(), tasklog.Stdout)
	must(r.t, err)
	return size
}

// outlast lets a neighbour's time limit pass.
func (r *rig) outlast(wait time.Duration) {
	clock := command("sleep", "600")
	clock.TimeLimit = wait
	r.wait(r.launch(clock))
}

func TestInitPausesAllOfATaskWhoseLeaseEndsWithoutTheAgent(t *testing.T) {
	t.Parallel()
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		a := r.readyWithLease(in(shell(`echo ready; for i in 1 2 3; do setsid sh -c 'while :; do /bin/echo; sleep 0.01; done' & done; wait`)))
		must(t, r.Close())
		r.awaitPause(a)

		a = r.reopen().Attempts[0]
		r.outlast(100 * time.Millisecond) // Its last words reach the log.
		before := r.written(a)
		a.Renew(uptime.Now() - time.Hour) // This one was too long on its way.
		r.outlast(300 * time.Millisecond)
		if !a.Leased() || !paused(a) || r.written(a) != before {
			t.Fatalf("it went on after a restart and a late renewal: %d bytes, and %d before", r.written(a), before)
		}
		a.Renew(uptime.Now())
		testenv.Eventually(t, "the task to go on", func() bool { return r.written(a) > before })
	})
}

func TestAShellWithJobControlDoesNotSeeAPause(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.readyWithLease(command("bash", "-c", `set -m; sh -c 'echo ready; until [ -e go ]; do sleep 0.05; done'; echo $?`))
	for range 5 {
		r.awaitPause(a)
		a.Renew(uptime.Now() + 300*time.Millisecond - time.Hour)
		r.outlast(50 * time.Millisecond)
	}
	a.Renew(uptime.Now())
	must(t, os.WriteFile(filepath.Join(r.dirs.sandbox(a.record.Sandbox), wire.Work, "go"), nil, 0o644))
	if log := r.log(a, tasklog.Stdout); log != "ready\n0\n" {
		t.Errorf("got %q", log)
	}
}

func TestAPauseDoesNotCountTowardsTheTimeLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *Config) { c.StuckAfter = 2 * time.Second })
	spec := shell(`echo ready; sleep 600`)
	spec.TimeLimit, spec.Grace = testenv.Brief, 0
	a := r.readyWithLease(spec)
	r.awaitPause(a)
	pause := testenv.Brief + 2*time.Second
	r.outlast(pause)
	if !paused(a) || isDone(a.Stuck()) {
		t.Fatal("its time limit ended it during the pause")
	}
	a.Renew(uptime.Now())
	if o := r.wait(a); o.Cause != TimeLimit || o.Ended.Sub(o.Started) < pause+spec.TimeLimit {
		t.Errorf("got %+v", o)
	}
}

func TestAPausedTaskCanBeKilledAndIsStoppedOnlyWhenItGoesOn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const script = `trap 'echo term; exit 3' TERM; echo ready; sleep 600 & wait`
	killed, stopped := r.readyWithLease(shell(script)), r.readyWithLease(shell(script))
	r.awaitPause(killed)
	r.awaitPause(stopped)
	if _, err := stopped.Exec(r.ctx(), ExecSpec{Argv: []string{"true"}}); err == nil || !strings.Contains(err.Error(), "paused") {
		t.Errorf("a command beside a paused task: %v", err)
	}
	stopped.Stop("asked")
	killed.Kill("replaced")
	r.expectEnd(killed, Stopped, 137, "replaced")
	if r.outlast(300 * time.Millisecond); !paused(stopped) {
		t.Fatal("a stop let the task run without a lease")
	}
	stopped.Renew(uptime.Now())
	r.expectEnd(stopped, Stopped, 3, "asked")
}

func TestATaskWhoseLeaseHasEndedDoesNotStart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	spec := shell("echo ran")
	spec.Lease = &Lease{From: uptime.Now() - time.Hour, Length: time.Hour}
	a := r.launch(spec)
	if r.expectEnd(a, Lost, -1, "lease"); r.log(a, tasklog.Stdout) != "" {
		t.Error("it ran")
	}
}
