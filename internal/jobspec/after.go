package jobspec

import (
	"fmt"

	"github.com/rung/rung/api"
)

func checkAfter(c checker, job *api.JobSpec) {
	if !c.atMost("after", len(job.After)+len(job.Depends), MaxAfter) {
		return
	}
	kinds := map[uint64]api.Dependency_Kind{}
	for _, d := range job.Dependencies() {
		kind, first := d.GetKind(), job.Stages[0]
		_, known := api.Dependency_Kind_name[int32(kind)]
		earlier, named := kinds[d.GetJob()]
		switch {
		case d.GetJob() == 0:
			c.at("after").fail("after names job 0, but jobs are numbered from 1")
		case !known:
			c.at("after").fail(fmt.Sprintf("after has a dependency of the unknown kind %d; upgrade the RM", kind))
		case named && earlier != kind:
			c.at("after").fail(fmt.Sprintf("after has both %s:%d and %s:%[2]d; keep one", earlier.Word(), d.Job, kind.Word()))
		case kind == api.Dependency_KIND_TASK && (first.Gang || first.Service || first.Master):
			c.at("after").fail(fmt.Sprintf("task:%d needs the first stage to be a plain array; use `after: %[1]d`", d.Job))
		}
		kinds[d.GetJob()] = kind
	}
}
