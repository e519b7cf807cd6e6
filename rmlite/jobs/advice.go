package jobs

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
)

const (
	// Tasks that ran for less than this on average say too little of their needs, and waste little.
	leastTelling = time.Second
	mostAdvice   = 10
)

// advise says what a finished job should ask for next time, where that differs much from what it did ask for.
func advise(job *api.Job) (advice []*api.Advice) {
	for _, stage := range job.Stages {
		if !job.State.Ended() || stage.Size == nil || len(advice) == mostAdvice {
			continue
		}
		size, wanted := stage.Size.Value(), stage.Size.Value()
		var reasons []string
		if memory, why := adviseMemory(stage, size.Memory); why != "" {
			wanted.Memory, reasons = memory, append(reasons, why)
		}
		if cpu, why := adviseCPU(stage, size.CPU); why != "" {
			wanted.CPU, reasons = cpu, append(reasons, why)
		}
		if len(reasons) > 0 {
			advice = append(advice, &api.Advice{Stage: stage.Name, Size: api.NewRoom(wanted), Text: strings.Join(reasons, "; ")})
		}
	}
	return advice
}

// telling reports whether the stage's usage is that of its whole work.
func telling(stage *api.Stage) bool {
	return stage.State == api.State_STATE_SUCCEEDED && stage.Usage.GetWallTime().AsDuration() >= leastTelling*time.Duration(max(stage.Count, 1))
}

func adviseMemory(stage *api.Stage, asked resource.Bytes) (resource.Bytes, string) {
	if slices.ContainsFunc(stage.Failures, func(f *api.Failure) bool { return f.Cause == api.Cause_CAUSE_OUT_OF_MEMORY }) {
		return 2 * asked, fmt.Sprintf("it ran out of its %s of memory, so try %s", asked, 2*asked)
	}
	// Half as much again, since the peak leaves out cached files and the next input may be larger.
	peak, enough := resource.Bytes(stage.Usage.GetPeakMemoryBytes()), 64*resource.MiB
	for enough < peak*3/2 {
		enough *= 2
	}
	if telling(stage) && peak > 0 && enough <= asked/2 {
		return enough, fmt.Sprintf("it used at most %s of its %s of memory, so %s is enough", peak, asked, enough)
	}
	return 0, ""
}

func adviseCPU(stage *api.Stage, asked resource.Millicores) (resource.Millicores, string) {
	if !telling(stage) {
		return 0, ""
	}
	wall := stage.Usage.WallTime.AsDuration().Seconds()
	used := stage.Usage.CpuTime.AsDuration().Seconds() / wall
	switch enough := resource.Millicores(max(1, math.Ceil(used*1.25))) * resource.Core; {
	case stage.Usage.ThrottledTime.AsDuration().Seconds() > wall/4:
		return 2 * asked, fmt.Sprintf("it was often held back at its %s CPU, so try %s", asked, 2*asked)
	case enough <= asked/2:
		return enough, fmt.Sprintf("it used %.1f of its %s CPU on average, so %s is enough", used, asked, enough)
	}
	return 0, ""
}
