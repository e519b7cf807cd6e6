package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image/imagetest"
)

// standIns is a CDI file, laid out as nvidia-ctk does, whose GPUs are harmless devices under other names.
type standIns struct {
	t *testing.T
	// dev holds the host's nodes, and cdi the file.
	dev, cdi string
}

// The hook does what NVIDIA's do: it finds the root through the bundle, links a library and writes under /etc.
const standInHook = `#!/bin/sh
set -e
bundle=$(sed 's/.*"bundle":"\([^"]*\)".*/\1/')
root=$(sed 's/.*"path":"\([^"]*\)".*/\1/' "$bundle/config.json")
ln -s libstandin.so.1 "$root/usr/lib/standin/libstandin.so"
echo "$1 $FROM_FILE" > "$root/etc/standin.cache"
`

func newStandIns(c *harness.Cluster, t *testing.T, gpus int) standIns {
	t.Helper()
	s := standIns{t, filepath.Join(c.Dir, "nodes"), filepath.Join(c.Dir, "files", "cdi")}
	s.check(os.Mkdir(s.dev, 0o755))
	s.check(unix.Mount("tmpfs", s.dev, "tmpfs", 0, "mode=755,size=1m"))
	t.Cleanup(func() { s.check(unix.Unmount(s.dev, unix.MNT_DETACH)) })
	var devices, all string
	for i := range gpus {
		s.plug(i)
		node := fmt.Sprintf("{path: /dev/gpu%d, hostPath: %s}", i, s.node(i))
		devices += fmt.Sprintf("- {name: '%d', containerEdits: {deviceNodes: [%s]}}\n- {name: GPU-%[1]d, containerEdits: {deviceNodes: [%[2]s]}}\n", i, node)
		all += node + ","
	}
	c.WriteFile("cdi/standin.yaml", fmt.Sprintf(`cdiVersion: 0.5.0
kind: example.com/gpu
devices:
%s- {name: all, containerEdits: {deviceNodes: [%s]}}
containerEdits:
  env: [NVIDIA_VISIBLE_DEVICES=void]
  deviceNodes: [{path: /dev/gpuctl, hostPath: /dev/zero}]
  mounts: [{hostPath: %s, containerPath: /usr/lib/standin/libstandin.so.1, options: [ro, nosuid, nodev, bind]}]
  hooks: [{hookName: createContainer, path: %s, args: [hook, linked], env: [FROM_FILE=yes]}]
`, devices, all, c.WriteFile("libstandin", "driver\n"), c.WriteFile("hook", standInHook)))
	return s
}

func (s standIns) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s standIns) node(i int) string { return fmt.Sprintf("%s/gpu%d", s.dev, i) }
func (s standIns) config() string    { return fmt.Sprintf("cdi_dirs: [%s]\n", s.cdi) }

// plug makes a node with the numbers of /dev/loop-control, /dev/net/tun or /dev/full. To open those does nothing.
func (s standIns) plug(i int) {
	s.t.Helper()
	number := []uint64{unix.Mkdev(10, 237), unix.Mkdev(10, 200), unix.Mkdev(1, 7)}[i]
	draft := s.node(i) + ".new"
	s.check(unix.Mknod(draft, unix.S_IFCHR, int(number)))
	s.check(os.Chmod(draft, 0o666))
	file, err := os.Open(draft)
	if err != nil {
		testenv.Missing(s.t, "the loop and tun drivers, which stand in for GPUs: "+err.Error())
	}
	s.check(file.Close())
	s.check(os.Rename(draft, s.node(i)))
}

// occupy starts a task that keeps its room, and returns what it prints first.
func occupy(c *harness.Cluster, script string, args ...string) (job, said string) {
	c.T.Helper()
	job = c.Submit(append(args, "--", "sh", "-c", script+"; sleep 600")...)
	testenv.Eventually(c.T, "job "+job+" to speak", func() bool {
		said = c.Rung("logs", job, "--stdout").Stdout
		return strings.HasSuffix(said, "\n")
	})
	return job, strings.TrimSpace(said)
}

const listGPUs = "echo /dev/gpu[0-9]"

