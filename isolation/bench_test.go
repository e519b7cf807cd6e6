package isolation

import (
	"os/exec"
	"testing"
)

func benchmarkLaunch(b *testing.B, job string) {
	r := newRig(b)
	b.SetParallelism(2)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			spec := command("/bin/true")
			spec.Job = job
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

func BenchmarkLaunchInOneJob(b *testing.B)     { benchmarkLaunch(b, "job") }
func BenchmarkLaunchInNewSandbox(b *testing.B) { benchmarkLaunch(b, "") }

func BenchmarkForkAndExec(b *testing.B) {
	b.SetParallelism(2)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := exec.Command("/bin/true").Run(); err != nil {
				b.Error(err)
			}
		}
	})
}
