package isolation

import (
	"crypto/rand"
	"errors"
	"runtime"
	"syscall"
	"testing"

	"github.com/rung/rung/isolation/internal/cgroup"
)

func benchmarkLaunch(b *testing.B, job, user string, image *Image) {
	r := newRig(b)
	b.SetParallelism(2)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			spec := command("/bin/true")
			spec.Job, spec.User, spec.Image = job, user, image
			a, err := r.Start(spec)
			if err != nil {
				b.Error(err)
				return
			}
			if outcome := a.Outcome(); !outcome.Succeeded() || a.Forget() != nil {
				b.Error(outcome)
			}
		}
	})
	b.StopTimer()
}

func BenchmarkLaunch(b *testing.B) {
	for root, image := range map[string]*Image{"host": nil, "image": busyboxImage(b)} {
		b.Run(root+"/one-job", func(b *testing.B) { benchmarkLaunch(b, "job", "", image) })
		b.Run(root+"/one-user", func(b *testing.B) { benchmarkLaunch(b, "", "ann", image) })
		b.Run(root+"/new-init", func(b *testing.B) { benchmarkLaunch(b, "", "", image) })
	}
}

// BenchmarkFloor is the kernel's part of a launch: a fork and an exec, alone and in the cgroups that a task needs.
// It has no sandbox, logs, record or messages.
func BenchmarkFloor(b *testing.B) {
	b.Run("fork", func(b *testing.B) {
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() && !b.Failed() {
				report(b, runTrue(nil, func() error { return nil }))
			}
		})
	})
	b.Run("new-memory-cgroup", func(b *testing.B) { benchmarkCgroups(b, true) })
	b.Run("new-cgroups", func(b *testing.B) { benchmarkCgroups(b, false) })
}

func report(b *testing.B, err error) {
	if err != nil {
		b.Error(err)
	}
}

// runTrue calls forked before it waits.
func runTrue(sys *syscall.SysProcAttr, forked func() error) error {
	pid, err := syscall.ForkExec("/bin/true", []string{"true"}, &syscall.ProcAttr{Sys: sys})
	if err = errors.Join(err, forked()); err == nil {
		_, err = syscall.Wait4(pid, nil, 0, nil)
	}
	return err
}

func benchmarkCgroups(b *testing.B, keep bool) {
	r, limits := newRig(b), command().limits()
	if keep && !r.node.CanRefresh() {
		b.Skip("memory shares its cgroup with the other controllers")
	}
	home, err := r.setup.Home.OpenDoor()
	must(b, err)
	defer home.Close()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		runtime.LockOSThread() // It ends with this goroutine, and so leaves the rig's cgroup.
		group := r.node.pool(false).Child(rand.Text())
		for kept := false; pb.Next() && !b.Failed(); kept = keep {
			if kept {
				report(b, group.Refresh(limits))
			} else {
				report(b, errors.Join(group.Make(), group.Limit(limits)))
			}
			report(b, runTrueIn(group, home))
			group.Usage(limits.Memory)
			if keep {
				report(b, group.Retire())
			} else {
				report(b, group.Remove())
			}
		}
	})
	b.StopTimer()
}

func runTrueIn(group cgroup.Group, home cgroup.Door) error {
	door, err := group.OpenDoor()
	if err != nil {
		return err
	}
	defer door.Close()
	if group.Unified {
		return runTrue(&syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: door[0]}, func() error { return nil })
	}
	return errors.Join(door.Enter(), runTrue(nil, home.Enter))
}

// The main thread must stay out of a task's cgroup, or its whole process would count as there.
func init() { runtime.LockOSThread() }
