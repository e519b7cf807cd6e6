package isolation

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/internal/wire"
)

func (r *rig) restart() Recovery {
	r.t.Helper()
	must(r.t, r.Close())
	return r.reopen()
}

func (r *rig) only(recovery Recovery) *Attempt {
	r.t.Helper()
	if len(recovery.Attempts) != 1 {
		r.t.Fatalf("recovered %+v; want one attempt", recovery)
	}
	return recovery.Attempts[0]
}

// gated starts a task that goes on to the script once it is let through, with or without an agent.
func (r *rig) gated(spec Spec) (a *Attempt, letThrough func()) {
	spec.Argv[2] = "mkfifo gate; echo ready; read x <gate; " + spec.Argv[2]
	a = r.ready(spec)
	return a, func() { must(r.t, os.WriteFile(a.sandbox.dir()+"/"+wire.Work+"/gate", []byte("\n"), 0)) }
}

func (r *rig) identity(a *Attempt) (id identity) {
	data, err := os.ReadFile(a.sandbox.dir() + "/" + identityFile)
	must(r.t, errors.Join(err, json.Unmarshal(data, &id)))
	return id
}

// awaitExit stands in for the process that would inherit an init, and reap it, if its agent had really died.
func (r *rig) awaitExit(a *Attempt) {
	if process, found := findInit(a.sandbox.dir(), r.boot); found {
		defer process.close()
		must(r.t, errors.Join(process.pidfd.SetReadDeadline(time.Now().Add(testenv.Patience)), process.wait()))
	}
}

func edit(t *testing.T, path, from, to string) {
	data, err := os.ReadFile(path)
	if err != nil || !strings.Contains(string(data), from) {
		t.Fatalf("%s lacks %q: %v", path, from, err)
	}
	must(t, os.WriteFile(path, []byte(strings.Replace(string(data), from, to, 1)), 0))
}

func TestARunningTaskIsAdopted(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		spec := in(shell("echo after; exit 7"))
		spec.Note = []byte{0, 255, '\n'}
		_, letThrough := r.gated(spec)
		a := r.only(r.restart())
		if a.ended() || a.Key != spec.Key || string(a.Note) != string(spec.Note) {
			t.Fatalf("got %q with note %q; ended: %v", a.Key, a.Note, a.ended())
		}
		letThrough()
		if got := r.log(a, tasklog.Stdout); got != "ready\nafter\n" {
			t.Errorf("got %q", got)
		}
		r.expectEnd(a, Exited, 7, "")
		must(t, a.Forget())
		r.expectNothingLeft()
	})
}

func TestATaskThatEndsWhileTheAgentIsDownKeepsItsOutcomeUntilForgotten(t *testing.T) {
	r := newRig(t)
	a, letThrough := r.gated(shell("echo after; echo 42 >/run/task/out/x; exit 7"))
	must(t, r.Close())
	letThrough()
	r.awaitExit(a)
	for range 2 {
		a = r.only(r.restart())
		r.expectEnd(a, Exited, 7, "")
		out, err := a.Out()
		must(t, err)
		if text, err := out.ReadFile("x"); string(text) != "42\n" || r.log(a, tasklog.Stdout) != "ready\nafter\n" {
			t.Errorf("got %q, %v, %q", text, err, r.log(a, tasklog.Stdout))
		}
		out.Close()
	}
	a.Release()
	a = r.only(r.restart())
	if _, err := a.Out(); err == nil || a.Outcome().ExitCode != 7 {
		t.Errorf("after its release: %v, %+v", err, a.Outcome())
	}
	must(t, a.Forget())
	r.expectNothingLeft()
}

func TestTheTimeLimitHoldsWithoutTheAgent(t *testing.T) {
	r := newRig(t)
	spec := command("sleep", "1000")
	spec.TimeLimit = 300 * time.Millisecond
	a := r.launch(spec)
	must(t, r.Close())
	r.awaitExit(a)
	r.expectEnd(r.only(r.reopen()), TimeLimit, 143, "time limit of 300ms")
}

func TestKillingInitEndsTheTaskAsTheNodesFault(t *testing.T) {
	r := newRig(t)
	a := r.ready(shell("echo ready; sleep 1000 & sleep 1000"))
	must(t, unix.Kill(r.identity(a).PID, unix.SIGKILL))
	if o := r.expectEnd(a, NodeFault, -1, "init process was killed"); o.Written[0] != 6 || exists(a.group().Pids) {
		t.Errorf("got %+v; its cgroup is left: %v", o, exists(a.group().Pids))
	}
	a = r.only(r.restart())
	r.expectEnd(a, NodeFault, -1, "init process was killed")
	must(t, a.Forget())
	r.expectNothingLeft()
}

