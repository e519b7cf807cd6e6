package slurm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/integrations/slurm/step"
)

const (
	// shepherdDir is in the task's own work directory. It has the commands and the socket, and dirVariable names it.
	shepherdDir = ".slurm"
	socketFile  = "steps"
	dirVariable = "RUNG_SLURM_DIR"
	// signalWord, in the place of a plan, asks the task's shepherd to send a signal.
	signalWord = "signal"
)

// A shepherd is the command of every task of a Slurm job.
type shepherd struct {
	plan
	client  *client.Client
	job     uint64
	node    int
	started time.Time
	workDir string
	env     []string
	steps   *step.Server
	// stopped ends when the job is told to stop.
	stopped context.Context
}

// Task runs the hidden command of a Slurm job's task, and returns its exit code.
func Task(args []string) (int, error) {
	if len(args) == 2 && args[0] == signalWord {
		return 0, passSignal(args[1])
	}
	s := &shepherd{started: time.Now()}
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &s.plan) != nil {
		return 0, errors.New("this command is only for the tasks that sbatch and srun make")
	}
	var stop func()
	s.stopped, stop = signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := s.prepare(); err != nil {
		return 0, err
	}
	defer s.client.Close()
	context.AfterFunc(s.stopped, s.steps.Ending)
	if s.node > 0 {
		<-s.stopped.Done()
		s.steps.Drain(context.Background())
		return 0, nil
	}
	if s.Warning.Signal != 0 {
		go s.warn()
	}
	if s.Step != nil {
		return s.runStep()
	}
	return s.runScript()
}

func (s *shepherd) prepare() (err error) {
	if s.job, err = client.OwnJob(); err != nil {
		return err
	}
	if s.workDir, err = syscall.Getwd(); err != nil {
		return err
	}
	dir := filepath.Join(s.workDir, shepherdDir)
	if err := cmp.Or(os.Mkdir(dir, 0o700), Link(dir, api.RungInTask)); err != nil {
		return err
	}
	if s.client, err = client.Dial(client.Options{Addr: api.DefaultSocket}); err != nil {
		return err
	}
	variables, err := s.variables()
	if err != nil {
		return err
	}
	variables[dirVariable], variables["RUNG_ADDR"], variables["PATH"] = dir, api.DefaultSocket, dir+":"+os.Getenv("PATH")
	if unix.Access(os.Getenv("TMPDIR"), unix.W_OK) != nil {
		variables["TMPDIR"] = "/tmp"
	}
	s.env = with(os.Environ(), variables)
	s.steps = step.NewServer(s.env, s.Layout.Nodes, s.Layout.CPUs, s.Layout.GPUs)
	s.Limits.Adopt()
	return s.steps.Listen(filepath.Join(dir, socketFile), os.Getenv("RUNG_PORT"), os.Getenv("RUNG_SECRET"))
}

