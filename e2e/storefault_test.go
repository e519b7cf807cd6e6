package e2e

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// startOnFailingDisk starts a daemon whose every pwrite of at least so many bytes fails with EIO.
func startOnFailingDisk(t *testing.T, d *harness.Daemon, bytes uint32) {
	t.Helper()
	const call, length = 0, 32 // offsets in struct seccomp_data
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: call},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PWRITE64, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: length},
		{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: bytes, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EIO)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	failed := make(chan unix.Errno, 1)
	go func() {
		defer close(failed)
		runtime.LockOSThread() // The daemon inherits this thread's filter, and the thread ends with the goroutine.
		if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
			failed <- errno
			return
		}
		d.Start()
	}()
	if errno := <-failed; errno != 0 {
		t.Fatal("cannot set a seccomp filter:", errno)
	}
}

func TestAnRMExitsOnAnIOErrorAndAcknowledgesOnlyWhatItCommitted(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.NewRM("rm", "")
	c.Addr = rm.Socket()
	startOnFailingDisk(t, rm, 200_000)
	c.WaitRM(rm)
	before := c.Submit("--", "true")

	large := &api.SubmitRequest{RequestId: "large", Spec: &api.JobSpec{
		Stages: []*api.StageSpec{{Command: slices.Repeat([]string{strings.Repeat("x", 100_000)}, 3)}},
	}}
	if reply, err := api.NewJobsClient(dialRaw(t, c.Addr, nil)).Submit(t.Context(), large); err == nil {
		t.Fatalf("job %d was acknowledged, though its write failed", reply.Job)
	}
	testenv.Eventually(t, "the RM's exit", func() bool { return !rm.Running() })
	says(t, rm.Log(), "rung.db", "input/output error")

	c.WaitRM(rm.Start())
	c.Must("status", before)
	reply, err := api.NewJobsClient(dialRaw(t, c.Addr, nil)).Submit(t.Context(), large)
	if err != nil || fmt.Sprint(reply.Job-1) != before {
		t.Fatalf("after job %s, submitting again gave %v and %v", before, reply, err)
	}
}
