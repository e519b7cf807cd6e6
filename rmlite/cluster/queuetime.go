package cluster

import (
	"fmt"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/lane"
)

// limitTime gives a stage that states no time limit its queue's default, and then checks it as checkTime does.
func (c *Cluster) limitTime(job *api.JobSpec, part api.StageKind, spec *api.StageSpec, queue string, path []string) error {
	if byDefault, _ := c.sched.Times(queue); byDefault > 0 && spec.TimeLimit.AsDuration() == 0 && kindOf(job, part, spec) != remoteMaster {
		spec.TimeLimit = durationpb.New(byDefault)
	}
	return c.checkTime(job, part, spec, queue, path)
}

// checkTime refuses a stage whose tasks could run for longer than its queue allows.
func (c *Cluster) checkTime(job *api.JobSpec, part api.StageKind, spec *api.StageSpec, queue string, path []string) error {
	_, longest := c.sched.Times(queue)
	if longest == 0 || kindOf(job, part, spec) == remoteMaster {
		return nil
	}
	if part == api.StageKind_STAGE_KIND_CLEANUP {
		longest = max(longest, lane.ReserveTimeLimit) // which is a cleanup's default
	}
	asks := "has no time limit"
	if limit := spec.TimeLimit.AsDuration(); limit > longest {
		asks = "asks for " + limit.String()
	} else if limit > 0 {
		return nil
	}
	return &jobspec.Fault{Path: append(path, "time"), Message: fmt.Sprintf(
		"stage %q %s; queue %q allows at most %s, so give a shorter time or use another queue", spec.Name, asks, queue, longest)}
}
