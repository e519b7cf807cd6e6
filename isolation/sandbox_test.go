package isolation

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/internal/testenv"
)

// eachRuntime runs a test on the host runtime, and in an image made from busybox.
func eachRuntime(t *testing.T, test func(t *testing.T, r *rig, in func(Spec) Spec)) {
	t.Run("host", func(t *testing.T) { test(t, newRig(t), func(spec Spec) Spec { return spec }) })
	t.Run("image", func(t *testing.T) {
		image := busyboxImage(t)
		test(t, newRig(t), func(spec Spec) Spec { spec.Image = image; return spec })
	})
}

func write(t testing.TB, path, text string, mode os.FileMode) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), mode))
	return path
}

func mkdir(t testing.TB, path string, mode os.FileMode) string {
	t.Helper()
	must(t, os.MkdirAll(path, 0o755))
	must(t, os.Chmod(path, mode))
	return path
}

func TestATaskHasNoPrivilege(t *testing.T) {
	eachRuntime(t, func(_ *testing.T, r *rig, in func(Spec) Spec) {
		none := "0000000000000000"
		r.expect(in(shell(`id -u; id -un; id -G; umask; ls /proc/self/fd | xargs
			grep -E '^(Cap(Prm|Eff|Bnd|Amb)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2`)),
			fmt.Sprintf("%d\n%s\n%d\n0022\n0 1 2 3\n%s1\n2", r.account.UID, r.account.Name, r.account.GID, strings.Repeat(none+"\n", 4)))
	})
}

func TestATaskCannotMakeAUserNamespaceOrUseKeyrings(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		r.expect(in(selfSpec(t, "calls")), "unshare refused\nclone refused\nclone3 refused\nkeyctl refused\nadd_key refused")
	})
}

func TestOnlyATasksOwnDirectoriesAreWritable(t *testing.T) {
	open := mkdir(t, testenv.VisibleDir(t)+"/open", 0o777)
	eachRuntime(t, func(_ *testing.T, r *rig, in func(Spec) Spec) {
		var layer string
		if in(Spec{}).Image != nil {
			layer = "/open\n/\n/run\n"
		}
		r.expect(in(shell(`for dir in `+open+` /open / /run /var/tmp /dev /run/task /run/task/in . /run/task/out /tmp /dev/shm; do
			touch $dir/x 2>/dev/null && (cd $dir; pwd); done; echo again >/dev/stdout`)),
			layer+"/var/tmp\n/run/task/work\n/run/task/out\n/tmp\n/dev/shm\nagain")
	})
}

// A hard link is refused between two mounts just as a rename is, which mv would hide by copying.
func TestTheWorkDirectoryAndTheOutputAreOneMount(t *testing.T) {
	eachRuntime(t, func(_ *testing.T, r *rig, in func(Spec) Spec) {
		r.expect(in(shell("echo 42 >a; ln a /run/task/out/b && cat /run/task/out/b; ls -A /run/task | xargs")), "42\nin out work")
	})
}

func TestAMountThatTheHostMakesLaterIsSeenAndReadOnly(t *testing.T) {
	r := newRig(t)
	spec := func(script string) Spec { s := shell(script); s.Job = "j"; return s }
	r.expect(spec("test -e /srv/open; echo $?"), "1")
	mkdir(t, testenv.VisibleDir(t)+"/open", 0o777)
	r.expect(spec("test -e /srv/open; echo $?; touch /srv/open/x 2>/dev/null; echo $?"), "0\n1")
}

func TestRungsDirectoriesAreHidden(t *testing.T) {
	top := testenv.VisibleDir(t)
	write(t, top+"/rm/secret", "", 0o644)
	write(t, top+"/state/shared/hello", "hi", 0o644)
	r := newRig(t, func(cfg *Config) {
		cfg.Dir, cfg.LogDir, cfg.Hide, cfg.SharedDir = top+"/state/tasks", top+"/logs", []string{top + "/rm"}, top+"/state/shared"
	})
	script := `echo x; find /srv/rm /srv/logs /srv/state/tasks -mindepth 1; cat /run/rung/hello; touch /run/rung/x 2>/dev/null || echo " ro"`
	r.expect(shell(script), "x\nhi ro")
	spec := shell(script)
	spec.Mounts = []Mount{{Path: top, Writable: true}}
	r.expect(spec, "x\nhi ro")
}

func TestTasksCannotSeeEachOther(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		first := r.ready(in(shell("touch mine /tmp/mine /var/tmp/mine /dev/shm/mine /dev/mqueue/mine; echo ready; exec sleep 987s")))
		r.expect(in(shell(`find . /tmp /var/tmp /dev/shm /dev/mqueue -name mine; grep -l 987[s] /proc/[0-9]*/cmdline
			test -e /proc/1 && echo init is seen; kill -0 1 2>/dev/null && echo init can be signalled
			ls `+r.node.pool(false).Memory+` 2>/dev/null; cat /proc/keys 2>/dev/null
			for ns in pid ipc mnt; do readlink /proc/self/ns/$ns; done | grep -Fx "`+namespacesOf(t, first)+`"; echo alone`)), "alone")
	})
}

