package cli

import (
	"context"
	"fmt"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

// conclude tells the user how the job ended, and fetches its outputs if that was asked for.
func (r *runner) conclude(ctx context.Context, spec *api.JobSpec, options runOptions) outcome {
	end := outcome{state: r.ended.State}
	if !options.fromFile {
		end.commandCode = commandCode(r.ended)
	}
	check := func(missing error) {
		if missing != nil {
			r.note(missing.Error())
			end.incomplete = true
		}
	}
	if end.state != api.State_STATE_SUCCEEDED {
		r.tellFailure(ctx, spec, options)
	} else if !options.onlyLogs {
		check(r.logs.CheckRun(ctx, r.ended, spec))
	}
	if end.exit() == nil && !options.quiet && !options.likeLocal(spec) {
		r.tellSuccess(ctx, options)
	}
	if options.get != "" {
		check(r.getOutputs(ctx, options.get))
	}
	return end
}

// commandCode is the exit code of the job's first task to fail. It is not above 0 if that task has none, or if only
// the cleanup failed.
func commandCode(job *api.Job) int32 {
	for _, stage := range job.Stages {
		if stage.Kind == api.StageKind_STAGE_KIND_WORK && len(stage.Failures) > 0 {
			return stage.Failures[0].ExitCode
		}
	}
	return 0
}

func (r *runner) tellSuccess(ctx context.Context, options runOptions) {
	job, hint := r.ended, ""
	if options.get == "" {
		hint = hintOutputs(ctx, r.client, job)
	}
	r.note(fmt.Sprintf("job %d succeeded in %s%s", job.Id, span(job.SubmittedAt, job.EndedAt), hint))
}

func (r *runner) tellFailure(ctx context.Context, spec *api.JobSpec, options runOptions) {
	job, groups := r.ended, failureGroups(r.ended)
	switch {
	case !options.likeLocal(spec) || len(groups) == 0:
		r.explainEnd(ctx, r.client, job)
	case len(groups) == 1 && r.codeSaysAll(ctx, groups[0]):
		// The command's own stderr has been shown, as a local command's would be.
	default:
		for _, group := range groups {
			r.note(fmt.Sprintf("job %d: %s failed: %s", job.Id, taskName(group.stage.Name, group.Index), group.Reason))
			if task, _ := r.client.Task(ctx, job.Id, group.stage.Name, group.Index); task.GetFailedFiles() != nil {
				r.note(hintFailedFiles(job.Id))
			}
		}
	}
	if len(groups) > 0 && groups[0].Cause == api.Cause_CAUSE_EXITED && !options.fromFile {
		r.hintUnsent(ctx, spec, groups[0])
	}
}

// codeSaysAll reports whether the command simply exited with a code, so that a message would add nothing.
// A code from 125 up gets one, since it could be taken for a failure of Rung's or for a signal.
func (r *runner) codeSaysAll(ctx context.Context, group failureGroup) bool {
	if group.stage.Kind != api.StageKind_STAGE_KIND_WORK || group.Cause != api.Cause_CAUSE_EXITED || group.ExitCode <= 0 || group.ExitCode >= exitOwn {
		return false
	}
	task, err := r.client.Task(ctx, r.job, group.stage.Name, group.Index)
	result := client.Latest(task).GetResult()
	return err == nil && !result.GetForkRefused() && !result.GetLogCut()
}
