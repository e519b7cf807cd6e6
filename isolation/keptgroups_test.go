package isolation

import (
	"os"
	"slices"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

func TestAUsersNextJobHasItsOwnLimitsAndAccounting(t *testing.T) {
	r := newRig(t)
	job := func(script string, change func(*Spec)) Spec {
		spec := ofUser("ann", shell(script))
		spec.Room.CPU = 2000
		change(&spec)
		return spec
	}
	busy := func() Spec { return job("i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done", func(*Spec) {}) }
	for name, change := range map[string]func(*Spec){
		"the same limits": func(*Spec) {},
		"other limits":    func(s *Spec) { s.Pids = 77 },
		"the reserve":     func(s *Spec) { s.Reserve = true },
		"a missing mount": func(s *Spec) { s.Mounts = []Mount{{Path: "/no/such"}} },
	} {
		var first, next *Attempt
		testenv.Eventually(t, "an init to be used again", func() bool {
			first = r.pass(busy())
			next = r.launch(job(":", change))
			r.wait(next)
			must(t, next.Forget())
			r.awaitIdle(next)
			return first.sandbox == next.sandbox
		})
		if before, now := first.Outcome(), next.Outcome(); now.CPU > before.CPU/4 || now.Succeeded() == (name == "a missing mount") {
			t.Errorf("with %s, after %+v, a task that did nothing had %+v", name, before, now)
		}
	}
	testenv.Eventually(t, "every group to go", func() bool { return len(r.node.pool(false).Names())+len(r.node.pool(true).Names()) == 0 })
}

func TestAKeptGroupServesTheUsersNextJobUnderANewName(t *testing.T) {
	r := newRig(t)
	if !r.node.CanRefresh() {
		t.Skip("memory shares its cgroup with the other controllers")
	}
	running := func() (*Attempt, os.FileInfo) {
		a := r.ready(ofUser("ann", shell("echo ready; exec sleep 1000")))
		info, err := os.Stat(a.group().Pids)
		must(t, err)
		a.Kill("seen")
		r.wait(a)
		must(t, a.Forget())
		r.awaitIdle(a)
		return a, info
	}
	testenv.Eventually(t, "a group to be kept", func() bool {
		first, before := running()
		next, after := running()
		if exists(first.group().Pids) || first.group() == next.group() {
			t.Fatalf("%s has outlived its job", first.group().Pids)
		}
		return os.SameFile(before, after)
	})
}

func TestARestartRemovesAGroupThatHasNoSandbox(t *testing.T) {
	r := newRig(t)
	running := r.ready(shell("echo ready; exec sleep 1000"))
	must(t, r.Close())
	// An agent that is killed during a rebuild leaves this.
	must(t, os.Mkdir(r.node.pool(false).Child("renamed").Pids, 0o711))
	r.reopen()
	if got := r.node.pool(false).Names(); !slices.Equal(got, []string{running.record.Sandbox}) {
		t.Errorf("the groups are %q, want only %s", got, running.record.Sandbox)
	}
}

func TestASandboxDoesNotShowAJobDirectoryThatWasReplaced(t *testing.T) {
	r := newRig(t)
	for range 3 {
		dir, err := r.MakeJobDir("job", "")
		must(t, err)
		spec := ofJob("j", command("touch", JobDir+"/file"))
		spec.JobDir = dir
		r.pass(spec)
		must(t, r.RemoveJobDir("job"))
	}
}
