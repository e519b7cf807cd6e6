package jobs_test

import (
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/internal/rmtest"
)

func TestOnlyTheRMsOwnRetryCountsAsARevival(t *testing.T) {
	r := rmtest.Start(t)
	retry := func(job uint64, id string) error {
		_, err := r.Jobs.Retry(t.Context(), rmtest.Ann, &api.RetryRequest{Job: job, RequestId: id})
		return err
	}
	first, spec := r.Submit(rmtest.Ann, rmtest.Spec()), rmtest.Spec()
	spec.After = []uint64{first}
	second := r.Submit(rmtest.Ann, spec)
	r.Cancel(first)
	if retry(second, "revival") == nil {
		t.Error("a client's request id let in a job that could never begin")
	}

	r.Must(retry(first, "revival"))
	r.Refused(errs.Precondition, retry(first, "another"))
	r.Must(retry(second, "after its revival"))

	r.Cancel(second)
	r.Must(retry(second, "by hand"))
	r.Refused(errs.Precondition, retry(second, "by hand again"))
}