func TestATaskHasItsOwnGPUsWithTheirDriverOnTheHostAndInAnImage(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	s := newStandIns(c, t, 3)
	c.StartRM("")
	c.StartAgent("n1", s.config())
	_, first := occupy(c, listGPUs, "--gpus", "1")
	if first != "/dev/gpu0" {
		t.Fatalf("the first task has %q", first)
	}
	const script = `echo /dev/gpu* $CUDA_VISIBLE_DEVICES $NVIDIA_VISIBLE_DEVICES $RUNG_DEVICES; true <>/dev/gpu1 && cat /usr/lib/standin/libstandin.so /etc/standin.cache`
	const want = "/dev/gpu1 /dev/gpu2 /dev/gpuctl 0,1 void example.com/gpu=1,example.com/gpu=2\ndriver\nlinked yes\n"
	wantOutput(c, want, "run", "--gpus", "2", "--env", "CUDA_VISIBLE_DEVICES=7", "--", "sh", "-c", script)
	// The overlays that took the hook's changes are read-only now, and keep what was mounted beneath them.
	plain := c.Must("run", "--", "sh", "-c", "id -un; cat /etc/passwd")
	wantOutput(c, plain+"0\n", "run", "--gpus", "1", "--", "sh", "-c", `id -un; cat /etc/passwd; grep -E ' /(usr|etc) ' /proc/mounts | grep overlay | grep -c ' rw,'; true`)
	wantOutput(c, "/dev/gpu* unset\n", "run", "--", "sh", "-c", "echo /dev/gpu* ${CUDA_VISIBLE_DEVICES-unset}; ! test -e /etc/standin.cache")
	for _, path := range []string{"/etc/standin.cache", "/usr/lib/standin"} {
		if _, err := os.Lstat(path); err == nil {
			t.Errorf("%s has reached the host", path)
		}
	}
	wantOutput(c, want, "run", "--gpus", "2", "--image", imagetest.NewRegistry(t).Push(t, "app", imagetest.Busybox(t)), "--", "sh", "-c", script)

	c.WriteFile("hook", "#!/bin/sh\necho no driver >&2; exit 1\n")
	job := c.Submit("--gpus", "1", "--", "true")
	testenv.Eventually(t, "the hook's failure", func() bool { return strings.Contains(c.Daemon("n1").Log(), "no driver") })
	c.Rung("cancel", job)
}

func TestNoMountLetsATaskOpenAnothersGPU(t *testing.T) {
	c := harness.New(t)
	s := newStandIns(c, t, 2)
	c.StartRM("")
	c.StartAgent("n1", s.config()+fmt.Sprintf("mounts: [{path: %s, users: '*', writable: true}]\n", s.dev))
	s.check(unix.Mknod(s.dev+"/other", unix.S_IFCHR|0o444, int(unix.Mkdev(1, 5))))
	script := fmt.Sprintf(`cd %s; for node in gpu0 gpu1 other; do (true <$node) 2>/dev/null && echo $node; done`, s.dev)
	wantOutput(c, "gpu0\nother\n", "run", "--gpus", "1", "--mount", s.dev+":rw", "--", "sh", "-c", script)
	wantOutput(c, "other\n", "run", "--mount", s.dev+":rw", "--", "sh", "-c", script)
}

func TestNoGPUIsGivenTwiceAcrossRestarts(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	s := newStandIns(c, t, 3)
	c.StartRM("")
	agent := c.StartAgent("n1", s.config())
	holders := map[string]string{}
	take := func() {
		job, gpu := occupy(c, listGPUs, "--gpus", "1", "--grace", "0s")
		if other, taken := holders[gpu]; taken || !slices.Contains([]string{"/dev/gpu0", "/dev/gpu1", "/dev/gpu2"}, gpu) {
			t.Fatalf("job %s was given %q, which job %q has", job, gpu, other)
		}
		holders[gpu] = job
	}
	for range 3 {
		take()
		agent.Kill()
		agent.Start()
	}
	waiter := c.Submit("--gpus", "1", "--", "true")
	testenv.Eventually(t, "a fourth task to wait", func() bool { return strings.Contains(c.Must("why", waiter), "short of GPUs") })
	c.Must("cancel", waiter)

	// The file is written again while the agent is down, with other names for the same devices.
	agent.Stop()
	text, err := os.ReadFile(s.cdi + "/standin.yaml")
	s.check(err)
	c.WriteFile("cdi/standin.yaml", strings.NewReplacer("'0'", "'1'", "'1'", "'0'").Replace(string(text)))
	agent.Start()
	c.Must("cancel", holders["/dev/gpu1"])
	delete(holders, "/dev/gpu1")
	take()
}

