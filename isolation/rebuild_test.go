package isolation

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/internal/testenv"
)

func ofUser(user string, spec Spec) Spec {
	spec.User = user
	return spec
}

// pass runs an attempt that must succeed, and returns it once its sandbox is idle or gone.
func (r *rig) pass(spec Spec) *Attempt {
	r.t.Helper()
	a := r.launch(spec)
	r.expectEnd(a, Exited, 0, "")
	must(r.t, a.Forget())
	r.awaitIdle(a)
	return a
}

// inTurn runs two attempts until the second gets the first one's init, which waits only so long.
func (r *rig) inTurn(first, second func() Spec) (a, b *Attempt) {
	r.t.Helper()
	testenv.Eventually(r.t, "an init to be used again", func() bool {
		a, b = r.pass(first()), r.pass(second())
		return a.sandbox == b.sandbox
	})
	return a, b
}

func TestAnInitServesOnlyOneUsersJobsAndGivesEachANewSandbox(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		job := func(user, file string) func() Spec {
			source := write(t, filepath.Join(t.TempDir(), file), file, 0o644)
			return func() Spec {
				spec := in(ofUser(user, shell("ls; cat /run/task/work/"+file)))
				spec.Job, spec.Last, spec.Files = rand.Text(), true, []File{{source, file}}
				return spec
			}
		}
		a, b := r.inTurn(job("ann", "one"), job("ann", "two"))
		if got := r.log(b, tasklog.Stdout); got != "two\ntwo" || a.record.Sandbox == b.record.Sandbox {
			t.Errorf("the next job found %q, in sandbox %s after %s", got, b.record.Sandbox, a.record.Sandbox)
		}
		if r.pass(job("bob", "three")()).sandbox == b.sandbox {
			t.Error("two users shared an init")
		}
	})
}

func TestOneInitRunsImagesAndTheHostsFilesInTurn(t *testing.T) {
	r, image := newRig(t), busyboxImage(t)
	in := func(image *Image, test string) func() Spec {
		return func() Spec {
			spec := ofUser("ann", shell(test))
			spec.Image = image
			return spec
		}
	}
	onHost, inImage := in(nil, "test -e /usr/bin/env"), in(image, "test ! -e /usr/bin/env")
	r.inTurn(onHost, inImage)
	r.inTurn(inImage, onHost)
}

func TestMountsAndClosedPathsEndWithTheirJob(t *testing.T) {
	r, dir := newRig(t), mkdir(t, t.TempDir(), 0o755)
	write(t, mkdir(t, dir+"/closed", 0o755)+"/f", "", 0o644)
	job := func(script string, mounts []Mount, rules ...Rule) func() Spec {
		return func() Spec {
			spec := ofUser("ann", shell(script))
			spec.Mounts, spec.Rules = mounts, rules
			return spec
		}
	}
	open := job("cat "+dir+"/closed/f && id -G | grep -w 4242", []Mount{{Path: dir, Group: 4242}})
	r.inTurn(open, job("ls "+dir+" && ! cat "+dir+"/closed/f", []Mount{{Path: dir}}, Rule{Path: dir + "/closed"}))
	r.inTurn(open, job("! ls "+dir+" && ! id -G | grep -w 4242", nil))
}

func TestTheNextTaskFindsNothingInAnImagesLayer(t *testing.T) {
	r, image, mounted := newRig(t), busyboxImage(t), "/srv"
	write(t, image.Root+"/open/file", "as built\n", 0o666)
	must(t, os.Chown(image.Root+"/open/file", int(r.account.UID), int(r.account.GID)))
	task := func(script string) func() Spec {
		return func() Spec {
			spec := ofUser("ann", ofJob("j", shell(script)))
			spec.Image, spec.Mounts = image, []Mount{{Path: mounted}}
			return spec
		}
	}
	look := task(`ls -A / /open /etc /run; cat /open/file; stat -c %a / /open/file; [ "$(stat -c %Y /)" -gt 1000000000 ]`)
	a, b := r.inTurn(look, look)
	if a.record.Sandbox != b.record.Sandbox {
		t.Error("a layer that nothing wrote to was not used again")
	}
	want := r.log(a, tasklog.Stdout)
	for _, script := range []string{
		"touch /new", "touch /open/new", "echo changed >/open/file", "rm /open/file", "chmod 600 /open/file", "chmod 700 /",
		"touch -d 1990-01-01 /", "mv /etc /moved", "mkdir /run/lock",
	} {
		if _, next := r.inTurn(task(script), look); r.log(next, tasklog.Stdout) != want {
			t.Errorf("after %q the next task found\n%s\nwant\n%s", script, r.log(next, tasklog.Stdout), want)
		}
	}
}

