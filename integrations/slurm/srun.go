package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rung/rung/client/terminal"
	"github.com/rung/rung/integrations/slurm/step"
	"github.com/rung/rung/internal/hostlist"
)

func readSrun(args []string) (r *request, argv []string, err error) {
	all, r := srunOptions(), newRequest()
	settings, argv, err := all.leading(args)
	switch err = cmp.Or(err, r.apply(settings, all)); {
	case err != nil:
	case len(argv) == 0:
		err = errors.New("no command was given to execute")
	case slices.Contains(argv, ":") && slices.ContainsFunc(argv[slices.Index(argv, ":"):], func(word string) bool { return strings.HasPrefix(word, "-n") }):
		err = errors.New("heterogeneous jobs, with : between their parts, are not served; run each part with an srun of its own")
	case r.has("pty") && (r.flags["pty"] != "" || r.Input != "" || r.Output != "" || r.Error != "" || r.has("label")):
		err = errors.New("--pty joins task 0 to your own terminal, so it takes no value, and no --input, --output, --error or --label")
	}
	return r, argv, err
}

func insideJob() bool { return os.Getenv("SLURM_JOB_ID") != "" && os.Getenv(dirVariable) != "" }

func (c *command) srun(ctx context.Context, args []string) error {
	r, argv, err := readSrun(args)
	if err != nil {
		return err
	}
	if r.has("jobid") && (!insideJob() || r.flags["jobid"] != os.Getenv("SLURM_JOB_ID")) {
		return errors.New("--jobid is served only for the job that srun runs in; use `rung exec JOB -- COMMAND`")
	}
	if insideJob() {
		return c.srunInside(r, argv)
	}
	if err := c.dial(); err != nil {
		return err
	}
	r.name = cmp.Or(r.name, filepath.Base(argv[0]))
	s, err := r.submission(ctx, c.client, &plan{Step: args, Streams: r.streams})
	if err != nil {
		return err
	}
	s.Spec.Stages[0].NoRerun = true // Its output has reached its reader.
	if r.has("pty") && s.Spec.Stages[0].Gang {
		return errors.New("--pty is served for a job of one node; for a shell in a larger one, submit it and use `rung exec JOB -- bash`")
	}
	if stdin, err := os.Stdin.Stat(); err == nil && s.Spec.Stages[0].Gang && r.Input == "" && stdin.Mode().IsRegular() && stdin.Size() > 0 {
		return errors.New("standard input does not reach a job of several nodes; give the file as --input")
	} else if err == nil && s.Spec.Stages[0].Gang && r.Input == "" && stdin.Mode()&os.ModeNamedPipe != 0 {
		r.notes = append(r.notes, "standard input does not reach a job of several nodes; --input names a file for it")
	}
	c.remark(r)
	code, err := c.Run(ctx, c.client, s, r.has("pty"))
	return cmp.Or(err, error(exitCode(code)))
}

func (c *command) remark(r *request) {
	for _, remark := range r.remarks() {
		if !r.has("quiet") {
			c.note(remark)
		}
	}
}

func (c *command) srunInside(r *request, argv []string) error {
	for _, name := range []string{"dependency", "signal", "hold"} {
		if r.has(name) {
			return fmt.Errorf("--%s is not served for a step; give it to the job", name)
		}
	}
	dir, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("cannot tell the current directory: %w", err)
	}
	r.hints = slices.DeleteFunc(r.hints, func(hint string) bool { return !firstInJob(hint) })
	c.remark(r)
	own := ownStreams{os.Stdin, os.Stdout}
	if r.has("pty") {
		user := terminal.NewUser()
		defer user.Close()
		own = ownStreams{user, user.Screen(os.Stdout)}
	}
	code, err := runStep(r, argv, os.Environ(), dir, own)
	return cmp.Or(err, error(code))
}

// firstInJob keeps a loop of steps from saying the same each time, with a mark in the shepherd's directory.
func firstInJob(topic string) bool {
	return insideJob() && os.Mkdir(filepath.Join(os.Getenv(dirVariable), topic), 0o700) == nil
}

// sayWaitAfter is how long a step waits for room before it says so.
const sayWaitAfter = 3 * time.Second

