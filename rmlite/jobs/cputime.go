package jobs

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime runs work, and returns the CPU time that it used. Work can ask how much it has used so far.
// Unlike time on the wall, this does not grow while other programs have the cores.
func cpuTime(work func(used func() time.Duration)) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := threadTime()
	used := func() time.Duration { return threadTime() - began }
	work(used)
	return used()
}

func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // It fails only for an unknown clock or a bad address.
	return time.Duration(now.Nano())
}