func TestLibcontainerBuildsAnImagesMountPointsOnce(t *testing.T) {
	r, image := newRig(t), busyboxImage(t)
	must(t, os.Symlink("/etc", image.Root+"/dev"))
	inodes := map[uint64]bool{}
	for range 2 {
		spec := shell("test -c /dev/null && touch /etc/mine /var/tmp/mine")
		spec.Image = image
		r.pass(spec)
		var stat unix.Stat_t
		must(t, unix.Lstat(image.Root+baseSuffix+"/etc/hosts", &stat))
		inodes[stat.Ino] = true
	}
	if len(inodes) != 1 || !exists(image.Root+baseSuffix+"/run/task") || exists(image.Root+baseSuffix+"/etc/mine") {
		t.Errorf("the base layer was built %d times, lacks a mount point, or holds a task's file", len(inodes))
	}
}

func TestAnImageThatCannotBeAContainerIsTheJobsFault(t *testing.T) {
	r := newRig(t)
	for _, target := range []string{"/bin/busybox", "/proc/nosuch", "/etc"} {
		spec := command("true")
		spec.Image = busyboxImage(t)
		must(t, os.Symlink(target, spec.Image.Root+"/etc"))
		r.expectEnd(r.launch(spec), CannotStart, 126, "cannot build a container from the image")
	}
}

func TestAnImagesLinksMakeNothingOnTheHost(t *testing.T) {
	r, spec, outside := newRig(t), command("true"), t.TempDir()
	spec.Image = busyboxImage(t)
	for _, name := range []string{"/etc", "/var", "/run", "/dev", "/tmp"} {
		must(t, os.Symlink(outside, spec.Image.Root+name))
	}
	r.wait(r.launch(spec))
	if made := count(outside + "/*"); made > 0 || !exists(spec.Image.Root+baseSuffix) {
		t.Errorf("%d files were made on the host, or no base layer was", made)
	}
}

// passDirectory sends a descriptor for a directory to whoever listens on the socket among its files.
func passDirectory() error {
	dir, err := os.Open(os.Args[1])
	if err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	return unix.Sendmsg(socket, []byte{0}, unix.UnixRights(int(dir.Fd())), &unix.SockaddrUnix{Name: "socket"}, 0)
}

func listenForDirectories(t *testing.T) *net.UnixConn {
	path := testenv.ShortDir(t) + "/socket"
	listener, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	must(t, os.Chmod(path, 0o666))
	return listener
}

func passSpec(t *testing.T, to *net.UnixConn, dir string) Spec {
	spec := selfSpec(t, "pass", dir)
	spec.Files = append(spec.Files, File{to.LocalAddr().String(), "socket"})
	return spec
}

func receiveDirectory(t *testing.T, listener *net.UnixConn) int {
	rights := make([]byte, unix.CmsgSpace(4))
	must(t, listener.SetReadDeadline(time.Now().Add(testenv.Patience)))
	_, _, _, _, err := listener.ReadMsgUnix([]byte{0}, rights)
	must(t, err)
	messages, err := unix.ParseSocketControlMessage(rights)
	must(t, err)
	fds, err := unix.ParseUnixRights(&messages[0])
	must(t, err)
	return fds[0]
}

