package allot

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rung/rung/internal/resource"
)

func gpu(number, numa int) *Device {
	return &Device{Name: fmt.Sprint(number), Resource: resource.GPU, Own: []string{fmt.Sprint("/dev/gpu", number)}, NUMA: numa}
}

// twoSockets has 8 cores of 2 threads, numbered as Linux does: n and n+8 are one core.
func twoSockets() (cores []Core) {
	for id := range 16 {
		cores = append(cores, Core{ID: id, NUMA: id % 8 / 4, Physical: fmt.Sprint(id % 8)})
	}
	return cores
}

func TestCoresAreWholeInOneNUMANodeAndNearTheGPU(t *testing.T) {
	l := New(twoSockets())
	l.SetDevices([]*Device{gpu(0, 0), gpu(1, 1), gpu(2, 1)}, nil)
	for _, step := range []struct {
		size        resource.Room
		gpus, cores string
	}{
		{resource.Room{CPU: 2000}, "", "[0 8]"},
		{resource.Room{CPU: 4000, GPUs: 2}, "12", "[4 5 12 13]"},
		{resource.Room{CPU: 1500}, "", "[]"},
		{resource.Room{CPU: 2000}, "", "[6 14]"},
		// No NUMA node has seven free, so it takes all that are near its GPU, and one more.
		{resource.Room{CPU: 7000, GPUs: 1}, "0", "[1 2 3 7 9 10 11]"},
	} {
		claim, err := l.Take(step.size, false)
		if err != nil {
			t.Fatal(err)
		}
		gpus := ""
		for _, d := range claim.Devices {
			gpus += d.Name
		}
		if gpus != step.gpus || fmt.Sprint(claim.Cores) != step.cores || claim.SharesCores != (len(claim.Cores) == 0) {
			t.Errorf("%v got the GPUs %q and the cores %v", step.size, gpus, claim.Cores)
		}
	}
	if claim, err := l.Take(resource.Room{CPU: 1000}, true); claim != nil || err != nil {
		t.Errorf("a task for any core got %v, %v", claim, err)
	}
}

func TestAGPUThatIsSlicedWhileItIsHeldIsNotGivenAgain(t *testing.T) {
	l := New(nil)
	whole := &Claim{Devices: []*Device{gpu(0, 0)}}
	l.Hold(whole)
	slice := &Device{Resource: resource.GPU, Own: []string{"/dev/cap1"}, Shared: slices.Clone(whole.Devices[0].Own)}
	l.SetDevices([]*Device{slice}, nil)
	if claim, err := l.Take(resource.Room{GPUs: 1}, true); err == nil {
		t.Errorf("got %v", claim.Devices)
	}
	l.Release(whole)
	if _, err := l.Take(resource.Room{GPUs: 1}, true); err != nil {
		t.Error(err)
	}
}