func namespacesOf(t *testing.T, a *Attempt) string {
	var names []string
	for _, kind := range []string{"pid", "ipc", "mnt"} {
		name, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", a.group().Processes()[0], kind))
		must(t, err)
		names = append(names, name)
	}
	return strings.Join(names, "\n")
}

func TestFilesAndInputsAreShownReadOnly(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		cache := mkdir(t, t.TempDir(), 0o700)
		spec := in(command("./run"))
		spec.In = filepath.Dir(write(t, cache+"/in/part", "input\n", 0o666))
		spec.Files = []File{
			{write(t, cache+"/a", "cat deep/er/data tree/leaf /run/task/in/part; touch deep/er/new\n"+
				"for f in run tree/leaf /run/task/in/part; do (echo >>$f) 2>/dev/null && echo wrote $f; done; true", 0o777), "run"},
			{write(t, cache+"/b", "data\n", 0o644), "deep/er/data"},
			{filepath.Dir(write(t, cache+"/c/leaf", "leaf\n", 0o666)), "tree"},
		}
		r.expect(spec, "data\nleaf\ninput")
	})
}

func TestAllowedMountsAreWritableOnlyWhenAsked(t *testing.T) {
	top := testenv.VisibleDir(t)
	const group = 4321
	data := mkdir(t, top+"/data", 0o770)
	must(t, os.Chown(data, 0, group))
	project := mkdir(t, data+"/project", 0o777)
	must(t, os.Symlink("../../etc", data+"/escape"))
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		mounted := func(mount Mount) Spec {
			spec := in(shell("pwd; touch made 2>/dev/null && rm made; echo $?"))
			mount.Allowed = data
			spec.Mounts, spec.Dir = []Mount{mount}, mount.Path
			return spec
		}
		r.expect(mounted(Mount{Path: project, Group: group, Writable: true}), project+"\n0")
		r.expect(mounted(Mount{Path: project, Group: group}), project+"\n1")
		r.expectEnd(r.launch(mounted(Mount{Path: project})), CannotStart, 126, "permission denied")
		r.expectEnd(r.launch(mounted(Mount{Path: data + "/escape", Group: group})), CannotStart, 126, "leads out of "+data)
		r.expectEnd(r.launch(mounted(Mount{Path: data + "/none", Group: group})), CannotStart, 126, "no such file")
	})
}

func TestACommandThatCannotStartSaysWhy(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		files := []File{
			{write(t, t.TempDir()+"/a", "#!/bin/sh\r\necho\r\n", 0o755), "crlf"},
			{write(t, t.TempDir()+"/b", "echo", 0o644), "plain"},
		}
		for _, c := range []struct {
			program, dir string
			code         int
			why          string
		}{
			{"nosuch", "", 127, `"nosuch": command not found`},
			{"./nosuch", "", 127, "no such file"},
			{"./crlf", "", 127, "CRLF"},
			{"./plain", "", 126, "chmod"},
			{"true", "/nowhere", 126, `cannot start in "/nowhere"`},
		} {
			spec := in(command(c.program))
			spec.Files, spec.Dir = files, c.dir
			r.expectEnd(r.launch(spec), CannotStart, c.code, c.why)
		}
	})
}

func TestNoMistakeInAJobIsBlamedOnTheNode(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		file, long := write(t, t.TempDir()+"/f", "", 0o644), strings.Repeat("x", 200<<10)
		for name, spoil := range map[string]func(*Spec){
			"NUL in an argument": func(s *Spec) { s.Argv = append(s.Argv, "\x00") },
			"NUL in a variable":  func(s *Spec) { s.Env = append(s.Env, "A=\x00") },
			"no variable":        func(s *Spec) { s.Env = append(s.Env, "A", "=b") },
			"long argument":      func(s *Spec) { s.Argv = append(s.Argv, long) },
			"long command":       func(s *Spec) { s.Argv[0] = long },
			"empty command":      func(s *Spec) { s.Argv[0] = "" },
			"directory command":  func(s *Spec) { s.Argv[0] = "/tmp" },
			"long directory":     func(s *Spec) { s.Dir = long },
			"long mount":         func(s *Spec) { s.Mounts = []Mount{{Path: "/" + long}} },
			"clashing files":     func(s *Spec) { s.Files = []File{{file, "a"}, {file, "a/b"}} },
			"tiny limits":        func(s *Spec) { s.Room, s.Pids = resource.Room{CPU: 1, Memory: 1}, 1 },
			"arguments past memory": func(s *Spec) {
				s.Room.Memory, s.Argv = resource.MiB, append(s.Argv, slices.Repeat([]string{long[:100<<10]}, 15)...)
			},
		} {
			spec := in(command("true"))
			spoil(&spec)
			if o := r.wait(r.launch(spec)); o.Cause == NodeFault || o.Cause == HostOutOfMemory {
				t.Errorf("%s: %.300s", name, o.Reason)
			}
		}
	})
}

