package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/integrations/slurm"
)

// Slurm runs one of Slurm's commands if the program was started under its name, or the hidden command of such a
// job's task, and returns its exit code.
func Slurm(program string, args []string) (code int, named bool) {
	if name := filepath.Base(program); slurm.IsCommand(name) {
		return slurm.Main(name, args, newApp().slurmHost()), true
	}
	if len(args) == 0 || args[0] != api.SlurmTask {
		return 0, false
	}
	code, err := slurm.Task(args[1:])
	if err != nil {
		newApp().console.Note(err.Error())
		return exitFailure, true
	}
	return code, true
}

func (a *app) slurmHost() slurm.Host {
	return slurm.Host{Dial: a.dial, Run: func(ctx context.Context, c *client.Client, s *client.Submission, pty bool) (int, error) {
		err := a.run(ctx, c, s, runOptions{quiet: true, pty: pty})
		if code, said := errors.AsType[exitCode](err); said {
			return int(code), nil
		}
		return 0, err
	}}
}

func (a *app) slurmCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "slurm [flags] -- COMMAND...",
		Short: "Run a program that calls sbatch, squeue and the rest",
		Long: `Run COMMAND with sbatch, srun, squeue, sacct, scancel, sinfo and scontrol first on its PATH. They have Slurm's
options and output, and act on your jobs in Rung. The exit code is COMMAND's, or 125 if Rung itself fails.`,
		Example: `  rung slurm -- sbatch --array 1-100 job.sh
  rung slurm -- snakemake --slurm --jobs 50
  rung slurm -- bash`,
		SuggestFor:  []string{"sacct", "scancel", "sinfo", "scontrol"},
		Annotations: map[string]string{passesOn: ""},
		Args:        takes(1, -1),
		RunE: func(_ *cobra.Command, args []string) error {
			if slurm.IsCommand(args[0]) {
				return exitCode(slurm.Main(args[0], args[1:], a.slurmHost()))
			}
			return a.runWithSlurm(args)
		},
	}
	command.Flags().SetInterspersed(false)
	return command
}

func (a *app) runWithSlurm(words []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "rung-slurm-")
	if err != nil {
		return fmt.Errorf("cannot make a directory for Slurm's commands; check $TMPDIR: %w", err)
	}
	defer os.RemoveAll(dir)
	if err := slurm.Link(dir, self); err != nil {
		return err
	}
	env := []string{"PATH=" + dir + string(filepath.ListSeparator) + os.Getenv("PATH")}
	if a.addr != "" {
		env = append(env, "RUNG_ADDR="+a.addr)
	}
	return a.runBeside(words, env)
}

// fromBatch returns the job that sbatch would make of a script with #SBATCH lines.
func (f *jobFlags) fromBatch(ctx context.Context, c *client.Client, args []string) (s *client.Submission, err error) {
	f.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "env" && flag.Name != "mount" {
			err = misuse(fmt.Sprintf("the script's #SBATCH lines describe its tasks, so --%s does not apply; "+
				"change the lines, or write: rung slurm -- sbatch OPTIONS %s", flag.Name, args[0]))
		}
	})
	if err != nil {
		return nil, err
	}
	var options []string
	if f.spec.Queue != "" { // The queue's nodes decide the job's layout.
		options = []string{"--partition", f.spec.Queue}
	}
	batch, err := slurm.ReadBatch(append(append(options, "--"), args...))
	if err != nil {
		return nil, err
	}
	for _, remark := range batch.Remarks() {
		f.note(remark)
	}
	return batch.Submission(ctx, c)
}
