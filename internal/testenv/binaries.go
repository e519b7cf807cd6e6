package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// startDir is read before any test can change directory.
var startDir, _ = os.Getwd()

// built remembers the binaries that this process has brought up to date.
var built = struct {
	sync.Mutex
	names map[string]bool
}{names: map[string]bool{}}

// shown is where this process has mounted the binaries.
var shown struct {
	sync.Once
	dir string
	err error
}

// Root returns the top of the source tree, for tests that read its examples
// or docs.
func Root(t testing.TB) string {
	t.Helper()
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("no go.mod in or above %s", startDir)
	return ""
}

// Binaries returns a directory that holds the named programs from cmd/, or
// with no names rung, rungd and rung-init. It is $RUNG_TEST_BIN if that is
// set. Otherwise they are built, once, into bin/test.
//
// Under Main the result is a mount of that directory, which every account can
// reach. The source tree may be in a private home.
func Binaries(t testing.TB, names ...string) string {
	t.Helper()
	dir := upToDate(t, names)
	if os.Getenv(roleVar) != roleTests {
		return dir
	}
	shown.Do(func() {
		if shown.dir, shown.err = makeShortDir(); shown.err == nil {
			shown.err = unix.Mount(dir, shown.dir, "", unix.MS_BIND, "")
		}
	})
	if shown.err != nil {
		t.Fatalf("mounting the binaries: %v", shown.err)
	}
	return shown.dir
}

func upToDate(t testing.TB, names []string) string {
	t.Helper()
	if dir := os.Getenv("RUNG_TEST_BIN"); dir != "" {
		return dir
	}
	if len(names) == 0 {
		names = []string{"rung", "rungd", "rung-init"}
	}
	root := Root(t)
	dir := filepath.Join(root, "bin", "test")
	built.Lock()
	defer built.Unlock()
	for _, name := range names {
		if built.names[name] {
			continue
		}
		if err := build(root, dir, name); err != nil {
			t.Fatalf("building %s: %v", name, err)
		}
		built.names[name] = true
	}
	return dir
}

func build(root, dir, name string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// go test runs several packages at once, and each may build.
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", dir, "./cmd/"+name)
	cmd.Dir = root
	if name == "rung" {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, strings.TrimSpace(string(out)))
	}
	return nil
}
