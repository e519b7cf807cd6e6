package master

import (
	"context"
	"errors"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/ids"
)

// ServeUnmanaged serves the master of an application that has just been submitted as an attached job. Once it has
// returned, Token has the master's token. Serving goes on in the background until the job or ctx ends.
func (h *Host) ServeUnmanaged(ctx context.Context, rm *client.Client, manifest *app.Manifest) error {
	if h.Token(ids.ApplicationOf(manifest.Submission.GetApplicationId())) != nil {
		return nil // The submission was repeated.
	}
	serving, stop := context.WithCancelCause(ctx)
	a := h.newAttempt(rm, manifest, 1, stop)
	a.onFinish = func(ctx context.Context) error {
		ended, err := endJob(ctx, rm, a.job(), a.report)
		if !ended {
			_, err = rm.Cancel(ctx, &api.CancelRequest{Job: a.job(), Stage: app.MasterStage})
		}
		return err
	}
	job, err := rm.Job(ctx, a.job())
	if err == nil {
		err = a.open(ctx, job)
	}
	if err != nil {
		a.close()
		stop(err)
		return err
	}
	go func() {
		defer stop(nil)
		defer a.close()
		// The RM limits the time of tasks, and this master has none.
		if lifetime := app.Lifetime(manifest.Submission); lifetime > 0 {
			defer time.AfterFunc(lifetime, func() {
				if _, err := rm.Cancel(ctx, &api.CancelRequest{Job: a.job(), Reason: lifetimeOver}); err != nil {
					stop(err)
				}
			}).Stop()
		}
		// The RM cancels an attached job that its owner has stopped watching.
		for _, err := range rm.Watch(serving, a.job()) {
			if err != nil {
				stop(err)
			}
		}
		if errors.Is(context.Cause(serving), errSilent) {
			_, _ = rm.Cancel(ctx, &api.CancelRequest{Job: a.job(), Reason: errSilent.Error(), Failed: true})
		}
	}()
	return nil
}
