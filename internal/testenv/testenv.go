// Package testenv gives tests what they need from the host: programs, root,
// namespaces of their own, small disks and Rung's real binaries.
//
// A missing prerequisite skips the test and says why. With CI=true it fails
// the test, so that CI cannot pass by running nothing.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// installedBin is where .ci/run puts programs that Debian does not package.
const installedBin = "/opt/rung-test/bin"

// Patience is how long a test waits for something that should happen at once.
// It allows for a loaded host and for an emulated guest.
const Patience = 90 * time.Second

// Brief is the shortest limit that a test may set when it must act before that limit and then wait for it to pass.
// It outlasts a stall of the host.
const Brief = 10 * time.Second

// Missing ends a test whose prerequisite is absent: a skip, or in CI a failure.
func Missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("missing prerequisite: %s", why)
	}
	t.Skip(why)
}

// Need returns the path of a program that the test cannot do without.
func Need(t testing.TB, program string) string {
	t.Helper()
	for _, name := range []string{program, filepath.Join(installedBin, program)} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, program+" is not on PATH or in "+installedBin+"; .ci/run installs it")
	return ""
}

// NeedRoot ends the test unless it runs as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "needs root, to make namespaces, mounts and cgroups")
	}
}

// Eventually waits until cond holds, and fails the test after Patience. what
// completes the sentence "timed out waiting for ...".
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	_, timed := t.(*testing.B)
	for pause := time.Millisecond; ; pause *= 2 {
		asked := time.Now()
		if cond() {
			return
		}
		if asked.After(deadline) {
			t.Fatalf("timed out after %v waiting for %s", Patience, what)
		}
		longest := 50 * time.Millisecond
		if !timed {
			// A costly question, such as a run of the CLI, would take the CPU from what it waits for.
			longest = min(max(longest, 20*time.Since(asked)), 400*time.Millisecond)
		}
		pause = min(pause, longest)
		time.Sleep(pause)
	}
}

// ShortDir is like t.TempDir, but its path leaves room for a unix socket's
// name (108 bytes in all), and other accounts can enter it.
func ShortDir(t testing.TB) string {
	t.Helper()
	dir, err := makeShortDir()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Errorf("removing the test's directory: %v", err)
		}
	})
	return dir
}

func makeShortDir() (string, error) {
	const longestParent = 32
	parent := os.TempDir()
	if len(parent) > longestParent {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "r")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}