// variables adds to the plan's those that only the running job knows.
func (s *shepherd) variables() (map[string]string, error) {
	job, err := s.client.Job(s.stopped, s.job)
	if err != nil {
		return nil, err
	}
	index, _ := strconv.ParseUint(os.Getenv("RUNG_INDEX"), 10, 32) // The agent sets these.
	attempt, _ := strconv.Atoi(os.Getenv("RUNG_ATTEMPT"))
	v, id, nodes := maps.Clone(s.Variables), s.job, []string{os.Getenv("RUNG_NODE")}
	v["SLURMD_NODENAME"] = nodes[0]
	if ids, _, err := parseArray(s.Array); err == nil {
		id = taskNumber(s.job, uint32(index))
		v["SLURM_ARRAY_JOB_ID"], v["SLURM_ARRAY_TASK_ID"] = itoa(s.job), itoa(ids.id(uint32(index)))
	} else if s.node = int(index); s.Layout.Nodes > 1 && s.node == 0 {
		nodes = nil
		for task, err := range s.client.Tasks(s.stopped, &api.ListTasksRequest{Job: s.job, Stage: os.Getenv("RUNG_STAGE")}) {
			if err != nil {
				return nil, err
			}
			nodes = append(nodes, client.Latest(task).GetNode())
		}
	}
	v["HOSTNAME"], _ = os.Hostname() // A shell sets it if this fails.
	maps.Copy(v, map[string]string{
		"SLURM_JOB_ID": itoa(id), "SLURM_JOBID": itoa(id), "SLURM_JOB_NAME": job.Name, "SLURM_JOB_USER": job.User,
		"SLURM_JOB_UID": itoa(os.Getuid()), "SLURM_JOB_GID": itoa(os.Getgid()), "SLURM_JOB_PARTITION": job.Queue,
		"SLURM_JOB_NODELIST": foldHosts(nodes), "SLURM_NODELIST": foldHosts(nodes), "SLURM_JOB_START_TIME": itoa(s.started.Unix()),
		"SLURM_NODEID": "0", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_GTIDS": "0", "PWD": filepath.Clean(s.Dir),
	})
	if s.Limit > 0 {
		v["SLURM_JOB_END_TIME"] = itoa(s.started.Add(s.Limit).Unix())
	}
	if attempt > 1 {
		v["SLURM_RESTART_COUNT"] = itoa(attempt - 1)
	}
	if s.Layout.GPUs > 0 {
		v["SLURM_JOB_GPUS"] = ranks(0, s.Layout.GPUs)
	}
	// Rung's own default is all of the node's cores, which would be too many for each of several tasks.
	if tasks := s.Layout.tasksOn(0); tasks > 1 && os.Getenv("OMP_NUM_THREADS") == itoa(s.Layout.CPUs) {
		v["OMP_NUM_THREADS"] = itoa(max(1, s.Layout.CPUs/tasks))
		v[threadsVariable] = v["OMP_NUM_THREADS"]
	}
	return v, nil
}

func (s *shepherd) runScript() (int, error) {
	names, files := namesOf(s.env), newOpener(s.Streams)
	stdout, err := files.open(names.path(s.Dir, orDevNull(s.Streams.Output)))
	if err != nil {
		return 0, err
	}
	stderr, err := files.open(names.path(s.Dir, orDevNull(cmp.Or(s.Streams.Error, s.Streams.Output))))
	if err != nil {
		return 0, err
	}
	exit, err := s.superviseScript(names.path(s.Dir, orDevNull(s.Streams.Input)), stdout, stderr)
	if err != nil {
		// People look in the file, and `rung logs` has it too.
		fmt.Fprintf(stderr, "slurmstepd: error: %v\n", err)
	}
	return exit.Code, cmp.Or(err, files.close())
}

func orDevNull(pattern string) string {
	if pattern == "" || pattern == "none" {
		return os.DevNull
	}
	return pattern
}

func (s *shepherd) superviseScript(input string, stdout, stderr *os.File) (step.Exit, error) {
	stdin, err := os.Open(input)
	if err != nil {
		return step.Exit{}, fmt.Errorf("cannot read --input: %w", err)
	}
	defer stdin.Close()
	script := step.Task{Argv: append(scriptCommand(filepath.Join(s.workDir, scriptFile)), s.Args...), Env: s.env, Dir: s.Dir, Limits: s.Limits}
	process, err := script.Start(stdin, stdout, stderr)
	if errors.Is(err, syscall.ENOENT) && unix.Access(s.Dir, unix.X_OK) == nil {
		err = fmt.Errorf("the interpreter in the script's #! line is not on node %s", os.Getenv("RUNG_NODE"))
	}
	if err != nil {
		return step.Exit{}, err
	}
	s.steps.SetScript(process.Pid)
	announced := make(chan struct{})
	context.AfterFunc(s.stopped, func() {
		defer close(announced)
		fmt.Fprintln(stderr, s.announcement())
	})
	exit := step.Wait(process)
	s.steps.SetScript(0)
	if exit.Signal == syscall.SIGTERM { // This process's own may be on its way.
		select {
		case <-s.stopped.Done():
		case <-time.After(time.Second):
		}
	}
	if s.stopped.Err() != nil {
		<-announced
	} else {
		s.steps.Signal(step.Signal{Number: syscall.SIGKILL, Steps: true})
	}
	ctx, cancel := context.WithTimeout(context.Background(), killWait)
	defer cancel()
	s.steps.Drain(ctx)
	return exit, nil
}

