package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/api"
)

// prepareGet refuses a directory for --get before the job has cost anything.
func prepareGet(dir string) error {
	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		err = unix.Access(dir, unix.W_OK|unix.X_OK)
	}
	if err != nil {
		return fmt.Errorf("cannot write the outputs to %q; give --get another directory: %w", dir, err)
	}
	return nil
}

// getOutputs is --get. Of a job that did not succeed, it fetches the outputs of the tasks that did.
func (r *runner) getOutputs(ctx context.Context, dir string) error {
	job := r.ended
	succeeded := job.State == api.State_STATE_SUCCEEDED
	if !succeeded && job.Tasks.GetSucceeded() == 0 {
		return nil
	}
	// An interrupted download removes its partial file.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := r.client.Get(ctx, job.Id, dir); err != nil {
		return fmt.Errorf("--get: %w; `rung get %d DIR` tries again", err, job.Id)
	}
	if !succeeded {
		r.note(fmt.Sprintf("%s has the outputs of only the tasks that succeeded (%s)", dir, tally(job.Tasks)))
	}
	return nil
}
