package agent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/testenv"
)

func TestARestartedAgentAdoptsRunningTasksAndReportsThoseThatEnded(t *testing.T) {
	r := newRig(t, func(r *rig) { r.options.Config.FileCacheSize = 0 })
	r.rm.locked(func() { r.rm.tars[""] = tarOf(map[string]string{"s/0/in": "input\n"}) })
	data, items := r.rm.serve(map[string]string{"data/f": "file\n"}), r.rm.serve(map[string]string{"items": "{}\n{\"RUNG_ITEM\":\"one\"}\n"})
	lasting := r.assign("await go; cat data/f $RUNG_IN/s/0/in", withFile("data", data), func(a *api.Assignment) {
		a.Stage.Inputs, a.Stage.Items = []string{"s/*/in"}, items
	})
	brief := r.assign("await down; echo last words; signal ending; exit 9")
	queued := r.assign("signal ran", func(a *api.Assignment) { a.Stage.Inputs = []string{"s/*/in"} })
	r.started(lasting, brief)
	first := r.rm.hellos[0]
	r.stop()
	r.signal("down")
	r.await("ending")

	hello := r.start()
	if held := heldIn(hello); len(held) != 2 || !held[lasting.Serial] || !held[brief.Serial] || hello.GetRecordsDamaged() {
		t.Errorf("the hello is %v, and attempt %d was only queued", hello, queued.Serial)
	}
	equal(t, "the instance", hello.GetInstance(), first.GetInstance())
	equal(t, "the exit code", r.endsAs(brief, api.Cause_CAUSE_EXITED).GetResult().GetExitCode(), 9)
	equal(t, "the log", r.logs(&api.LogRequest{Attempt: brief}).stdout, "last words\n")

	// This prunes the cache of all that is not in use. The next needs the adopted attempt's room too.
	r.succeeds(r.assign("true", withFile("other", r.rm.serve(map[string]string{"other": ""}))))
	whole := r.assign("test -e "+r.shared+"/go", func(a *api.Assignment) { a.Stage.Size.Millicores *= 2 })
	r.succeeds(r.assign("true", asCleanup))
	r.signal("go")
	equal(t, "the output", r.succeeds(lasting), "file\ninput\n")
	equal(t, "the item", r.ended(lasting).GetResult().GetItem(), "one")
	r.succeeds(whole)
	r.holdsNothing()
	testenv.Eventually(t, "the cache to empty", func() bool { return r.agent.files.Size() == 0 })
	equal(t, "whether the void attempt ran", exists(filepath.Join(r.shared, "ran")), false)
}

func TestOutputIsStoredAgainAfterARestart(t *testing.T) {
	r := newRig(t, func(r *rig) { r.rm.withhold = true })
	id := r.assign("echo kept > $RUNG_OUT/f")
	r.ended(id)
	r.stop()
	r.rm.locked(func() { clear(r.rm.outputs); clear(r.rm.ended); r.rm.withhold = false })
	r.start()
	r.succeeds(id)
	r.rm.locked(func() { equal(t, "the output", r.rm.outputs[id.Serial]["f"], "kept\n") })
	r.holdsNothing()
}

func TestTheRMIsToldOfLostRecordsUntilItHasHeard(t *testing.T) {
	r := newRig(t)
	id := r.assign("await never")
	r.started(id)
	r.stop()
	records, _ := filepath.Glob(filepath.Join(r.agent.dirs.tasks, "*", id.Key()))
	equal(t, "the number of records", len(records), 1)
	r.must(os.WriteFile(records[0], []byte("garbage"), 0o600))
	unheard, err := Open(r.options)
	r.must(err)
	r.must(unheard.close())

	equal(t, "records damaged", r.start().GetRecordsDamaged(), true)
	<-r.agent.Welcomed()
	equal(t, "records damaged", r.restartRM().GetRecordsDamaged(), false)
}

func TestDestroyEndsTasksAndKeepsTheIdentity(t *testing.T) {
	r := newRig(t)
	r.assign("signal running; exec sleep 4242", withFile("f", r.rm.serve(map[string]string{"f": ""})))
	sleeping := func() bool {
		commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range commands {
			if command, _ := os.ReadFile(path); string(command) == "sleep\x004242\x00" {
				return true
			}
		}
		return false
	}
	testenv.Eventually(t, "the task", sleeping)
	r.must(r.agent.Destroy())
	r.stop()
	equal(t, "whether the task lives", sleeping(), false)
	equal(t, "whether the cache exists", exists(r.agent.dirs.files), false)
	if r.agent.Alive(t.Context()) == nil {
		t.Error("a destroyed agent says that it is alive")
	}
	hello := r.start()
	equal(t, "the instance", hello.GetInstance(), r.rm.hellos[0].GetInstance())
	equal(t, "records damaged", hello.GetRecordsDamaged(), true)
}

func TestADirectoryThatIsNotTheAgentsToTakeIsLeftUntouched(t *testing.T) {
	r := newRig(t)
	refused := func(dir string, words ...string) {
		t.Helper()
		options := r.options
		options.Dir = dir
		if second, err := Open(options); err == nil {
			t.Errorf("opened %s: %v", dir, second.Destroy())
		} else {
			r.has(err.Error(), words...)
		}
	}
	refused(r.options.Dir, r.options.Dir)
	r.succeeds(r.assign("test -S /run/rung/rm.sock"))

	home := t.TempDir()
	r.must(os.MkdirAll(filepath.Join(home, "files", "thesis"), 0o700))
	refused(home, "is not an agent's directory")
	r.must(os.WriteFile(filepath.Join(home, "node.json"), []byte(`{"version":2}`), 0o600))
	refused(home, "format 2", "upgrade")
	left, _ := filepath.Glob(filepath.Join(home, "*"))
	equal(t, "the number of entries", len(left), 2)
	equal(t, "whether the thesis exists", exists(filepath.Join(home, "files", "thesis")), true)
}
