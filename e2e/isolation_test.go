package e2e

import (
	"archive/tar"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/isolation/image/imagetest"
)

func TestATaskIsNobodyToTheRM(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	// The worst case: an admin has allowed the directory of the RM's own socket.
	c.StartAgent("n1", fmt.Sprintf("mounts: [{path: %s, users: '*'}]", rm.Dir))
	for socket, want := range map[string]string{rm.Socket(): "never a user", "/run/rung/rm.sock": "token"} {
		result := c.Rung("run", "--mount", rm.Dir, "--", "/run/rung/bin/rung", "--addr", socket, "submit", "--", "true")
		if result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("through %s: %+v", socket, result)
		}
	}
	if result := c.Rung("run", "--mount", rm.Dir, "--", "ls", rm.Dir+"/state"); result.Code == 0 {
		t.Errorf("a task read the RM's state: %s", result.Stdout)
	}
}

func TestSharedDataIsReachedWithTheAdminsGroup(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	data := filepath.Dir(c.WriteFile("lab/input", "figures\n"))
	const group = 4000
	if err := os.Chown(data, 0, group); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(data, 0o770|os.ModeSetgid); err != nil {
		t.Fatal(err)
	}
	c.StartRM("")
	c.StartAgent("n1", fmt.Sprintf("account: '4321'\nmounts: [{path: %s, users: root, writable: true, group: %d}]", data, group))
	c.Must("run", "--mount", data+":rw", "--workdir", data, "--", "cp", "input", "output")
	var made syscall.Stat_t
	if err := syscall.Stat(data+"/output", &made); err != nil || made.Uid != 4321 || made.Gid != group || made.Mode&0o022 != 0 {
		t.Errorf("the task's file: %+v, %v", made, err)
	}
	mustHold(t, "a write to a read-only mount", c.Rung("run", "--mount", data, "--", "touch", data+"/x").Stderr, "Read-only")
	mustHold(t, "a path that is not allowed", c.Rung("run", "--mount", "/etc:rw", "--", "true").Stderr, "/etc")

	c.StartAgent("n2", "")
	c.StartAgent("n3", "")
	mustHold(t, "the odd node's reason", c.Node("n1").Reason, "uid 4321")
}

func TestAnImageRunsUnderTheSameAccountLimitsAndRecovery(t *testing.T) {
	t.Parallel()
	registry, busybox := imagetest.NewRegistry(t), imagetest.Busybox(t)
	ref := registry.Push(t, "tools/busybox:1", busybox)
	c, ledger := ledgered(t, "", "n1")
	for _, image := range [][]string{
		{"--image", ref},
		{"--file", imagetest.Archive(t, t.TempDir(), busybox)},
		{"--file", imagetest.Layout(t, t.TempDir(), busybox)},
	} {
		if image[0] == "--file" {
			image = append(image, "--image", "./"+filepath.Base(image[1]))
		}
		args := append(append([]string{"run"}, image...), "--", "/bin/busybox", "sh", "-c", "[ ! -e /usr/bin/env -o -L /usr/bin/env ] && busybox id -u")
		if uid := c.Must(args...); uid != c.Must("run", "--", "id", "-u") {
			t.Errorf("%v ran as %q", image, uid)
		}
	}
	hog := c.Wait(c.Submit("--image", ref, "--memory", "32MiB", "--", "/bin/busybox", "tail", "/dev/zero"), "failed")
	mustHold(t, "a hog's reason", hog.Reason, "32MiB")

	job := c.Submit("--image", ref, "--mount", ledger.Mount(), "--", "/bin/busybox", "sh", "-c",
		`until [ -e $LEDGER/go ]; do busybox sleep 0.05; done; echo survived; exit 5`)
	c.WaitRunning(job, 1)
	c.Daemon("n1").Kill()
	ledger.Open("go")
	c.Daemon("n1").Start()
	if attempts := c.Wait(job, "failed").Tasks[0].Attempts; len(attempts) != 1 || *attempts[0].ExitCode != 5 || c.Must("logs", job) != "survived\n" {
		t.Errorf("%+v", attempts)
	}
}

