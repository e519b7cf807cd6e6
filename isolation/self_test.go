package isolation

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/testenv"
)

// roleVariable makes the test program play a part in place of running tests.
const roleVariable = "ISOLATION_TEST_ROLE"

func TestMain(m *testing.M) {
	roles := map[string]func() error{"calls": tryCalls, "mess": makeMess, "agent": playAgent, "trace": tryTracing, "map": holdMapping, "sockets": trySockets, "pass": passDirectory}
	if role := roles[os.Getenv(roleVariable)]; role == nil {
		testenv.Main(m)
	} else if err := role(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// selfSpec runs the test program as a task.
func selfSpec(t *testing.T, role string, args ...string) Spec {
	self, err := os.Executable()
	must(t, err)
	spec := command(append([]string{"./self"}, args...)...)
	spec.Files, spec.Env = []File{{self, "self"}}, append(spec.Env, roleVariable+"="+role)
	return spec
}

// tryCalls says which of the calls that a task must not have are refused.
func tryCalls() error {
	report := func(name string, err error) {
		if err == unix.EPERM || err == unix.ENOSYS { //nolint:errorlint // These are bare numbers from the kernel.
			fmt.Println(name, "refused")
		} else {
			fmt.Println(name, err)
		}
	}
	fork := func(sys syscall.SysProcAttr) error {
		_, err := syscall.ForkExec("/bin/true", []string{"true"}, &syscall.ProcAttr{Sys: &sys})
		return err
	}
	report("unshare", fork(syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWUSER}))
	report("clone", fork(syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}))
	args := [8]uint64{unix.CLONE_NEWUSER, 4: uint64(unix.SIGCHLD)}
	pid, _, errno := unix.RawSyscall(unix.SYS_CLONE3, uintptr(unsafe.Pointer(&args)), unsafe.Sizeof(args), 0)
	if pid == 0 && errno == 0 {
		unix.RawSyscallNoError(unix.SYS_EXIT, 0, 0, 0)
	}
	report("clone3", errno)
	_, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_PROCESS_KEYRING, true)
	report("keyctl", err)
	_, err = unix.AddKey("user", "test", []byte{1}, unix.KEY_SPEC_PROCESS_KEYRING)
	report("add_key", err)
	return nil
}

// tryTracing prints ESRCH's text where tracing is allowed, since it has no tracee.
func tryTracing() error {
	_, err := fmt.Println(unix.PtraceDetach(os.Getpid()))
	return err
}

// makeMess leaves links, pipes, and closed and very deep directories.
func makeMess() error {
	err := exec.Command("sh", "-ec", `for dir in . /tmp /run/task/out; do
		ln -s "$0" $dir/link; mkfifo $dir/pipe; mkdir -p $dir/shut/in; chmod 0 $dir/shut; done
		printf 42 >/run/task/out/result`, os.Args[1]).Run()
	for depth := 0; depth < 3000 && err == nil; depth++ {
		if err = os.Mkdir("deep", 0o755); err == nil {
			err = os.Chdir("deep")
		}
	}
	return err
}

// busyboxImage makes a root file system of busybox, and of the libraries that it and the test program need.
func busyboxImage(t testing.TB) *Image {
	busybox, root := testenv.Need(t, "busybox"), t.TempDir()
	self, err := os.Executable()
	must(t, err)
	install := func(source, target string) {
		data, err := os.ReadFile(source)
		must(t, err)
		write(t, filepath.Join(root, target), string(data), 0o755)
	}
	install(busybox, "bin/busybox")
	for _, library := range append(libraries(t, busybox), libraries(t, self)...) {
		install(library, library)
	}
	applets, err := exec.Command(busybox, "--list").Output()
	must(t, err)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			must(t, os.Symlink("busybox", filepath.Join(root, "bin", applet)))
		}
	}
	mkdir(t, root+"/open", 0o777)
	return &Image{Root: root}
}

func libraries(t testing.TB, program string) []string {
	file, err := elf.Open(program)
	must(t, err)
	defer file.Close()
	if file.Section(".interp") == nil {
		return nil
	}
	listing, err := exec.Command(testenv.Need(t, "ldd"), program).Output()
	must(t, err)
	var paths []string
	for word := range strings.FieldsSeq(string(listing)) {
		if filepath.IsAbs(word) {
			paths = append(paths, word)
		}
	}
	return paths
}

func TestAnImageIsTheRootAndIsNeverChanged(t *testing.T) {
	image := busyboxImage(t)
	must(t, unix.Mkfifo(mkdir(t, image.Root+"/etc", 0o755)+"/passwd", 0o644))
	before, err := os.ReadDir(image.Root)
	must(t, err)
	spec := shell("touch /open/new; test -e /usr/bin/env || echo not the host; test -f /etc/hosts && whoami")
	spec.Image = image
	r := newRig(t)
	r.expect(spec, "not the host\n"+r.account.Name)
	if written, err := os.ReadDir(image.Root + "/open"); err != nil || len(written) > 0 {
		t.Errorf("the image itself now holds %v (%v)", written, err)
	}
	if after, err := os.ReadDir(image.Root); err != nil || len(after) != len(before) {
		t.Errorf("the image had %v, and has %v (%v)", before, after, err)
	}
}

func TestInitImportsNothingHeavy(t *testing.T) {
	list := exec.Command(testenv.Need(t, "go"), "list", "-deps", "./cmd/rung-init")
	list.Dir = testenv.Root(t)
	deps, err := list.Output()
	must(t, err)
	for dep := range strings.FieldsSeq(string(deps)) {
		top, _, _ := strings.Cut(dep, "/")
		foreign := strings.Contains(top, ".") && dep != "golang.org/x/sys/unix" && !strings.HasPrefix(dep, "github.com/rung/rung/")
		if foreign || top == "net" || top == "crypto" || top == "regexp" || dep == "runtime/cgo" {
			t.Errorf("rung-init imports %s, which every sandbox would pay for", dep)
		}
	}
}
