package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/resource"
)

const (
	mostTasksMeasured = 1000
	// measurePatience is a little longer than the RM waits for nodes.
	measurePatience = 3 * time.Second
)

// measure gives the use of those of the jobs that run, by job. What cannot be had now is left out, as the rest of a view matters more.
func measure(ctx context.Context, c *client.Client, tasks uint32, jobs ...*api.Job) map[uint64]*api.JobUse {
	request := &api.UseRequest{Tasks: tasks}
	for _, job := range jobs {
		if job.Tasks.GetRunning() > 0 && len(request.Jobs) < api.MostJobsMeasured {
			request.Jobs = append(request.Jobs, job.Id)
		}
	}
	if len(request.Jobs) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, measurePatience)
	defer cancel()
	reply, _ := c.GetUse(ctx, request)
	byJob := map[uint64]*api.JobUse{}
	for _, use := range reply.GetJobs() {
		byJob[use.Job] = use
	}
	return byJob
}

func useColumns(gpus bool) []string {
	columns := []string{"CPU-NOW", "MEMORY-NOW", "DISK-NOW"}
	if gpus {
		columns = append(columns, "GPUS-NOW", "GPU-MEMORY")
	}
	return columns
}

// useCells sets what is used against what was asked for. A figure that is not known is left empty.
func useCells(use *api.Use, size *api.Room, gpus bool) []string {
	cells, room := make([]string, len(useColumns(true))), size.Value()
	if use != nil {
		cells[0], cells[1] = fmt.Sprintf("%.2f/%s", use.Cpu, room.CPU), fmt.Sprintf("%s/%s", resource.Bytes(use.MemoryBytes), room.Memory)
		if use.DiskBytes != nil {
			cells[2] = resource.Bytes(*use.DiskBytes).String()
		}
		if use.Gpus != nil {
			cells[3], cells[4] = fmt.Sprintf("%.2f/%d", *use.Gpus, room.GPUs), resource.Bytes(use.GetGpuMemoryBytes()).String()
		}
	}
	return cells[:len(useColumns(gpus))]
}

// unmeasured says so if a job's sums leave tasks out.
func unmeasured(use *api.JobUse) string {
	if use.GetMeasured() == use.GetRunning() {
		return ""
	}
	return fmt.Sprintf("%d of %d measured", use.Measured, use.Running)
}

// showUse is the part of `rung status` about what the running tasks use now.
func (a *app) showUse(ctx context.Context, c *client.Client, job *api.Job) {
	use := measure(ctx, c, mostListed, job)[job.Id]
	if use.GetRunning() == 0 {
		return
	}
	gpus := use.Size.Value().GPUs > 0
	a.line("")
	t := a.table(slices.Concat([]string{"RUNNING"}, useColumns(gpus), []string{"NODE"})...)
	for _, task := range use.Tasks {
		t.row(slices.Concat([]string{taskName(task.Stage, task.Attempt.GetIndex())}, useCells(task.Use, task.Size, gpus), []string{task.Node})...)
	}
	if use.Running > 1 || use.Measured == 0 {
		t.row(slices.Concat([]string{"all"}, useCells(use.Use, use.Size, gpus), []string{unmeasured(use)})...)
	}
	t.flush()
}

type liveJobJSON struct {
	jobJSON
	Live *jobUseJSON `json:"live,omitempty"`
}

type useJSON struct {
	CPU            float64  `json:"cpu"`
	MemoryBytes    int64    `json:"memory_bytes"`
	DiskBytes      *int64   `json:"disk_bytes"`
	GPUs           *float64 `json:"gpus"`
	GPUMemoryBytes *int64   `json:"gpu_memory_bytes"`
}

type jobUseJSON struct {
	useJSON
	Measured uint32        `json:"measured"`
	Running  uint32        `json:"running"`
	Tasks    []taskUseJSON `json:"tasks,omitempty"`
}

type taskUseJSON struct {
	Stage string `json:"stage"`
	Index uint32 `json:"index"`
	Node  string `json:"node"`
	useJSON
}

func useToJSON(use *api.Use) useJSON {
	return useJSON{use.Cpu, use.MemoryBytes, use.DiskBytes, use.Gpus, use.GpuMemoryBytes}
}

func jobUseToJSON(use *api.JobUse) *jobUseJSON {
	if use.GetUse() == nil {
		return nil
	}
	return &jobUseJSON{useToJSON(use.Use), use.Measured, use.Running, mapped(use.Tasks, func(t *api.TaskUse) taskUseJSON {
		return taskUseJSON{t.Stage, t.Attempt.GetIndex(), t.Node, useToJSON(t.Use)}
	})}
}