func TestAPidThatIsNowAnothersIsNeverSignalled(t *testing.T) {
	for _, reboot := range []bool{false, true} {
		t.Run(fmt.Sprint("reboot=", reboot), func(t *testing.T) {
			r := newRig(t)
			a := r.ready(shell("echo ready; sleep 1000"))
			must(t, r.Close())
			id := r.identity(a)
			must(t, unix.Kill(id.PID, unix.SIGKILL))
			r.awaitExit(a)

			bystander := exec.Command("cat")
			input, err := bystander.StdinPipe()
			must(t, errors.Join(err, bystander.Start()))
			must(t, saveIdentity(a.sandbox.dir(), bystander.Process.Pid, r.boot))
			if path := a.sandbox.dir() + "/" + identityFile; reboot {
				edit(t, path, r.boot, "earlier")
				edit(t, r.dirs.record(a.Key), r.boot, "earlier")
			} else {
				edit(t, path, `"Start":"`, `"Start":"1`)
			}
			a = r.only(r.reopen())
			r.expectEnd(a, Lost, -1, map[bool]string{true: "rebooted", false: "was killed"}[reboot])
			a.Kill("too late")
			must(t, a.Forget())
			r.expectNothingLeft()
			must(t, errors.Join(input.Close(), bystander.Wait()))
		})
	}
}

func TestADamagedRecordIsSetAsideAndTheOthersRecovered(t *testing.T) {
	r := newRig(t)
	sleeper := func() *Attempt { return r.ready(shell("echo ready; sleep 1000")) }
	good, cut, garbage := sleeper(), sleeper(), sleeper()
	must(t, os.Truncate(r.dirs.record(cut.Key), 20))
	write(t, r.dirs.record(garbage.Key), "\x00\xff", 0o600)
	recovery := r.restart()
	if a := r.only(recovery); a.Key != good.Key || a.ended() || len(recovery.damaged) != 2 {
		t.Fatalf("got %+v", recovery)
	}
	if !exists(recovery.damaged[0].Path) || exists(cut.group().Pids) || exists(garbage.group().Pids) {
		t.Error("a damaged record is gone, or its task still runs")
	}
}

func TestADamagedRecordStaysUntilItsLossIsNoted(t *testing.T) {
	r := newRig(t)
	write(t, r.dirs.record("garbage"), "\x00\xff", 0o600)
	must(t, r.Close())
	failing, full := r.cfg, errors.New("the disk is full")
	failing.NoteDamage = func() error { return full }
	if _, _, err := Open(failing); !errors.Is(err, full) {
		t.Errorf("Open: %v", err)
	}
	if recovery := r.reopen(); len(recovery.damaged) != 1 {
		t.Errorf("the next start found %+v", recovery)
	}
}

func TestANewerRecordIsRefusedUntouched(t *testing.T) {
	r := newRig(t)
	a := r.ready(shell("echo ready; sleep 1000"))
	must(t, r.Close())
	edit(t, r.dirs.record(a.Key), `"Version":1`, `"Version":2`)
	if _, _, err := Open(r.cfg); !errors.Is(err, wire.ErrNewer) {
		t.Errorf("got %v", err)
	}
	edit(t, r.dirs.record(a.Key), `"Version":2`, `"Version":1`)
	if r.only(r.reopen()).ended() {
		t.Error("the task was ended")
	}
}

func TestAnAttemptThatNeverReachedItsInitIsDropped(t *testing.T) {
	r := newRig(t)
	sb, err := r.newSandbox("")
	must(t, err)
	must(t, wire.CreateRecord(r.dirs.record("unsent"), r.drafts.take(), wire.Record{Boot: r.boot, Sandbox: sb.id}))
	sb.assign(r.newAttempt("unsent", wire.Record{}))
	if recovery := r.restart(); len(recovery.Attempts) != 0 {
		t.Errorf("got %+v", recovery.Attempts[0].Outcome())
	}
	r.expectNothingLeft()
}

