package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/lazy"
)

// The hints here meet the mistakes of a first day. Each is a guess, so none refuses a job.

var (
	shell = lazy.Regexp(`(^|/)(ba|da|z|k|a|fi|t?c)?sh$`)
	// A word with a space in it is more likely a program in some language than an argument.
	ownReference  = lazy.Regexp(`^\S*\$\{?RUNG_\S*$`)
	itemReference = lazy.Regexp(`^(-[\w-]+=)?\$\{?[A-Za-z_]\w*\}?$`)
)

// hintCommand notices a command that was written for a shell or for xargs. lines says that its items are lines.
func hintCommand(stage *api.StageSpec, files []*api.File, lines bool) string {
	command := stage.Command
	if !slices.ContainsFunc(command, shell().MatchString) {
		for _, word := range command {
			if ownReference().MatchString(word) || stage.Items != "" && itemReference().MatchString(word) {
				return fmt.Sprintf("no shell runs the command, so %.60s is passed as written; to expand it, write: -- sh -c '...'", word)
			}
		}
		if len(command) == 1 && strings.Contains(command[0], " ") && !strings.Contains(strings.Fields(command[0] + " .")[0], "/") {
			return "no shell runs the command, so its one word is taken for a program's name; write: -- sh -c '...'"
		}
	}
	text := strings.Join(command, " ")
	// A program of the user's own may read the variable itself.
	ownProgram := stage.Image != "" || strings.Contains(text, "/") ||
		slices.ContainsFunc(files, func(file *api.File) bool { return strings.Contains(text, file.Name) })
	if lines && !ownProgram && !strings.Contains(text, client.ItemVariable) {
		return `a task gets its line in $RUNG_ITEM, not as an argument; write, with these quotes: -- sh -c 'COMMAND "$RUNG_ITEM"'`
	}
	return hintActiveEnvironment(stage)
}

// hintSandbox explains an error that a command would not have met outside its sandbox.
func hintSandbox(stderr string, asUser bool) string {
	switch {
	case strings.Contains(stderr, "Read-only file system"):
		return "Files are read-only in a task. Write under $RUNG_OUT and fetch that with `rung get`, or use --writable-files or --mount PATH:rw."
	case strings.Contains(stderr, "Permission denied") && !asUser:
		return hintDenied(stderr)
	}
	return ""
}

// hintUnsent notices a failed task that names a file of the user's which it cannot see.
func (r *runner) hintUnsent(ctx context.Context, spec *api.JobSpec, group failureGroup) {
	stage := spec.Stages[0]
	if stage.Workdir != "" || group.stage.Kind != api.StageKind_STAGE_KIND_WORK {
		return
	}
	names := slices.Clone(stage.Command[min(1, len(stage.Command)):])
	if stage.Items != "" {
		task, _ := r.client.Task(ctx, r.job, group.stage.Name, group.Index)
		names = append(names, client.Latest(task).GetResult().GetItem())
	}
	for _, name := range names {
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			continue
		}
		top, _, _ := strings.Cut(filepath.Clean(name), "/")
		sent := slices.ContainsFunc(spec.Files, func(file *api.File) bool { return file.Name == top && !file.Image })
		mounted := slices.ContainsFunc(stage.Mounts, func(mount *api.Mount) bool { return strings.HasPrefix(name, mount.Path) })
		switch {
		case filepath.IsLocal(name) && !sent:
			r.note(fmt.Sprintf("%s is in your folder, but a task starts in an empty one; if it needs that, add --file %s", name, top))
			return
		case strings.HasPrefix(name, "/tmp/") && !mounted:
			r.note(fmt.Sprintf("a task has a /tmp of its own, so it does not see %s; send that with --file, or use --mount", name))
			return
		}
	}
}

func hintFailedFiles(job uint64) string {
	return fmt.Sprintf("`rung get --failed %d DIR` fetches what it left under $RUNG_OUT", job)
}

// hintOutputs says how to fetch a job's outputs, if the first tasks of its last stage of work left any.
func hintOutputs(ctx context.Context, c *client.Client, job *api.Job) string {
	for _, stage := range slices.Backward(job.Stages) {
		if stage.Kind != api.StageKind_STAGE_KIND_WORK {
			continue
		}
		page, _ := c.ListTasks(ctx, &api.ListTasksRequest{Job: job.Id, Stage: stage.Name, Limit: mostListed})
		if slices.ContainsFunc(page.GetTasks(), func(task *api.Task) bool { return client.Latest(task).GetResult().GetOutputBytes() > 0 }) {
			return fmt.Sprintf("; `rung get %d DIR` fetches its outputs", job.Id)
		}
		break
	}
	return ""
}
