package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/plural"
)

const (
	mostGroups  = 10
	sampleLines = 5
	sampleBytes = 4 << 10
	// samplePatience keeps a node that is away from holding up a summary.
	samplePatience = 3 * time.Second
)

// remedies has the flag of `rung retry` that may mend each kind of failure.
var remedies = map[api.Cause]string{
	api.Cause_CAUSE_EXITED:        "; --file gives it a corrected file",
	api.Cause_CAUSE_OUT_OF_MEMORY: "; --memory gives it more",
	api.Cause_CAUSE_TIME_LIMIT:    "; --time gives it longer",
	api.Cause_CAUSE_DISK_LIMIT:    "; --disk gives it more",
}

// A failureGroup is the tasks of a stage that failed alike.
type failureGroup struct {
	*api.Failure
	stage *api.Stage
}

func failureGroups(job *api.Job) []failureGroup {
	var groups []failureGroup
	for _, stage := range job.Stages {
		for _, failure := range stage.Failures {
			groups = append(groups, failureGroup{failure, stage})
		}
	}
	return groups
}

// explainEnd tells on stderr why a job did not succeed.
func (a *app) explainEnd(ctx context.Context, c *client.Client, job *api.Job) {
	a.note(client.Failure(job).Error(), describeFailures(ctx, c, job)...)
}

// describeFailures gives each group's reason, the end of the stderr of its first task, and what to do next.
func describeFailures(ctx context.Context, c *client.Client, job *api.Job) []string {
	groups := failureGroups(job)
	if len(groups) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, samplePatience)
	defer cancel()
	var lines []string
	for _, group := range groups[:min(len(groups), mostGroups)] {
		lines = append(lines, group.describe(ctx, c, job.Id)...)
	}
	if len(groups) > mostGroups {
		var tasks uint32
		for _, group := range groups[mostGroups:] {
			tasks += group.Count
		}
		lines = append(lines, fmt.Sprintf("and %s; `rung status %d --failed` lists them", plural.Count(tasks, "more failed task"), job.Id))
	}
	next := fmt.Sprintf("`rung logs %d --failed` shows their logs", job.Id)
	if job.State.Ended() && job.State != api.State_STATE_SUCCEEDED {
		next += fmt.Sprintf(", and `rung retry %d` reruns what did not succeed%s", job.Id, remedies[groups[0].Cause])
	}
	return append(lines, next+".")
}

// describe leaves out whatever cannot be had now, since the reason is what matters.
func (g failureGroup) describe(ctx context.Context, c *client.Client, job uint64) []string {
	task, _ := c.Task(ctx, job, g.stage.Name, g.Index)
	attempt, who := client.Latest(task), taskName(g.stage.Name, g.Index)
	if item := attempt.GetResult().GetItem(); item != "" {
		who += " (" + clip(safe(item), 80) + ")"
	}
	if attempt != nil {
		who += " on " + safe(attempt.Node)
	}
	if g.Mixed {
		return []string{fmt.Sprintf("  and %s of %s, for %s; `rung status %d --failed` lists them",
			plural.Count(g.Count, "more task"), safe(g.stage.Name), safe(g.Reason), job)}
	}
	if g.Count > 1 {
		who = fmt.Sprintf("%d tasks, such as %s", g.Count, who)
	}
	lines := []string{"  " + who + ": " + safe(g.Reason)}
	if task.GetFailedFiles() != nil {
		lines = append(lines, "    "+hintFailedFiles(job))
	}
	if attempt.GetResult().GetStderrBytes() > 0 {
		text, _, _ := c.Tail(ctx, attempt.Id, api.Stream_STREAM_STDERR, sampleLines, sampleBytes)
		for line := range strings.Lines(string(console.Tame(text, false))) {
			lines = append(lines, strings.TrimRight("    | "+clip(safe(strings.TrimRight(line, "\r\n")), 300), " "))
		}
		if hint := hintSandbox(string(text), attempt.Result.AsUser); hint != "" {
			lines = append(lines, "    "+hint)
		}
	}
	return lines
}