// need is what a step asks of its job. What its options leave open comes from the job's variables, as in Slurm.
func (r *request) need(env, nodes []string) (need step.Need, err error) {
	number := func(name string) int {
		text := step.Lookup(env, name)
		n, _ := strconv.Atoi(text[strings.LastIndex(text, ":")+1:]) // One that is not set is 0.
		return min(max(n, 0), mostCount)
	}
	if need.Among, err = r.among(nodes); err != nil {
		return need, err
	}
	asked := cmp.Or(r.minNodes, len(r.only))
	need.Nodes = cmp.Or(asked, min(cmp.Or(number("SLURM_NNODES"), len(nodes)), len(need.Among)))
	need.PerNode, need.Tasks = r.tasksPerNode, r.tasks
	switch {
	case need.Tasks > 0:
	case r.tasksPerNode > 0:
		need.Tasks = need.Nodes * r.tasksPerNode
	case asked > 0 && number("SLURM_NTASKS_PER_NODE") > 0:
		need.Tasks = need.Nodes * number("SLURM_NTASKS_PER_NODE")
	default:
		need.Tasks = cmp.Or(number("SLURM_NTASKS"), need.Nodes)
	}
	need.Nodes = min(need.Nodes, need.Tasks)
	need.CPUsPerTask = cmp.Or(r.cpusPerTask, number("SRUN_CPUS_PER_TASK"), number("SLURM_CPUS_PER_TASK"), 1)
	need.GPUsPerNode = max(r.gpusPerNode, ceilDiv(r.gpus, max(need.Nodes, 1)))
	need.GPUsPerTask = r.gpusPerTask
	if need.GPUsPerNode == 0 {
		need.GPUsPerTask = cmp.Or(r.gpusPerTask, number("SLURM_GPUS_PER_TASK"))
	}
	// A shell at a terminal holds no room, or each srun that is typed into it would wait for ever.
	need.Overlap = r.has("overlap") || r.has("pty") || r.has("external-launcher") || number("SLURM_OVERLAP") > 0
	need.Overcommit = r.overcommit || number("SLURM_OVERCOMMIT") > 0
	return need, nil
}

// among returns the places of the job's nodes that a step may use.
func (r *request) among(nodes []string) (among []int, err error) {
	for _, name := range r.only {
		if !slices.Contains(nodes, name) {
			return nil, fmt.Errorf("node %s is not one of the job's, which are %s", name, foldHosts(nodes))
		}
	}
	first, err := strconv.Atoi(cmp.Or(r.flags["relative"], "0"))
	if err != nil {
		return nil, errors.New("--relative takes the place of a node in the job, from 0")
	}
	for at, name := range nodes {
		if at >= first && !slices.Contains(r.exclude, name) && (r.only == nil || slices.Contains(r.only, name)) {
			among = append(among, at)
		}
	}
	return among, nil
}

// runStep waits for room in the job whose variables env has, and runs a step's tasks there.
func runStep(r *request, argv, env []string, dir string, own ownStreams) (exitCode, error) {
	nodes, err := hostlist.Expand(step.Lookup(env, "SLURM_JOB_NODELIST"))
	if err != nil {
		return 0, fmt.Errorf("SLURM_JOB_NODELIST: %w", err)
	}
	need, err := r.need(env, nodes)
	if err != nil {
		return 0, err
	}
	if r.dir != "" {
		dir = within(dir, r.dir)
	}
	l := &launch{request: r, own: own, client: stepClient(env), nodes: nodes, task: step.Task{Argv: argv, Dir: dir, Limits: step.OwnLimits()}}
	l.task.Env = with(nil, exported(env, cmp.Or(r.export, step.Lookup(env, "SLURM_EXPORT_ENV")), func(name string) bool {
		return strings.HasPrefix(name, "SLURM")
	}))
	if need.Tasks > 1 && usesMPI(l.task.Program()) {
		return 0, fmt.Errorf("%s is an MPI program, and srun would start %d copies that do not know of each other; write mpirun in the place of srun",
			argv[0], need.Tasks)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	slow := time.AfterFunc(sayWaitAfter, func() {
		if !r.has("quiet") && firstInJob("waited") {
			fmt.Fprintln(os.Stderr, "srun: a step waits until the job's other steps free its CPUs or GPUs; --overlap would share them")
		}
	})
	l.Grant, err = l.client.Reserve(ctx, need)
	slow.Stop()
	if err != nil {
		return 0, err
	}
	if len(l.Places) == 0 {
		return 0, fmt.Errorf("unable to create a step for job %s: more processors, GPUs or nodes were requested than the job has: "+
			"--ntasks %d with --cpus-per-task %d on --nodes %d", step.Lookup(env, "SLURM_JOB_ID"), need.Tasks, need.CPUsPerTask, need.Nodes)
	}
	return l.run(ctx)
}
