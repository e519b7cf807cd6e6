package agent

import (
	"context"
	"sync"
	"time"

	"github.com/rung/rung/agent/roster"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
)

const (
	// cpuWindow is a whole number of the kernel's periods of 100 ms, so that a task at its limit shows as that.
	cpuWindow = 300 * time.Millisecond
	// gpuPatience leaves time for the answer to reach the RM while it still waits.
	gpuPatience = 1200 * time.Millisecond
)

// tellUse measures attempts for someone who is looking. Nothing is sampled for this at any other time.
func (c *call) tellUse(request *api.UseCall) error {
	var attempts []*attempt
	if err := c.ask(c.ctx, func(n *node) {
		for _, id := range request.GetAttempts() {
			if t := n.attempts[roster.KeyOf(id)]; t != nil && isClosed(t.launched) && t.process != nil {
				attempts = append(attempts, t)
			}
		}
	}); err != nil {
		return err
	}
	answer := &api.NodeUse{Tasks: make([]*api.TaskUse, len(attempts))}
	var measuring sync.WaitGroup
	for i, t := range attempts {
		measuring.Go(func() { answer.Tasks[i] = &api.TaskUse{Attempt: t.id, Use: c.measureUse(t)} })
	}
	measuring.Wait()
	return c.send(&api.Frame{Kind: &api.Frame_Use{Use: answer}})
}

// measureUse returns nil for an attempt that ends meanwhile.
func (c *call) measureUse(t *attempt) *api.Use {
	before, _ := t.process.Read()
	time.Sleep(cpuWindow)
	after, running := t.process.Read()
	if !running || after.CPU < before.CPU {
		return nil
	}
	use := &api.Use{Cpu: float64(after.CPU-before.CPU) / float64(after.At.Sub(before.At)), MemoryBytes: int64(after.Memory)}
	// The disk's watcher walks the files anyway, and a second walk could take long or hang.
	if t.disk.sampled.Load() {
		use.DiskBytes = new(int64(t.disk.used()))
	}
	t.disk.watched.Store(true)
	c.addGPUs(use, t)
	return use
}

// addGPUs adds all of the attempt's GPUs or none, since the sum of some would read as idleness.
func (c *call) addGPUs(use *api.Use, t *attempt) {
	if t.claim == nil {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, gpuPatience)
	defer cancel()
	gpus := &api.Use{}
	for _, held := range t.claim.Devices {
		if held.Resource != resource.GPU {
			continue
		}
		gpu, known := c.devices.use(ctx, held)
		if !known {
			return
		}
		gpus.Add(&api.Use{Gpus: &gpu.Busy, GpuMemoryBytes: new(int64(gpu.Memory))})
	}
	use.Add(gpus)
}
