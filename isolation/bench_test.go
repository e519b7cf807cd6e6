package isolation

import (
	"os/exec"
	"testing"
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
