package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image/imagetest"
)

// busyboxWith returns an image of busybox with a configuration, and any further files.
func busyboxWith(t *testing.T, config v1.Config, files ...imagetest.Entry) v1.Image {
	t.Helper()
	image, err := mutate.Config(imagetest.Busybox(t, imagetest.Layer(t, files...)), config)
	if err != nil {
		t.Fatal(err)
	}
	return image
}

func wantOutput(c *harness.Cluster, want string, args ...string) {
	c.T.Helper()
	if got := c.Must(args...); got != want {
		c.T.Errorf("rung %s printed %q, want %q", strings.Join(args, " "), got, want)
	}
}

func TestAnImageRunsAsItsConfigurationSays(t *testing.T) {
	t.Parallel()
	c, registry := harness.New(t), imagetest.NewRegistry(t)
	c.StartRM("")
	c.StartAgent("node1", "env: {TZ: admin, ONLY: admin, PATH: /host/only}")
	ref := registry.Push(t, "team/greeter:1", busyboxWith(t, v1.Config{
		Entrypoint: []string{"sh", "-c", `touch here && echo "$0" $PWD $LANG $TZ $ONLY $HOME`}, Cmd: []string{"two words"},
		Env: []string{"LANG=en_US.UTF-8", "TZ=image", "HOME=/home/app"}, WorkingDir: "/in/no/layer",
	}))
	const greeting = "two words /in/no/layer en_US.UTF-8 image admin /home/app\n"
	wantOutput(c, greeting, "run", "--image", ref)
	says(t, c.Must("jobs"), "greeter")
	wantOutput(c, greeting, "run", "--image", ref, "--file", c.WriteFile("data", ""))
	wantOutput(c, "two words /tmp en_US.UTF-8 job admin /home/app\n", "run", "--image", ref, "--env", "TZ=job", "--workdir", "/tmp", "--")
	wantOutput(c, greeting, "run", c.WriteFile("job.yaml", fmt.Sprintf("stages: [{image: %q}]", ref)))
	wantOutput(c, "/in/no/layer\n", "run", "--image", ref, "--", "pwd")
	job := c.Submit("--master", "--env", "PATH=/usr/bin:/bin", "--", "sh", "-c", "rung add child --image "+ref+" && rung wait --stage child")
	c.Wait(job, "succeeded")
	wantOutput(c, greeting, "logs", job)

	failing := registry.Push(t, "failing", busyboxWith(t, v1.Config{Cmd: []string{"sh", "-c", "pwd; exit 4"}, WorkingDir: "/tmp/build"}))
	if result := c.Rung("run", "--image", failing); result.Code != 4 || result.Stdout != "/tmp/build\n" {
		t.Errorf("an image with only a CMD gave %+v", result)
	}
	says(t, c.Rung("run", "--image", registry.Push(t, "idle", imagetest.Busybox(t))).Stderr, "no ENTRYPOINT or CMD", "give a command")
	says(t, c.Rung("run", c.WriteFile("bare.yaml", "stages: [{name: bare}]")).Stderr, "there is no command")
}

func TestATaskWritesAnywhereInItsImageAndNobodyElseSeesIt(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	ref := imagetest.NewRegistry(t).Push(t, "app", busyboxWith(t, v1.Config{},
		imagetest.File("opt/app/settings", "original\n", 0o444), imagetest.File("run/server/keep", "", 0o644)))
	run := func(script string, flags ...string) []string {
		return append(append([]string{"run", "--image", ref}, flags...), "--", "sh", "-ec", script)
	}
	wantOutput(c, "original\nchanged\n", run(`echo changed >>/opt/app/settings; chmod 600 /opt/app/settings; mv /opt/app /opt/moved
		rm /etc/image-name; mkdir -p /left-behind /var/log /etc/new; touch /run/server/pid /bin/new; cat /opt/moved/settings`)...)
	wantOutput(c, "original\nbusybox\n", run("test ! -e /left-behind; cat /opt/app/settings /etc/image-name")...)

	job := c.Submit("--image", ref, "--", "sh", "-c", "echo mine >/opt/note; echo ready; sleep 600")
	testenv.Eventually(t, "the task to write", func() bool { return c.Rung("logs", job).Stdout == "ready\n" })
	wantOutput(c, "mine\n", "exec", job, "--", "cat", "/opt/note")
	wantOutput(c, "app\n", run("ls /opt")...)
	c.Must("cancel", job)

	for _, script := range []string{"head -c 20000000 /dev/zero >/opt/big", "exec 3>/opt/big; rm /opt/big; head -c 20000000 /dev/zero >&3"} {
		says(t, c.Rung(run(script+"; sleep 60", "--disk", "10MiB")...).Stderr, "disk limit of 10MiB")
	}
	testenv.Eventually(t, "the layers to be removed", func() bool {
		layers, _ := filepath.Glob(filepath.Join(c.Daemon("dev").Dir, "*/tasks/sandboxes/*/layer"))
		sandboxes, _ := filepath.Glob(filepath.Join(c.Daemon("dev").Dir, "*/tasks/sandboxes"))
		return len(sandboxes) > 0 && len(layers) == 0
	})
}