func TestAGPUThatFailsIsTakenOutAndADamagedFileIsNamed(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	s := newStandIns(c, t, 2)
	damaged := c.WriteFile("cdi/damaged.json", `{"cdiVersion": "0.5.0", "kind": "example.org/gpu", "devi`)
	c.StartRM("")
	c.StartAgent("n1", s.config()+"health: {interval: 200ms}\n")
	why := func(words string, want bool) {
		t.Helper()
		testenv.Eventually(t, fmt.Sprint(words, " to be shown: ", want), func() bool { return strings.Contains(c.Must("why", "n1"), words) == want })
	}
	why(damaged, true)
	refused := c.Rung("submit", "--gpus", "3", "--", "true")
	says(t, refused.Stderr, "asks for 3 GPUs", "2 GPUs")

	holder, _ := occupy(c, listGPUs, "--gpus", "1", "--grace", "0s")
	s.check(os.Remove(s.node(0)))
	why("example.com/gpu=0 is taken out", true)
	wantOutput(c, "/dev/gpu1\n", "run", "--gpus", "1", "--", "sh", "-c", listGPUs)
	c.Must("cancel", holder)
	c.Wait(holder, "cancelled")
	wantOutput(c, "/dev/gpu1\n", "run", "--gpus", "1", "--", "sh", "-c", listGPUs)
	if state := c.Node("n1").State; state != "ready" {
		t.Errorf("the node is %s", state)
	}
	s.plug(0)
	why("is taken out", false)
	wantOutput(c, "/dev/gpu0 /dev/gpu1\n", "run", "--gpus", "2", "--", "sh", "-c", listGPUs)
}

func TestOtherDevicesAreCountedResourcesOnceTheAdminNamesThem(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	s := newStandIns(c, t, 1)
	// Its path in the sandbox is outside /dev.
	c.WriteFile("cdi/standin.yaml", fmt.Sprintf("{cdiVersion: 0.5.0, kind: example.com/fpga, devices: [{name: a, containerEdits: {deviceNodes: [{path: %s}]}}]}", s.node(0)))
	c.StartRM("")
	agent := c.StartAgent("n1", s.config()+"resources: {scratch: 2}\n")
	says(t, c.Rung("submit", "--resource", "fpga=1", "--", "true").Stderr, "1 fpga", "2 scratch")
	agent.Configure(s.config() + "resources: {scratch: 2}\ndevices: {fpga: example.com/fpga}\n")
	agent.Signal(unix.SIGHUP)
	testenv.Eventually(t, "the device to be offered", func() bool { return strings.Contains(c.Must("nodes", "--json"), "fpga") })
	wantOutput(c, "example.com/fpga=a unset\n", "run", "--resource", "fpga=1,scratch=2", "--",
		"sh", "-c", "true <"+s.node(0)+" && echo $RUNG_DEVICES ${CUDA_VISIBLE_DEVICES-unset}")
}

func TestTheClustersLicencesBoundTasksOnEveryNode(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("scheduling: {resources: {matlab: 2}}")
	c.StartAgent("n1", "")
	c.StartAgent("n2", "")
	says(t, c.Rung("submit", "--resource", "matlab=3", "--", "true").Stderr, "asks for 3 matlab; the cluster has 2 matlab")
	job := c.Submit("--count", "3", "--resource", "matlab=1", "--grace", "0s", "--", "sleep", "600")
	c.WaitRunning(job, 2)
	says(t, c.Must("why", job), "2 of the cluster's 2 are in use")
	says(t, c.Must("queues"), "matlab=2")
	says(t, c.Must("status", job), "matlab=1")
	next := c.Submit("--resource", "matlab=2", "--", "true")
	c.Must("cancel", job)
	c.Wait(next, "succeeded")
}
