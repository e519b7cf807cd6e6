package master

import (
	"context"
	"fmt"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
)

const lifetimeOver = "the application reached the end of its lifetime"

// endIfOver ends the application, instead of starting its master again, if the earlier attempts call for that.
// The RM only counts retries. It knows nothing of YARN's final status, lifetime or validity interval.
func (a *attempt) endIfOver(ctx context.Context, job *api.Job) (over bool, code int, err error) {
	if a.id.Number == 1 {
		return false, 0, nil
	}
	// A master that had finished was lost before its task could end. Its work must not be done twice.
	if report := app.ReportOf(job); report.Finished {
		code, err = a.exitAsReported(ctx, report)
		return true, code, err
	}
	task, err := a.rm.Task(ctx, a.job(), app.MasterStage, 0)
	if err != nil {
		return false, 0, err
	}
	end := limitReached(a.manifest.Submission, task.Attempts)
	if end == nil {
		return false, 0, nil
	}
	end.Job = a.job()
	_, err = a.rm.Cancel(ctx, end)
	return true, 1, err
}

// limitReached returns the request that ends an application whose master has reached its lifetime, or has failed too
// often within its validity interval. It returns nil if the master may have another attempt.
func limitReached(submission *hadooppb.ApplicationSubmissionContext, attempts []*api.Attempt) *api.CancelRequest {
	var failures []time.Time
	for _, attempt := range attempts {
		switch status := app.ExitStatus(attempt.Result); {
		case attempt.Result == nil, status == app.ExitAborted, status == app.ExitPreempted:
		case attempt.Result.Cause == api.Cause_CAUSE_TIME_LIMIT:
			return &api.CancelRequest{Reason: lifetimeOver}
		default:
			failures = append(failures, attempt.Result.EndedAt.AsTime())
		}
	}
	most, interval := app.MaxAttempts(submission), time.Duration(submission.GetAttemptFailuresValidityInterval())*time.Millisecond
	if n := len(failures); interval > 0 && n >= most && failures[n-1].Sub(failures[n-most]) <= interval {
		return &api.CancelRequest{Failed: true, Reason: fmt.Sprintf("its master failed as often as it may within %s", interval)}
	}
	return nil
}