func TestABadOrSlowImageHarmsOnlyItsOwnTask(t *testing.T) {
	t.Parallel()
	registry := imagetest.NewRegistry(t)
	good := registry.Push(t, "slow:1", imagetest.Busybox(t))
	escaping := registry.Push(t, "escaping:1", imagetest.Busybox(t, imagetest.Layer(t, imagetest.File("../../escaped", "x", 0o644))))
	c := harness.Dev(t)
	for ref, want := range map[string]string{
		"not a reference!":                         "not a reference!",
		strings.Replace(good, "slow", "absent", 1): "absent",
		strings.TrimSuffix(good, ":1") + "@sha256:" + strings.Repeat("0", 64): "sha256:000",
		escaping: "../../escaped",
	} {
		if result := c.Rung("run", "--image", ref, "--", "true"); result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: %+v", ref, result)
		}
	}

	pulling, release := make(chan struct{}, 1), make(chan struct{})
	registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		select {
		case pulling <- struct{}{}:
		default:
		}
		select {
		case <-release:
		case <-r.Context().Done():
		}
		return false
	})
	slow := c.Submit("--image", good, "--count", "3", "--", "/bin/busybox", "true")
	<-pulling
	c.Wait(c.Submit("--cleanup", "true", "--", "true"), "succeeded")
	close(release)
	c.Wait(slow, "succeeded")
}

func TestAnImagesWorkDirServesAJobThatBringsNoPlaceOfItsOwn(t *testing.T) {
	t.Parallel()
	ref := imagetest.NewRegistry(t).Push(t, "app:1", imagetest.Busybox(t))
	c := harness.Dev(t)
	for want, flags := range map[string][]string{
		"/etc\n":           nil,
		"/tmp\n":           {"--workdir", "/tmp"},
		"/run/task/work\n": {"--file", c.WriteFile("script", "")},
	} {
		if got := c.Must(append(append([]string{"run", "--image", ref}, flags...), "--", "pwd")...); got != want {
			t.Errorf("%v started in %q, want %q", flags, got, want)
		}
	}
}

func TestAJobKeepsItsImageWhenTheTagMoves(t *testing.T) {
	t.Parallel()
	registry := imagetest.NewRegistry(t)
	push := func(version string) string {
		return registry.Push(t, "app:latest", imagetest.Busybox(t, imagetest.Layer(t, imagetest.File("version", version, 0o644))))
	}
	ref := push("old\n")
	c, _ := ledgered(t, "", "n1", "n2")
	c.Must("drain", "n2")
	job := c.Submit(c.WriteFile("job.yaml", fmt.Sprintf(`stages:
  - {name: first, node: n1, image: %q, command: [/bin/busybox, cat, /version]}
  - {name: second, node: n2, image: %[1]q, command: [/bin/busybox, cat, /version]}`, ref)))
	c.Must("wait", "--stage", "first", job)
	push("new\n")
	c.Daemon("rm").Kill()
	c.WaitRM(c.Daemon("rm").Start())
	c.Must("resume", "n2")
	c.Wait(job, "succeeded")
	if got := c.Must("logs", job) + c.Must("run", "--node", "n2", "--image", ref, "--", "/bin/busybox", "cat", "/version"); got != "old\nold\nnew\n" {
		t.Errorf("the job's two stages and then a new job saw %q", got)
	}
}

func TestAnImagesLinksBringInNothingOfTheHosts(t *testing.T) {
	t.Parallel()
	registry, c := imagetest.NewRegistry(t), harness.Dev(t)
	private := filepath.Dir(c.WriteFile("private/marker", "the host's\n"))
	for _, name := range []string{"dev", "proc", "sys", "run", "tmp"} {
		ref := registry.Push(t, name+":1", imagetest.Busybox(t, imagetest.Layer(t,
			imagetest.File(private[1:]+"/own", "", 0o644), imagetest.Special(tar.TypeSymlink, name, private))))
		got := c.Rung("run", "--image", ref, "--", "sh", "-c", "test ! -e "+private+"/marker -a ! -e /"+name+"/marker -a -c /dev/null")
		if got.Code != 0 {
			t.Errorf("with /%s a link: %+v", name, got)
		}
	}
}

// Until its exec a command holds init's descriptors, and on cgroup v2 one of those is a directory.
func TestInitsDescriptorsLeadNowhereOutsideTheSandbox(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	hidden, err := os.MkdirTemp("/tmp", "hidden")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(hidden) })
	program, err := os.ReadFile("/bin/true")
	if err := errors.Join(err, os.Chmod(hidden, 0o755), os.WriteFile(hidden+"/true", program, 0o755)); err != nil {
		t.Fatal(err)
	}
	for fd := 3; fd < 24; fd++ {
		way := fmt.Sprint("/proc/self/fd/", fd, strings.Repeat("/..", 16), hidden)
		for _, args := range [][]string{{"run", "--workdir", way, "--", "true"}, {"run", "--", way + "/true"}} {
			if got := c.Rung(args...); got.Code == 0 {
				t.Errorf("%v: %+v", args, got)
			}
		}
	}
}
