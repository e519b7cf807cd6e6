package testenv_test

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

func TestOrphansAreReaped(t *testing.T) {
	testenv.NeedNamespaces(t)
	if os.Getppid() != 1 {
		t.Fatalf("the tests' parent is pid %d, want 1", os.Getppid())
	}
	pid, err := exec.Command("sh", "-c", "true & echo $!").Output()
	if err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the orphan to leave /proc", func() bool {
		_, err := os.Stat("/proc/" + strings.TrimSpace(string(pid)))
		return errors.Is(err, os.ErrNotExist)
	})
}

func TestLoopbackIsTheOnlyInterfaceUp(t *testing.T) {
	testenv.NeedNamespaces(t)
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range interfaces {
		if up := i.Flags&net.FlagUp != 0; up != (i.Name == "lo") {
			t.Errorf("%s: up is %v", i.Name, up)
		}
	}
}

func TestSmallDiskFills(t *testing.T) {
	file := filepath.Join(testenv.SmallDisk(t, resource.MiB), "big")
	if err := os.WriteFile(file, make([]byte, 2*resource.MiB), 0o644); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("writing 2MiB to 1MiB: %v, want ENOSPC", err)
	}
}
