package agent

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/rung/rung/api"
	"github.com/rung/rung/isolation"
)

// storeFailedFiles keeps what an attempt that did not succeed left in $RUNG_OUT. It never changes how the attempt
// ended. A stop does not end the upload, since only the RM knows whether the task will run again.
func (a *Agent) storeFailedFiles(t *attempt, out *os.Root, result *api.Result) {
	size, err := a.sendOut(t.alive, t, out, true)
	switch {
	case err == nil:
		result.FailedFilesBytes = size
	case t.alive.Err() == nil && causeOf(err) != api.Cause_CAUSE_STOPPED:
		result.Reason = clip(fmt.Sprintf("%s; its files under $RUNG_OUT were not kept: %v", result.Reason, err), maxReason)
	}
}

// addPrevious fetches the files that an earlier attempt of the task left. The task did not ask for them, so it starts
// without those that can never be had.
func (a *Agent) addPrevious(t *attempt, spec *isolation.Spec) error {
	if !t.order.GetFailedFiles() {
		return nil
	}
	dir, err := a.scratch(t)
	if err != nil {
		return err
	}
	dir = filepath.Join(dir, isolation.PreviousName)
	size, err := a.fetch(t, &api.FetchRequest{FailedFiles: true}, dir, 0)
	switch causeOf(err) {
	case api.Cause_CAUSE_BAD_JOB, api.Cause_CAUSE_DISK_LIMIT, api.Cause_CAUSE_TOO_LARGE:
		a.logOf(t).Warn("the task starts without the files of its earlier attempt", "reason", err)
		return os.RemoveAll(dir)
	}
	if err != nil {
		return fmt.Errorf("cannot fetch the files of the task's earlier attempt: %w", err)
	}
	if t.on == a.disks.home {
		t.fetched += size
	}
	spec.Files, t.resumes = append(spec.Files, isolation.File{Source: dir, Name: isolation.Beside + isolation.PreviousName}), true
	return nil
}
