package isolation

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/containerd/cgroups/v3"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/internal/cgroup"
)

// hog needs 128 MiB.
const hog = "dd if=/dev/zero of=/dev/null bs=128M count=1"

func sized(spec Spec, cpu resource.Millicores, memory resource.Bytes) Spec {
	spec.Room = resource.Room{CPU: cpu, Memory: memory}
	return spec
}

func TestRungIsNotChargedToATask(t *testing.T) {
	eachRuntime(t, func(_ *testing.T, r *rig, in func(Spec) Spec) {
		r.expect(in(sized(command("/bin/true"), resource.Core, 4*resource.MiB)), "")
	})
}

func TestAMemoryHogDiesWithItsLimitAndPeak(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		neighbour := r.ready(shell("echo ready; sleep 1000"))
		for _, script := range []string{hog, hog + " | cat"} {
			a := r.launch(in(sized(shell(script), resource.Core, 16*resource.MiB)))
			if o := r.expectEnd(a, OutOfMemory, 137, "limit of 16MiB (peak 1"); o.PeakMemory < 15*resource.MiB {
				t.Errorf("the peak is %s", o.PeakMemory)
			}
		}
		if neighbour.ended() {
			t.Errorf("its neighbour ended: %+v", neighbour.Outcome())
		}
	})
}

func TestWorkCannotTakeTheReserve(t *testing.T) {
	r := newRig(t, func(cfg *Config) { cfg.Room.Memory = 32 * resource.MiB })
	r.expectEnd(r.launch(shell(hog)), HostOutOfMemory, 137, "within its own limit of 256MiB")
	cleanup := shell(hog)
	cleanup.Reserve = true
	r.expect(cleanup, "")
}

func TestForkingStopsAtThePidsLimit(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		spec := in(shell("for i in $(seq 100); do sleep 1000 & echo; done"))
		spec.Pids = 20
		a := r.launch(spec)
		if o := r.wait(a); o.Cause != PidsLimit || !strings.Contains(o.Reason, "limit of 20 processes") || o.Written[0] != 19 {
			t.Errorf("got %+v", o)
		}
	})
}

// The cap holds on any host. How near a task comes to it depends on the host's load, so bench measures that.
func TestCPUIsCappedUnlessATaskMayBurst(t *testing.T) {
	r := newRig(t)
	spinner := func(burst bool) *Attempt {
		spec := sized(shell("while :; do :; done"), 50, 64*resource.MiB)
		spec.Burst = burst
		return r.launch(spec)
	}
	capped, bursting := spinner(false), spinner(true)
	testenv.Eventually(t, "both to spin", func() bool {
		return capped.group().Usage(0).Throttled > 500*time.Millisecond && bursting.group().Usage(0).CPU > 100*time.Millisecond
	})
	capped.Kill("enough")
	bursting.Kill("enough")
	if o := r.wait(capped); o.CPU > o.Ended.Sub(o.Started)/20+50*time.Millisecond {
		t.Errorf("0.05 CPU got %s in %s", o.CPU, o.Ended.Sub(o.Started))
	}
	if o := r.wait(bursting); o.Throttled != 0 {
		t.Errorf("a bursting task was throttled for %s", o.Throttled)
	}
}

func TestCPUWeightFollowsTheRequest(t *testing.T) {
	r := newRig(t)
	weight := func(cpu resource.Millicores) int {
		group := r.ready(sized(shell("echo ready; sleep 1000"), cpu, 64*resource.MiB)).group()
		text, err := os.ReadFile(group.CPU + map[bool]string{true: "/cpu.weight", false: "/cpu.shares"}[group.Unified])
		must(t, err)
		number, err := strconv.Atoi(strings.TrimSpace(string(text)))
		must(t, err)
		return number
	}
	if small, large := weight(250), weight(2000); large != 8*small {
		t.Errorf("0.25 CPU weighs %d and 2 CPU %d", small, large)
	}
}

func TestInitLeavesNoThreadInTheTasksCgroup(t *testing.T) {
	r := newRig(t)
	a := r.ready(shell("echo ready; exec sleep 1000"))
	for _, dir := range a.group().Dirs() {
		threads, err := os.ReadFile(dir + map[bool]string{true: "/cgroup.threads", false: "/tasks"}[r.node.Unified])
		if err != nil || len(strings.Fields(string(threads))) != 1 {
			t.Errorf("%s holds %q (%v)", dir, threads, err)
		}
	}
}

func TestStopGivesEveryProcessTermAndTheGracePeriod(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		a := r.ready(in(shell(`setsid sh -c 'trap "sleep 0.1; echo tidied; exit" TERM; echo ready; while :; do sleep 0.1; done' & wait`)))
		a.Stop("cancelled by alice")
		r.expectEnd(a, Stopped, 143, "cancelled by alice")
		if got := r.log(a, tasklog.Stdout); got != "ready\ntidied\n" {
			t.Errorf("got %q", got)
		}
	})
}