// announcement is the line with which Slurm ends the output of a job that was stopped.
func (s *shepherd) announcement() string {
	why := ""
	if limit := s.timeLimit(); limit > 0 && time.Since(s.started) > limit-2*time.Second {
		why = " DUE TO TIME LIMIT"
	}
	return fmt.Sprintf("slurmstepd: error: *** JOB %s ON %s CANCELLED AT %s%s ***",
		step.Lookup(s.env, "SLURM_JOB_ID"), os.Getenv("RUNG_NODE"), stamp(time.Now(), ""), why)
}

// timeLimit asks the RM, since a queue may have set the limit or the user changed it.
func (s *shepherd) timeLimit() time.Duration {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if spec, err := s.client.GetSpec(ctx, &api.JobRef{Job: s.job}); err == nil {
		return spec.Stages[0].TimeLimit.AsDuration()
	}
	return s.Limit
}

// warn sends the signal of --signal when it is due.
func (s *shepherd) warn() {
	const lookEvery = time.Minute
	for {
		wait := lookEvery
		if limit := s.timeLimit(); limit > 0 {
			wait = min(wait, time.Until(s.started.Add(s.Warning.due(limit))))
		}
		if wait <= 0 {
			break
		}
		time.Sleep(wait)
	}
	err := signalJob(context.Background(), s.env, step.Signal{Number: s.Warning.Signal, Script: s.Warning.Batch, Steps: !s.Warning.Batch})
	if err != nil {
		fmt.Fprintf(os.Stderr, "rung: cannot send the signal of --signal: %v\n", err)
	}
}

// runStep is the job of an srun outside any other.
func (s *shepherd) runStep() (int, error) {
	r, argv, err := readSrun(s.Step)
	if err != nil {
		return 0, err
	}
	if err := unix.Access(s.Dir, unix.X_OK); err != nil {
		fmt.Fprintf(os.Stderr, "srun: error: couldn't chdir to `%s': %v: going to /tmp instead\n", s.Dir, err)
		s.Dir = "/tmp"
	}
	// These were for the job, and have had their effect.
	r.dir, r.export, r.only, r.exclude, r.limit = "", "ALL", nil, nil, 0
	r.demand = demand{tasks: s.Layout.Tasks, minNodes: s.Layout.Nodes, gpusPerTask: r.gpusPerTask}
	code, err := runStep(r, argv, s.env, s.Dir, ownStreams{os.Stdin, os.Stdout})
	return int(code), err
}

// stepClient reaches the shepherds of the job whose variables these are.
func stepClient(env []string) *step.Client {
	peers, self := list(step.Lookup(env, "RUNG_PEERS")), 0
	if len(peers) > 0 {
		self, _ = strconv.Atoi(step.Lookup(env, "RUNG_INDEX")) // The agent set it.
	}
	dir := cmp.Or(step.Lookup(env, dirVariable), shepherdDir)
	return step.NewClient(filepath.Join(dir, socketFile), self, peers, step.Lookup(env, "RUNG_SECRET"))
}

// signalJob sends a signal on each of the job's nodes.
func signalJob(ctx context.Context, env []string, signal step.Signal) (err error) {
	c := stepClient(env)
	for node := range strings.Count(step.Lookup(env, "RUNG_PEERS"), ",") + 1 {
		err = errors.Join(err, c.Signal(ctx, node, signal))
	}
	return err
}

// signalCommand is the command that, run in a job's task, makes its shepherd send a signal.
func signalCommand(signal step.Signal) ([]string, error) {
	text, err := json.Marshal(signal)
	return []string{api.RungInTask, api.SlurmTask, signalWord, string(text)}, err
}

func passSignal(text string) error {
	var signal step.Signal
	if err := json.Unmarshal([]byte(text), &signal); err != nil {
		return err
	}
	return signalJob(context.Background(), os.Environ(), signal)
}