func TestADescriptorThatAJobPassedOutShowsNothingOfTheUsersNextJob(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r *rig, in func(Spec) Spec) {
		listener := listenForDirectories(t)
		token := rand.Text()
		r.pass(in(ofUser("ann", command("true"))))
		for _, dir := range []string{"/", "/proc", WorkDir, OutDir, TempDir, "/dev/shm", "/dev/mqueue"} {
			r.pass(in(ofUser("ann", passSpec(t, listener, dir))))
			held := receiveDirectory(t, listener)
			next := in(ofUser("ann", shell(`for dir in . /run/task/out /tmp /dev/shm /dev/mqueue; do touch $dir/$TOKEN; done
				echo ready; exec sleep 1000`)))
			next.Env = append(next.Env, "TOKEN="+token)
			a := r.ready(next)
			for _, way := range []string{"", "/..", "/../..", "/../../.."} {
				for _, pattern := range []string{"/", "/tmp/", "/dev/*/", "/run/task/*/", "/[0-9]*/cwd/", "/proc/[0-9]*/cwd/"} {
					if found := globFrom(held, way, pattern+token); len(found) > 0 {
						t.Errorf("a descriptor for %s leads to %v", dir, found)
					}
				}
			}
			unix.Close(held)
			a.Kill("seen")
			r.wait(a)
			must(t, a.Forget())
		}
	})
}

func TestOnlyAnOwnerWhoCameAMomentAgoIsARegular(t *testing.T) {
	var known regulars
	began := time.Now()
	for _, step := range []struct {
		owner string
		at    time.Duration
		want  bool
	}{
		{"ann", 0, false}, {"bob", 0, false}, {"ann", 1, true}, {"", 1, false}, {"", 1, false},
		{"ann", idleLife + 1, true}, {"ann", 2*idleLife + 2, true}, {"bob", 2*idleLife + 2, false}, {"ann", time.Hour, false},
	} {
		if got := known.arrive(step.owner, began.Add(step.at)); got != step.want {
			t.Errorf("%+v: got %v", step, got)
		}
	}
}

// globFrom looks from an open directory. The way to its parents is left to the kernel.
func globFrom(dir int, way, pattern string) []string {
	top, err := unix.Openat(dir, "."+way, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(top)
	found, _ := filepath.Glob("/proc/self/fd/" + strconv.Itoa(top) + pattern)
	return found
}

func TestAFurtherCommandSharesItsTasksIPCInARebuiltSandbox(t *testing.T) {
	r := newRig(t)
	trivial := func() Spec { return ofUser("ann", command("true")) }
	r.inTurn(trivial, trivial)
	a := r.ready(ofUser("ann", shell("ipcmk -Q >/dev/null; echo ready; exec sleep 1000")))
	p, err := a.Exec(r.ctx(), ExecSpec{Argv: []string{"grep", "-c", ".", "/proc/sysvipc/msg"}, Hostname: "other"})
	must(t, err)
	defer p.Close()
	if out, err := io.ReadAll(p.Stdout); string(out) != "2\n" {
		t.Errorf("got %q, %v; want a heading and one queue", out, err)
	}
}

func TestEachTaskOfASandboxHasItsOwnLimitsAndAccounting(t *testing.T) {
	r := newRig(t)
	const spin = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"
	task := func(script string, cpu resource.Millicores, pids int) func() Spec {
		return func() Spec {
			spec := ofJob("j", shell(script))
			spec.Room.CPU, spec.Pids = cpu, pids
			return spec
		}
	}
	for _, cpu := range []resource.Millicores{2000, 300} {
		a, b := r.inTurn(task(spin, cpu, 0), task(":", cpu, 0))
		if busy, idle := a.Outcome(), b.Outcome(); idle.CPU <= 0 || idle.CPU > busy.CPU/4 || idle.Throttled > busy.Throttled/4 {
			t.Errorf("after %+v, a task that did nothing had %+v", busy, idle)
		}
	}

	r.pass(task("(sleep 0.1 & sleep 0.1 & wait) 2>/dev/null; :", 1000, 3)())
	r.expectEnd(r.launch(task("exit 1", 1000, 3)()), Exited, 1, "exited with code 1")

	for _, pids := range []int{50, 70, 70} {
		a := r.ready(task("echo ready; exec sleep 1000", 1000, pids)())
		for file, want := range map[string]string{a.group().Pids + "/pids.max": fmt.Sprint(pids), memoryLimitFile(a): fmt.Sprint(256 << 20)} {
			if got, err := os.ReadFile(file); strings.TrimSpace(string(got)) != want {
				t.Errorf("%s holds %q (%v), want %s", file, got, err, want)
			}
		}
		a.Kill("seen")
		r.wait(a)
		must(t, a.Forget())
	}
}

func memoryLimitFile(a *Attempt) string {
	if a.group().Unified {
		return a.group().Memory + "/memory.max"
	}
	return a.group().Memory + "/memory.limit_in_bytes"
}
