package cluster

import (
	"fmt"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
)

// Lose notes that an unfinished job has lost something, and reports whether there is such a job.
func (c *Cluster) Lose(id uint64, loss api.Loss) bool {
	j := c.job(id)
	if j != nil && !j.Summary.HasLost(loss) {
		j.Summary.Lose(loss)
		c.save(j)
	}
	return j != nil
}

// CleanupLacks takes the news that the outputs of some tasks are damaged, so that a cleanup must run without them.
// The job has then not succeeded. An attempt that was told otherwise could publish a part as the whole, so it is refused,
// and another takes its place without using up a try.
func (c *Cluster) CleanupLacks(id *api.AttemptID, tasks string, now time.Time) error {
	c.now = now
	t := c.holding(id)
	if t != nil && t.stage.job.Outcome == succeeded {
		j := t.stage.job
		j.Outcome = failed
		j.Summary.Reason = fmt.Sprintf("the stored output of %s is damaged or missing; `rung retry %d` makes it again", tasks, j.id)
		c.save(j)
		c.stop(t, "an input is damaged, so the cleanup starts again as that of a failed job")
	}
	if t == nil || t.Stopping != "" {
		return errs.Precondition.Errorf("attempt %s is being replaced", id.Key())
	}
	return nil
}

// Awaited returns the jobs that unfinished ones come after, and whose outputs those may yet read.
func (c *Cluster) Awaited() map[uint64]bool {
	awaited := map[uint64]bool{}
	c.jobs.Ascend(func(j *job) bool {
		for _, d := range j.spec.Dependencies() {
			awaited[d.Job] = true
		}
		return true
	})
	return awaited
}