func TestATaskThatIgnoresTermIsKilled(t *testing.T) {
	r := newRig(t)
	const stubborn = `trap "" TERM; echo ready; sleep 1000 & sleep 1000`
	spec := shell(stubborn)
	spec.Grace = 50 * time.Millisecond
	a := r.ready(spec)
	a.Stop("first")
	r.expectEnd(a, Stopped, 137, "first")

	a = r.ready(shell(stubborn))
	a.Stop("first")
	a.Kill("second")
	r.expectEnd(a, Stopped, 137, "first")
}

func TestProcessesLeftByACommandEndWithIt(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		a := r.launch(in(shell("setsid sleep 1000 & (sleep 1000 &); exit 3")))
		r.expectEnd(a, Exited, 3, "")
		for _, dir := range a.group().Dirs() {
			if exists(dir) {
				t.Errorf("%s is left", dir)
			}
		}
	})
}

func TestOrphansAreReaped(t *testing.T) {
	// A process can be signalled until it is reaped.
	spec := shell("for i in $(seq 150); do orphan=$(true & echo $!); while kill -0 $orphan 2>/dev/null; do sleep 0.001; done; done; echo done")
	spec.Pids = 100
	newRig(t).expect(spec, "done")
}

// A process frozen on cgroup v1 is the one kind that a test can make survive KILL, and then let go.
func TestAProcessThatSurvivesKillIsReportedAsStuck(t *testing.T) {
	r := newRig(t, func(cfg *Config) { cfg.StuckAfter = 100 * time.Millisecond })
	if r.node.Unified {
		t.Skip("on cgroup v2 a frozen process can be killed")
	}
	own, _, err := cgroups.ParseCgroupFileUnified("/proc/self/cgroup")
	must(t, err)
	freezer, err := os.MkdirTemp("/sys/fs/cgroup/freezer"+own["freezer"], "rung-test-")
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	thaw := func() { must(t, cgroup.Write(freezer+"/freezer.state", "THAWED")) }
	a := r.ready(shell("echo ready; exec sleep 1000"))
	defer func() {
		thaw()
		a.Kill("over")
		r.wait(a)
		must(t, os.Remove(freezer))
	}()
	must(t, cgroup.Write(freezer+"/cgroup.procs", fmt.Sprint(a.group().Processes()[0])))
	must(t, cgroup.Write(freezer+"/freezer.state", "FROZEN"))
	testenv.Eventually(t, "the freeze", func() bool {
		state, _ := os.ReadFile(freezer + "/freezer.state")
		return string(state) == "FROZEN\n"
	})
	a.Kill("cancelled")
	testenv.Eventually(t, "the notice", func() bool { return isDone(a.Stuck()) })
	if a.ended() {
		t.Error("it ended while a process was left")
	}
	thaw()
	if o := r.wait(a); o.Cause != Stopped {
		t.Errorf("got %+v", o)
	}
}

// On cgroup v1 a thread of init's is in the group while it starts the command.
func TestATaskHasAllItsPidsFromItsFirstInstant(t *testing.T) {
	r, notExecutable := newRig(t), t.TempDir()+"/sh"
	write(t, notExecutable, "", 0o644)
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for range 50 {
				spec := ofJob("j", shell("/bin/true; exit"))
				if spec.Pids = 2; worker%2 == 0 { // The command is found only after a refusal.
					spec.Files, spec.Env = []File{{notExecutable, "sh"}}, []string{"PATH=.:/usr/bin:/bin"}
				}
				a, err := r.Start(spec)
				if err != nil {
					t.Error(err)
					return
				}
				if o := a.Outcome(); !o.Succeeded() || a.Forget() != nil {
					t.Errorf("got %+v", o)
					return
				}
			}
		})
	}
	workers.Wait()
}

func TestACommandWithFewPidsStartsOnAHostThatForbidsTracing(t *testing.T) {
	r := newRig(t)
	// The spares were made on other threads, without the filter.
	testenv.Eventually(t, "the spares to be made", func() bool {
		r.pool.mu.Lock()
		defer r.pool.mu.Unlock()
		return !r.pool.refilling[""]
	})
	for sb := r.pool.take(fit{}); sb != nil; sb = r.pool.take(fit{}) {
		sb.process.kill()
	}
	const call = 0 // its offset in struct seccomp_data
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: call},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PTRACE, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // Init inherits this thread's filter, and the thread ends with the test.
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Fatal("cannot set a seccomp filter:", errno)
	}
	spec := selfSpec(t, "trace")
	spec.Pids = 500
	r.expect(spec, unix.EPERM.Error())
}