func TestAScriptThatIsStillOpenForWritingRunsOnceItIsClosed(t *testing.T) {
	r := newRig(t)
	script := write(t, t.TempDir()+"/s", "#!/bin/sh\necho ran", 0o755)
	writer, err := os.OpenFile(script, os.O_WRONLY, 0)
	must(t, err)
	spec := command("./s")
	spec.Files = []File{{script, "s"}}
	a := r.launch(spec)
	testenv.Eventually(t, "the launch to begin", func() bool { return a.ended() || exists(a.group().Pids) })
	must(t, writer.Close())
	if got := r.log(a, tasklog.Stdout); got != "ran\n" {
		t.Errorf("got %q and %+v", got, r.wait(a))
	}
}

func TestOutcomesCarryTheTrueEnding(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		o := r.expectEnd(r.launch(in(shell("echo out; echo error >&2; exit 137"))), Exited, 137, "exited with code 137")
		if o.Written != (tasklog.Sizes{4, 6}) || o.CPU <= 0 || o.PeakMemory <= 0 || !o.Ended.After(o.Started) || o.Signal != 0 {
			t.Errorf("got %+v", o)
		}
		r.expectEnd(r.launch(in(shell("kill -SEGV $$"))), Exited, 139, "SIGSEGV")
		spec := in(shell(`echo "$A $B"`))
		spec.Env = append(spec.Env, "A=1", "B=$(x)", "A=2")
		r.expect(spec, "2 $(x)")
	})
}

func TestAnAccountWithNoEntryGetsOne(t *testing.T) {
	r := newRig(t, func(cfg *Config) { cfg.Account = "54321" })
	r.expect(shell("id; getent passwd 54321 | cut -d: -f6"), "uid=54321(rung-task) gid=54321(rung-task) groups=54321(rung-task)\n"+WorkDir)
}

func TestBadConfigurationIsRefusedWithTheCause(t *testing.T) {
	r := newRig(t)
	for want, change := range map[string]func(*Config){
		"in use by a running agent": func(*Config) {},
		"neither root":              func(cfg *Config) { cfg.Account = "root" },
		"create it":                 func(cfg *Config) { cfg.Account = "no-such-account" },
		"install it beside rungd":   func(cfg *Config) { cfg.InitPath = "/nowhere" },
	} {
		cfg := r.cfg
		change(&cfg)
		if _, _, err := Open(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestAKeyStartsOnlyOnce(t *testing.T) {
	r := newRig(t)
	spec := command("true")
	r.wait(r.launch(spec))
	for _, key := range []string{spec.Key, "../escape", ""} {
		spec.Key = key
		if _, err := r.Start(spec); err == nil {
			t.Errorf("the key %q was started", key)
		}
	}
}

func TestAProbeFindsANodeThatCannotLaunch(t *testing.T) {
	r := newRig(t)
	must(t, r.Probe(r.ctx()))
	must(t, r.node.pool(true).Remove())
	if err := r.Probe(r.ctx()); err == nil || !strings.Contains(err.Error(), "mkdir") {
		t.Errorf("got %v", err)
	}
}

func TestOutputIsSafeToReadAndAnyTreeIsRemoved(t *testing.T) {
	r := newRig(t)
	victim := write(t, testenv.VisibleDir(t)+"/victim/file", "precious", 0o600)
	spec := selfSpec(t, "mess", filepath.Dir(victim))
	spec.Job = "j"
	a := r.launch(spec)
	r.expectEnd(a, Exited, 0, "")
	if used, err := a.DiskUsage(); err != nil || used <= 0 {
		t.Errorf("DiskUsage: %v, %v", used, err)
	}
	out, err := a.Out()
	must(t, err)
	defer out.Close()
	if text, err := out.ReadFile("result"); string(text) != "42" {
		t.Errorf("got %q, %v", text, err)
	}
	if _, err := out.ReadFile("link/file"); err == nil {
		t.Error("a link led out of the output")
	}
	must(t, a.Forget())
	must(t, r.Close())
	if exists(a.sandbox.dir()) || !exists(victim) {
		t.Errorf("the sandbox is left: %v; the link's target is left: %v", exists(a.sandbox.dir()), exists(victim))
	}
}

func TestDiskUsageCountsDeletedOpenFiles(t *testing.T) {
	r := newRig(t)
	a := r.ready(shell(`head -c 1M /dev/zero >a; ln a b; head -c 1M /dev/zero | tee /var/tmp/e >/run/task/out/c
		exec 3>/tmp/d; rm /tmp/d; head -c 4M /dev/zero >&3; echo ready; sleep 1000`))
	if used, err := a.DiskUsage(); err != nil || used < 7*resource.MiB || used >= 8*resource.MiB {
		t.Errorf("got %v, %v; want 7MiB", used, err)
	}
}
