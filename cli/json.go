package cli

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
)

// The shapes that --json prints for jobs. Scripts rely on them, so they do not follow the wire format.

// timeJSON is a time in RFC 3339, always with its fraction, or null.
type timeJSON *string

func timeToJSON(at *timestamppb.Timestamp) timeJSON {
	if at == nil {
		return nil
	}
	return new(at.AsTime().Format("2006-01-02T15:04:05.000000Z07:00"))
}

type jobJSON struct {
	ID          uint64            `json:"id"`
	Name        string            `json:"name"`
	User        string            `json:"user"`
	Queue       string            `json:"queue"`
	Project     string            `json:"project,omitempty"`
	State       string            `json:"state"`
	Reason      string            `json:"reason"`
	SubmittedAt timeJSON          `json:"submitted_at"`
	StartedAt   timeJSON          `json:"started_at"`
	EndedAt     timeJSON          `json:"ended_at"`
	Counts      countsJSON        `json:"counts"`
	Usage       usageJSON         `json:"usage"`
	Stages      []stageJSON       `json:"stages,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	FetchedAt   timeJSON          `json:"fetched_at,omitempty"`
	Lost        []string          `json:"lost,omitempty"`
	Hold        *holdJSON         `json:"hold,omitempty"`
	FrontAt     timeJSON          `json:"front_at,omitempty"`
}

func jobToJSON(job *api.Job) jobJSON {
	return jobJSON{
		job.Id, job.Name, job.User, job.Queue, job.Project, job.State.Word(), job.Reason,
		timeToJSON(job.SubmittedAt), timeToJSON(job.StartedAt), timeToJSON(job.EndedAt),
		countsToJSON(job.Tasks), usageToJSON(job.Usage), mapped(job.Stages, stageToJSON), job.Annotations,
		timeToJSON(job.FetchedAt), mapped(job.Lost, api.Loss.Word), holdToJSON(job.Hold), timeToJSON(job.FrontAt),
	}
}

type countsJSON struct {
	Pending   uint32 `json:"pending"`
	Running   uint32 `json:"running"`
	Succeeded uint32 `json:"succeeded"`
	Failed    uint32 `json:"failed"`
	Cancelled uint32 `json:"cancelled"`
}

func countsToJSON(c *api.Counts) countsJSON {
	return countsJSON{c.GetPending(), c.GetRunning(), c.GetSucceeded(), c.GetFailed(), c.GetCancelled()}
}

type usageJSON struct {
	CPUSeconds       float64 `json:"cpu_seconds"`
	ThrottledSeconds float64 `json:"throttled_seconds"`
	WallSeconds      float64 `json:"wall_seconds"`
	PeakMemoryBytes  int64   `json:"peak_memory_bytes"`
}

func usageToJSON(u *api.Usage) usageJSON {
	return usageJSON{
		u.GetCpuTime().AsDuration().Seconds(), u.GetThrottledTime().AsDuration().Seconds(), u.GetWallTime().AsDuration().Seconds(),
		u.GetPeakMemoryBytes(),
	}
}

type roomJSON struct {
	CPU         float64          `json:"cpu"`
	MemoryBytes int64            `json:"memory_bytes"`
	GPUs        int64            `json:"gpus,omitempty"`
	Resources   map[string]int64 `json:"resources,omitempty"`
}

func roomToJSON(room *api.Room) roomJSON {
	return roomJSON{float64(room.GetMillicores()) / 1000, room.GetMemoryBytes(), room.GetGpus(), room.GetCounts()}
}

type stageJSON struct {
	Name      string        `json:"name"`
	State     string        `json:"state"`
	Count     uint32        `json:"count"`
	Size      roomJSON      `json:"size"`
	Counts    countsJSON    `json:"counts"`
	StartedAt timeJSON      `json:"started_at"`
	EndedAt   timeJSON      `json:"ended_at"`
	Usage     usageJSON     `json:"usage"`
	Failures  []failureJSON `json:"failures"`
}

func stageToJSON(stage *api.Stage) stageJSON {
	return stageJSON{
		stage.Name, stage.State.Word(), stage.Count, roomToJSON(stage.Size), countsToJSON(stage.Tasks),
		timeToJSON(stage.StartedAt), timeToJSON(stage.EndedAt), usageToJSON(stage.Usage),
		mapped(stage.Failures, func(f *api.Failure) failureJSON {
			return failureJSON{f.Count, f.Index, f.Cause.Word(), exitCodeToJSON(f.ExitCode), f.Reason, f.Mixed}
		}),
	}
}

type failureJSON struct {
	Count    uint32 `json:"count"`
	Index    uint32 `json:"first_index"`
	Cause    string `json:"cause"`
	ExitCode *int32 `json:"exit_code"`
	Reason   string `json:"reason"`
	Mixed    bool   `json:"mixed,omitempty"`
}

func exitCodeToJSON(code int32) *int32 {
	if code == api.NoExitCode {
		return nil
	}
	return &code
}

type taskJSON struct {
	Stage    string        `json:"stage"`
	Index    uint32        `json:"index"`
	State    string        `json:"state"`
	Attempts []attemptJSON `json:"attempts"`
}

func taskToJSON(task *api.Task) taskJSON {
	return taskJSON{task.Stage, task.Index, task.State.Word(), mapped(task.Attempts, attemptToJSON)}
}

type attemptJSON struct {
	Number    uint32     `json:"number"`
	Node      string     `json:"node"`
	ExitCode  *int32     `json:"exit_code"`
	Reason    string     `json:"reason"`
	StartedAt timeJSON   `json:"started_at"`
	EndedAt   timeJSON   `json:"ended_at"`
	Cause     string     `json:"cause,omitempty"`
	Item      string     `json:"item,omitempty"`
	Usage     *usageJSON `json:"usage,omitempty"`
	Address   string     `json:"address,omitempty"`
	Ports     []uint32   `json:"ports,omitempty"`
	Stuck     bool       `json:"stuck,omitempty"`
}

func attemptToJSON(attempt *api.Attempt) attemptJSON {
	out := attemptJSON{
		Number: attempt.Number, Node: attempt.Node, StartedAt: timeToJSON(attempt.StartedAt),
		Address: attempt.Address, Ports: attempt.Ports, Stuck: attempt.Stuck,
	}
	if result := attempt.Result; result != nil {
		out.ExitCode, out.Reason, out.EndedAt = exitCodeToJSON(result.ExitCode), result.Reason, timeToJSON(result.EndedAt)
		out.Cause, out.Item, out.Usage = result.Cause.Word(), result.Item, new(usageToJSON(result.Usage))
	}
	return out
}
