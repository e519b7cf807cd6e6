package isolation

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/internal/wire"
)

// expectHidden has a task pass out a descriptor for dir, and ends its sandbox in each way that one can end. The
// descriptor must then still lead to the name that is open, and not to the one that is hidden.
func (r *rig) expectHidden(t *testing.T, in func(Spec) Spec, dir, open, hidden string) {
	listener := listenForDirectories(t)
	passing := func(user string, then ...string) Spec {
		spec := in(ofUser(user, passSpec(t, listener, dir)))
		spec.Argv = append(then, spec.Argv...)
		return spec
	}
	check := func(after string) {
		held := receiveDirectory(t, listener)
		defer unix.Close(held)
		if unix.Faccessat(held, open, 0, 0) != nil || unix.Faccessat(held, hidden, 0, 0) == nil {
			t.Errorf("after %s, the descriptor is dead or leads to %s", after, hidden)
		}
	}
	r.pass(passing(""))
	check("init was killed")

	r.pass(in(ofUser("ann", command("true"))))
	r.pass(passing("ann"))
	r.pass(in(ofUser("ann", command("true"))))
	check("the sandbox was rebuilt")

	lasting := func() *Attempt { return r.ready(passing("", "sh", "-c", `"$@"; echo ready; exec sleep 1000`, "sh")) }
	lasting()
	must(t, r.Close())
	adopted := r.reopen().Attempts[0]
	adopted.Kill("seen")
	r.wait(adopted)
	must(t, adopted.Forget())
	r.awaitIdle(adopted)
	check("a restart")

	damaged := lasting()
	must(t, r.Close())
	must(t, os.WriteFile(r.dirs.record(damaged.Key), []byte("damage"), 0o600))
	r.reopen()
	check("a restart that found its record damaged")

	alone := lasting()
	must(t, r.Close())
	alone.group().Kill()
	testenv.Eventually(t, "init to exit", func() bool { return exists(alone.sandbox.dir() + "/" + wire.Retired) })
	check("init exited without an agent")
}

func TestAClosedPathStaysClosedToADescriptorThatOutlivesItsSandbox(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		dir := mkdir(t, t.TempDir(), 0o755)
		write(t, dir+"/open", "", 0o644)
		write(t, mkdir(t, dir+"/closed", 0o755)+"/secret", "", 0o644)
		r.expectHidden(t, func(spec Spec) Spec {
			spec.Mounts, spec.Rules = []Mount{{Path: dir}}, []Rule{{Path: dir + "/closed"}}
			return in(spec)
		}, dir, "open", "closed/secret")
	})
}

func TestTheHostsTmpStaysHiddenFromADescriptorThatOutlivesItsSandbox(t *testing.T) {
	secret, err := os.CreateTemp(TempDir, "secret")
	must(t, err)
	defer os.Remove(secret.Name())
	must(t, secret.Close())
	newRig(t).expectHidden(t, func(spec Spec) Spec { return spec }, "/", "etc", filepath.Join(".", secret.Name()))
}