func TestARestartWithLessRoomKillsNothing(t *testing.T) {
	r := newRig(t)
	_, letThrough := r.gated(shell(hog))
	r.cfg.Room = resource.Room{CPU: 500, Memory: 32 * resource.MiB}
	a := r.only(r.restart())
	letThrough()
	r.expectEnd(a, Exited, 0, "")
	testenv.Eventually(t, "the smaller room to hold", func() bool { return r.wait(r.launch(shell(hog))).Cause == HostOutOfMemory })
}

func TestDestroyEndsRunningTasks(t *testing.T) {
	r := newRig(t)
	r.ready(shell("echo ready; sleep 1000"))
	if err := Wipe(r.cfg.Dir); err == nil {
		t.Error("a host that is open was wiped")
	}
	must(t, r.Destroy())
	r.expectNothingLeft()
}

// playAgent runs tasks until it is killed. Each notes its start in a file, and the agent notes each outcome.
func playAgent() error {
	var cfg Config
	if err := json.Unmarshal([]byte(os.Args[1]), &cfg); err != nil {
		return err
	}
	host, recovery, err := Open(cfg)
	if err != nil {
		return err
	}
	ledger := os.Args[2]
	for _, a := range recovery.Attempts {
		go noteOutcome(a, ledger)
	}
	fmt.Println("open")
	var workers sync.WaitGroup
	for worker := range 3 {
		workers.Go(func() {
			for i := range 1000 {
				spec := shell(`echo $0 >>` + ledger + `/started; echo $0; exit 7`)
				spec.Key, spec.Job = fmt.Sprint(os.Getpid(), "-", worker, "-", i), []string{"", "j", "j"}[worker]
				spec.Argv, spec.Mounts = append(spec.Argv, spec.Key), []Mount{{Path: ledger, Writable: true}}
				a, err := host.Start(spec)
				if err != nil {
					panic(err)
				}
				noteOutcome(a, ledger)
			}
		})
	}
	workers.Wait()
	return nil
}

func noteOutcome(a *Attempt, ledger string) {
	o := a.Outcome()
	chunk, _ := tasklog.Read(a.logDir(), tasklog.Stdout, 0, make([]byte, 64))
	draft := ledger + "/draft-" + a.Key
	err := os.WriteFile(draft, fmt.Appendf(nil, "%s %d %s", o.Cause, o.ExitCode, chunk.Data), 0o600)
	if err := errors.Join(err, os.Rename(draft, ledger+"/ended-"+a.Key), a.Forget()); err != nil {
		panic(err)
	}
}

func TestKillingTheAgentAtAnyMomentLosesAndRepeatsNothing(t *testing.T) {
	r := newRig(t)
	must(t, r.Close())
	ledger := mkdir(t, testenv.ShortDir(t), 0o777)
	cfg, err := json.Marshal(map[string]string{"Dir": r.cfg.Dir, "LogDir": r.cfg.LogDir, "InitPath": r.cfg.InitPath})
	must(t, err)
	for round := range 25 {
		agent := exec.Command("/proc/self/exe", string(cfg), ledger)
		agent.Env, agent.Stderr = []string{roleVariable + "=agent"}, os.Stderr
		said, err := agent.StdoutPipe()
		must(t, errors.Join(err, agent.Start()))
		if ended := count(ledger + "/ended-*"); round%5 != 0 {
			_, err = said.Read(make([]byte, 1))
			must(t, err)
			testenv.Eventually(t, "some progress", func() bool { return round%2 == 0 || count(ledger+"/ended-*") > ended })
		}
		time.Sleep(rand.N(40 * time.Millisecond))
		must(t, agent.Process.Kill())
		if err := agent.Wait(); agent.ProcessState.Exited() {
			t.Fatalf("the agent ended by itself: %v", err)
		}
	}
	testenv.Eventually(t, "every init to end without its agent", func() bool { return len(inits()) == 0 })
	recovery := r.reopen()
	for _, a := range recovery.Attempts {
		noteOutcome(a, ledger)
	}
	started, err := os.ReadFile(ledger + "/started")
	must(t, err)
	keys := strings.Fields(string(started))
	for _, key := range keys {
		if got, err := os.ReadFile(ledger + "/ended-" + key); string(got) != "exited 7 "+key+"\n" {
			t.Errorf("%s: %q, %v", key, got, err)
		}
	}
	if ended := count(ledger + "/ended-*"); ended != len(keys) || len(recovery.damaged) > 0 {
		t.Errorf("%d starts, %d outcomes, damaged: %v", len(keys), ended, recovery.damaged)
	}
	r.expectNothingLeft()
}
