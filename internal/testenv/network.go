package testenv

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// InNewNetwork calls f on a thread whose network has only loopback. Processes that f starts are in that network.
func InNewNetwork(t testing.TB, f func()) {
	t.Helper()
	done := make(chan error)
	go func() {
		// The thread stays locked, so it ends with this goroutine.
		runtime.LockOSThread()
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			err = raiseLoopback()
		}
		if err == nil {
			f()
		}
		done <- err
	}()
	if err := <-done; err != nil {
		t.Fatalf("making a network namespace: %v", err)
	}
}
