package cli

import (
	"context"
	"fmt"

	"github.com/rung/rung/client"
	yarnapp "github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
)

// checkApplicationCanRerun refuses a YARN application whose master has reported that it did not succeed. A master
// that has reported is never started again, so the retry would end at once in the same way.
func checkApplicationCanRerun(ctx context.Context, c *client.Client, id uint64) error {
	job, err := c.Job(ctx, id)
	if err != nil {
		return err
	}
	if report := yarnapp.ReportOf(job); report.Finished && report.Final != hadooppb.FinalApplicationStatus_APP_SUCCEEDED {
		return fmt.Errorf("job %d is a YARN application whose master has reported its final status, so it cannot be retried; submit it again", id)
	}
	return nil
}
