package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"github.com/containerd/cgroups/v3"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/subtree"
)

// A test binary runs three times over: on the host, as the PID 1 of its new
// namespaces, and as that process's child, which runs the tests.
const (
	roleVar   = "RUNG_TEST_ROLE"
	roleInit  = "init"
	roleTests = "tests"
)

// Main runs a package's tests in PID and mount namespaces of their own, with
// their own /proc and TMPDIR and a PID 1 that reaps orphans. No process, mount
// or temporary file outlives them, and no signal of theirs reaches the host.
//
//	func TestMain(m *testing.M) { testenv.Main(m) }
//
// Without root the tests run in place, and NeedNamespaces ends those that
// must not.
func Main(m *testing.M) { os.Exit(isolate(m, 0)) }

// MainWithNetwork is Main with a network namespace too, which has only
// loopback, and an empty /run, where `ip netns` keeps its names.
func MainWithNetwork(m *testing.M) { os.Exit(isolate(m, unix.CLONE_NEWNET)) }

// NeedNamespaces ends the test unless Main has set it apart from the host.
func NeedNamespaces(t testing.TB) {
	t.Helper()
	NeedRoot(t)
	if os.Getenv(roleVar) != roleTests {
		t.Fatal("this test must not run on the host: call testenv.Main from TestMain")
	}
}

// SmallDisk returns the top of an empty file system that the test may fill.
// It needs Main.
func SmallDisk(t testing.TB, size resource.Bytes) string {
	t.Helper()
	NeedNamespaces(t)
	dir := ShortDir(t)
	options := "mode=755,size=" + strconv.FormatInt(int64(size), 10)
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, options); err != nil {
		t.Fatalf("mounting a tmpfs on %s: %v", dir, err)
	}
	t.Cleanup(func() {
		// EINVAL: the test unmounted it, to play a disk that went away.
		if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) {
			t.Errorf("unmounting %s: %v", dir, err)
		}
	})
	return dir
}

func isolate(m *testing.M, extra uintptr) int {
	step := enterNamespaces
	switch role := os.Getenv(roleVar); {
	case role == roleTests || os.Geteuid() != 0:
		return m.Run()
	case role == roleInit && os.Getpid() == 1:
		step = actAsInit
	}
	code, err := step(extra)
	if err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		return 1
	}
	return code
}

func enterNamespaces(extra uintptr) (int, error) {
	tmp, err := makeShortDir()
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(tmp)
	if cgroups.Mode() == cgroups.Unified {
		// From inside, neither systemd nor the group's other processes can be reached. An agent reports any failure.
		_, _ = subtree.Claim("")
	}
	// The parent-death signal follows the thread that forked, not the process.
	runtime.LockOSThread()
	return runAgain(&syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | extra,
		Pdeathsig:  unix.SIGKILL,
	}, roleVar+"="+roleInit, "TMPDIR="+tmp)
}

func actAsInit(extra uintptr) (int, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return 0, fmt.Errorf("making mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return 0, fmt.Errorf("mounting /proc: %w", err)
	}
	if extra&unix.CLONE_NEWNET != 0 {
		if err := unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755,size=64m"); err != nil {
			return 0, fmt.Errorf("mounting /run: %w", err)
		}
		if err := raiseLoopback(); err != nil {
			return 0, fmt.Errorf("bringing up loopback: %w", err)
		}
	}
	return runAgain(nil, roleVar+"="+roleTests)
}

// runAgain runs this binary with more environment, passes signals on to it,
// and reaps every child until that one ends.
func runAgain(attr *syscall.SysProcAttr, env ...string) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), env...)
	cmd.SysProcAttr = attr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT)
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("starting the tests in namespaces of their own, which needs CAP_SYS_ADMIN: %w", err)
	}
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig) // It may have just ended.
		}
	}()
	return reapUntil(cmd.Process.Pid)
}

func reapUntil(child int) (int, error) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case err != nil && !errors.Is(err, unix.EINTR):
			return 0, fmt.Errorf("waiting for the tests: %w", err)
		case pid == child && status.Signaled():
			return 0, fmt.Errorf("the tests were ended by a signal: %v", status.Signal())
		case pid == child:
			return status.ExitStatus(), nil
		}
	}
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
