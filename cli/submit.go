package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/plural"
)

type submittedJSON struct {
	ID    uint64   `json:"id"`
	Notes []string `json:"notes"`
}

func (a *app) submitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "submit [flags] (FILE | -- COMMAND...)",
		Short: "Submit a job and print its number",
		Long: `Submit a command, a script that begins with #!, or a job file, and print the job's number alone.
Once the number is printed, the job cannot be lost. A script with #SBATCH lines is submitted as sbatch would.`,
		Example: `  rung submit --cpu 4 --memory 8GiB --time 2h --file train.py -- python3 train.py
  rung submit --each-row sweep.csv --max-running 50 sim.sh
  rung submit --after "$(rung submit prepare.yaml)" report.yaml`,
		SuggestFor: []string{"sbatch", "qsub", "start"},
	}
	flags := a.addJobFlags(command)
	command.RunE = a.online(func(ctx context.Context, c *client.Client, args []string) error {
		s, _, err := flags.submission(ctx, c, args)
		if err != nil {
			return err
		}
		reply, err := a.submit(ctx, c, s)
		if err != nil {
			return err
		}
		if a.json {
			return writeJSON(a.out, submittedJSON{reply.Job, append([]string{}, reply.Notes...)})
		}
		a.line(number(reply.Job))
		return nil
	})
	return a.withJSON(command)
}

// submit submits a job and passes on what the RM has to say of it.
func (a *app) submit(ctx context.Context, c *client.Client, s *client.Submission) (*api.SubmitReply, error) {
	reply, err := c.Submit(ctx, s)
	for _, note := range reply.GetNotes() {
		a.note(note)
	}
	return reply, err
}

type validJSON struct {
	File  string `json:"file"`
	Valid bool   `json:"valid"`
	Error string `json:"error,omitempty"`
	Name  string `json:"name,omitempty"`
	Tasks uint32 `json:"tasks,omitempty"`
}

func (a *app) validateCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:   "validate FILE...",
		Short: "Check job files without a cluster",
		Long: `Check job files, and the files that they name, and show what would run. It needs no cluster,
so it cannot tell whether a task fits a node, or a queue or a mount is allowed.`,
		Example:    "  rung validate job.yaml",
		SuggestFor: []string{"check", "lint"},
		Args:       takes(1, -1),
		RunE: func(_ *cobra.Command, args []string) (failure error) {
			results := mapped(args, a.validate)
			for _, result := range results {
				if !result.Valid {
					failure = exitCode(exitFailure)
				}
			}
			if a.json {
				if err := writeJSON(a.out, results); err != nil {
					return err
				}
			}
			return failure
		},
	})
}

func (a *app) validate(file string) validJSON {
	s, err := client.Load(file)
	if err == nil {
		err = s.Check()
	}
	if err != nil {
		a.note(err.Error())
		return validJSON{File: file, Error: err.Error()}
	}
	result := validJSON{File: file, Valid: true, Name: s.Spec.Name}
	t := a.table("STAGE", "TASKS", "CPU", "MEMORY", resourcesColumn, "COMMAND")
	for _, stage := range append(append([]*api.StageSpec{s.Spec.Setup}, s.Spec.Stages...), s.Spec.Cleanup) {
		if stage != nil {
			size := stage.Size.Value()
			command := cmp.Or(strings.Join(stage.Command, " "), "that of "+stage.Image)
			result.Tasks += stage.Count
			t.row(stage.Name, number(stage.Count), size.CPU.String(), size.Memory.String(), resourcesOf(size), clip(strings.TrimPrefix(command, "/bin/sh -c "), 60))
		}
	}
	if !a.json {
		a.line(safe(fmt.Sprintf("%s is valid: job %q has %s and %s", file, s.Spec.Name, plural.Count(result.Tasks, "task"), plural.Count(len(s.Spec.Files), "file"))))
		t.flush()
	}
	return result
}

func (a *app) addCommand() *cobra.Command {
	var job uint64
	command := &cobra.Command{
		Use:   "add STAGE [flags] -- COMMAND...",
		Short: "Add a stage to a master's job",
		Long: `Add a stage, which starts at once, to the job of the application master that runs this command.
Adding a name that the job has changes nothing, so a master that is started again repeats no work.
The stage has the job's files. Its failure does not fail the job: the master's exit code decides that.`,
		Example: `  rung add round-1 --count 100 --memory 256MiB -- ./step.sh
  rung wait --stage round-1
  rung add sum --input 'round-1/*/result' -- ./sum.sh`,
	}
	flags := addStageFlags(command)
	command.Flags().StringArrayVar(&flags.stage.Inputs, "input", nil, "find the outputs that match `STAGE/INDEX/PATH` under $RUNG_IN")
	command.Flags().Func("job", "add to `JOB` (default $RUNG_JOB)", func(text string) (err error) {
		job, err = client.ParseJob(text)
		return err
	})
	command.RunE = a.online(func(ctx context.Context, c *client.Client, args []string) error {
		hasCommand, imageAlone := command.ArgsLenAtDash() == 1 && len(args) > 1, len(args) == 1 && flags.stage.Image != ""
		if !hasCommand && !imageAlone {
			return misuse("give the stage's name, then --, then its command")
		}
		stage, items, err := flags.build(args[1:])
		if err == nil && job == 0 {
			job, err = client.OwnJob()
		}
		if err != nil {
			return err
		}
		stage.Name = args[0]
		added, err := c.Add(ctx, job, stage, items)
		if err != nil || !a.json {
			return err
		}
		return writeJSON(a.out, stageToJSON(added))
	})
	return a.withJSON(command)
}