func TestAnImageIsWritableWhereTheAgentsDirectoryIsItselfAnOverlay(t *testing.T) {
	t.Parallel()
	ref := imagetest.NewRegistry(t).Push(t, "app", imagetest.Busybox(t))
	c := harness.New(t)
	c.StartRM("")
	agent, layers := c.NewAgent("node1", ""), testenv.SmallDisk(t, 256<<20)
	for _, dir := range []string{agent.Dir, layers + "/lower", layers + "/upper", layers + "/work"} {
		if err := os.Mkdir(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if err := syscall.Mount("overlay", agent.Dir, "overlay", 0, fmt.Sprintf("lowerdir=%s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", layers)); err != nil {
		t.Fatal(err)
	}
	agent.Start()
	wantOutput(c, "busybox\nmore\n", "run", "--image", ref, "--", "sh", "-c", "echo more >>/etc/image-name; cat /etc/image-name")
	agent.Stop()
	c.Run(exec.Command(filepath.Join(c.Bin, "rungd"), "stop-tasks", "--dir", agent.Dir))
	if err := syscall.Unmount(agent.Dir, syscall.MNT_DETACH); err != nil {
		t.Fatal(err)
	}
}

func TestALocalImageIsSentByItself(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	ledger := c.NewLedger()
	c.StartRM("")
	c.StartAgent("node1", ledger.Config())
	named := func(name string) v1.Image {
		return busyboxWith(t, v1.Config{Cmd: []string{"echo", name}, WorkingDir: "/app"})
	}
	home := filepath.Dir(c.WriteFile("data", ""))
	first := imagetest.Archive(t, home, named("first"))
	imagetest.Archive(t, filepath.Dir(c.WriteFile("other/data", "")), named("second"))
	imagetest.Layout(t, home, named("a"), named("b"))
	inHome := func(want string, args ...string) {
		t.Helper()
		cmd := c.Command(append([]string{"run"}, args...)...)
		cmd.Dir = home
		if result := c.Run(cmd); result.Code != 0 || result.Stdout != want {
			t.Errorf("run %v gave %+v, want %q", args, result, want)
		}
	}
	for ref, want := range map[string]string{
		"./image.tar": "first\n", "image.tar": "first\n", first: "first\n", "../files/other/image.tar": "second\n", "oci:layout:b": "b\n",
	} {
		inHome(want, "--image", ref)
	}
	inHome("/app\n", "--image", "image.tar", "--", "sh", "-c", "pwd; ls /run/task/work")
	inHome("image.tar\n", "--image", "./image.tar", "--file", "image.tar", "--", "ls")
	job := c.Submit(c.WriteFile("job.yaml", "stages: [{image: ./image.tar}, {image: other/image.tar}, {image: image.tar}, {command: ls}]"))
	c.Wait(job, "succeeded")
	wantOutput(c, "first\nsecond\nfirst\n", "logs", job)
	says(t, c.Rung("validate", c.WriteFile("bad.yaml", "stages:\n  - image: ./absent.tar")).Stderr, "bad.yaml:2", "absent.tar", "no such file")

	// What a node can read in place is not sent.
	mounted := imagetest.Archive(t, ledger.Dir, named("mounted"))
	job = c.Submit("--image", mounted)
	spec, err := c.Client().GetSpec(t.Context(), &api.JobRef{Job: c.Wait(job, "succeeded").ID})
	if err != nil || len(spec.Files) > 0 {
		t.Errorf("the job is %v (%v)", spec, err)
	}
}
