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

// getOutputs is --get, for a job that has ended with a verdict. Of one that failed it fetches what did succeed.
func (r *runner) getOutputs(ctx context.Context, dir string, verdict error) error {
	job := r.ended
	whole := job.State == api.State_STATE_SUCCEEDED
	if !whole && job.Tasks.GetSucceeded() == 0 {
		return verdict
	}
	// An interrupted download removes its partial file.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	err := r.client.Get(ctx, job.Id, dir)
	if err != nil {
		err = fmt.Errorf("--get: %w; `rung get %d DIR` tries again", err, job.Id)
	}
	switch {
	case verdict == nil:
		return err
	case err != nil:
		r.note(err.Error())
	case !whole:
		r.note(fmt.Sprintf("%s has the outputs of only the tasks that succeeded (%s)", dir, tally(job.Tasks)))
	}
	return verdict
}
