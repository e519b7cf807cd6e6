package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/internal/resource"
)

// describeSubmitted gives each stage's command and limits. Only the job's owner and admins may read them.
func describeSubmitted(ctx context.Context, c *client.Client, job *api.Job) []string {
	spec, err := c.GetSpec(ctx, &api.JobRef{Job: job.Id})
	if err != nil {
		return nil
	}
	var lines []string
	for _, stage := range slices.Concat([]*api.StageSpec{spec.Setup}, spec.Stages[:min(len(spec.Stages), mostListed)], []*api.StageSpec{spec.Cleanup}) {
		if stage != nil {
			lines = append(lines, "  "+safe(stage.Name)+": "+clip(safe(commandLine(stage.Command)), 400), "    "+safe(strings.Join(limitsOf(stage), ", ")))
		}
	}
	return append(lines, fmt.Sprintf("  priority %d", spec.Priority))
}

var plainWord = lazy.Regexp(`^[\w@%+=:,./-]+$`)

// commandLine quotes the words as a shell needs them.
func commandLine(words []string) string {
	if len(words) == 0 {
		return "(no command of its own)"
	}
	return strings.Join(mapped(words, func(word string) string {
		if plainWord().MatchString(word) {
			return word
		}
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}), " ")
}

func limitsOf(stage *api.StageSpec) []string {
	limits := []string{stage.Size.Value().String(), "no time limit"}
	if limit := stage.TimeLimit.AsDuration(); limit > 0 {
		limits[1] = "time limit " + limit.String()
	}
	add := func(stated bool, text string) {
		if stated {
			limits = append(limits, text)
		}
	}
	add(stage.DiskBytes > 0, "disk "+resource.Bytes(stage.DiskBytes).String())
	add(stage.Pids > 0, number(stage.Pids)+" pids")
	add(stage.Retries > 0, "retries "+number(stage.Retries))
	add(stage.MaxRunning > 0, "at most "+number(stage.MaxRunning)+" at once")
	add(stage.NoRerun, "no rerun")
	add(stage.Image != "", "image "+stage.Image)
	for _, mount := range stage.Mounts {
		add(mount.Writable, "mount "+mount.Path+":rw")
		add(!mount.Writable, "mount "+mount.Path)
	}
	return limits
}

func describeAdvice(job *api.Job) []string {
	return mapped(job.Advice, func(advice *api.Advice) string { return "  " + safe(advice.Stage+": "+advice.Text) })
}
