package slurm

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/client/terminal"
	"github.com/rung/rung/integrations/slurm/step"
)

// A launch is a step that has its room.
type launch struct {
	*request
	step.Grant
	client *step.Client
	nodes  []string
	own    ownStreams
	// task is what all of its tasks have in common.
	task step.Task
	// writing keeps the lines of different tasks apart.
	writing sync.Mutex
}

// ownStreams are srun's standard input and output. With --pty they are those of package terminal.
type ownStreams struct {
	in  io.Reader
	out io.Writer
}

// usesMPI reports whether a program is linked with an MPI library.
func usesMPI(program string) bool {
	file, err := elf.Open(program)
	if err != nil {
		return false
	}
	defer file.Close()
	libraries, _ := file.ImportedLibraries() // A static program has none.
	return slices.ContainsFunc(libraries, func(name string) bool {
		return strings.HasPrefix(name, "libmpi.") || strings.HasPrefix(name, "libmpi_") || strings.HasPrefix(name, "libmpich") || strings.HasPrefix(name, "libmpifort")
	})
}

// environments returns each task's, by rank.
func (l *launch) environments() (envs [][]string) {
	var used []string
	var counts []int
	for rank, place := range l.Places {
		if rank == 0 || place.Node != l.Places[rank-1].Node {
			used, counts = append(used, l.nodes[place.Node]), append(counts, 0)
		}
		counts[len(counts)-1]++
	}
	tasks, nodes := itoa(len(l.Places)), itoa(len(used))
	shared := map[string]string{
		"SLURM_STEP_ID": itoa(l.Step), "SLURM_STEPID": itoa(l.Step), "SLURM_STEP_NODELIST": foldHosts(used),
		"SLURM_NTASKS": tasks, "SLURM_NPROCS": tasks, "SLURM_STEP_NUM_TASKS": tasks, "SLURM_NNODES": nodes, "SLURM_STEP_NUM_NODES": nodes,
		"SLURM_TASKS_PER_NODE": perNode(counts), "SLURM_STEP_TASKS_PER_NODE": perNode(counts),
		// Scripts for PyTorch take their MASTER_ADDR from these.
		"SLURM_LAUNCH_NODE_IPADDR": os.Getenv("RUNG_HOST"), "SLURM_SRUN_COMM_HOST": os.Getenv("RUNG_HOST"),
	}
	if l.cpusPerTask > 0 {
		shared["SLURM_CPUS_PER_TASK"] = itoa(l.cpusPerTask)
	}
	for node, count := range counts {
		shared["SLURM_NODEID"], shared["SLURMD_NODENAME"], shared["SLURM_GTIDS"] = itoa(node), used[node], ranks(len(envs), count)
		for local := range count {
			shared["SLURM_PROCID"], shared["SLURM_LOCALID"] = itoa(len(envs)), itoa(local)
			envs = append(envs, with(l.task.Env, shared))
		}
	}
	return envs
}

// run starts every task, passes streams and signals on, and returns the highest exit code.
func (l *launch) run(ctx context.Context) (exitCode, error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM)
	files, codes := newOpener(l.streams), make([]int, len(l.Places))
	group, ctx := errgroup.WithContext(ctx)
	var readers []*step.Running
	for rank, env := range l.environments() {
		task, place := l.task, l.Places[rank]
		task.Step, task.Env, task.GPUs = l.Step, env, place.GPUs
		if l.has("pty") && rank == 0 {
			task.Argv = terminal.Command(task.Argv)
		}
		stdout, stderr, err := l.outputs(files, rank, namesOf(env))
		if err != nil {
			return 0, err
		}
		running, err := l.client.Start(ctx, place.Node, &task)
		if err != nil {
			return 0, err
		}
		if shares, err := l.feed(running, rank, namesOf(env)); err != nil {
			return 0, err
		} else if shares {
			readers = append(readers, running)
		}
		group.Go(func() error {
			exit, err := running.Wait(stdout, stderr)
			if err = cmp.Or(err, stdout.flush(), stderr.flush()); err == nil && exit.Code != 0 {
				codes[rank] = exit.Code
				l.failed(ctx, rank, exit)
			}
			return err
		})
	}
	go broadcast(l.own.in, readers...)
	go l.relay(ctx, signals)
	err := group.Wait()
	return exitCode(slices.Max(codes)), cmp.Or(err, files.close())
}

// feed gives a task the input that --input names, or reports that it shares srun's own.
func (l *launch) feed(task *step.Running, rank int, names fileNames) (shares bool, err error) {
	only, notRank := strconv.Atoi(l.Input)
	switch {
	case l.has("pty") && rank > 0:
		return false, task.Close()
	case l.Input == "" || l.Input == "all" || notRank == nil && only == rank:
		return true, nil
	case l.Input == "none" || notRank == nil:
		return false, task.Close()
	}
	file, err := os.Open(names.path(l.task.Dir, l.Input))
	if err != nil {
		return false, fmt.Errorf("cannot read --input: %w", err)
	}
	go func() {
		defer file.Close()
		broadcast(file, task)
	}()
	return false, nil
}

// broadcast copies input to each task that has not ended.
func broadcast(from io.Reader, tasks ...*step.Running) {
	for buf := make([]byte, 32<<10); len(tasks) > 0; {
		n, err := from.Read(buf)
		tasks = slices.DeleteFunc(tasks, func(task *step.Running) bool {
			if _, gone := task.Write(buf[:n]); gone != nil || err == nil {
				return gone != nil
			}
			_ = task.Close() // If it has ended, it needs no more.
			return true
		})
	}
}

func (l *launch) outputs(files *opener, rank int, names fileNames) (stdout, stderr *lines, err error) {
	open := func(pattern string, own io.Writer) (*lines, error) {
		w := &lines{to: own, lock: &l.writing, whole: len(l.Places) > 1 && !l.has("unbuffered") && !l.has("pty") || l.has("label")}
		if l.has("label") {
			w.label = fmt.Sprintf("%*d: ", len(itoa(len(l.Places)-1)), rank)
		}
		var err error
		if only, notRank := strconv.Atoi(pattern); pattern == "none" || notRank == nil && only != rank || l.has("pty") && rank > 0 {
			w.to = io.Discard
		} else if pattern != "" && pattern != "all" && notRank != nil {
			w.to, err = files.open(names.path(l.task.Dir, pattern))
		}
		return w, err
	}
	if stdout, err = open(l.Output, l.own.out); err == nil {
		stderr, err = open(cmp.Or(l.Error, l.Output), os.Stderr)
	}
	return stdout, stderr, err
}

// lines is one stream of one task.
type lines struct {
	to    io.Writer
	lock  *sync.Mutex
	label string
	// whole holds a line back until it is complete, or too long.
	whole bool
	held  []byte
	// begun says that the label of the present line has been written.
	begun bool
}

func (w *lines) Write(data []byte) (int, error) {
	const longest = 64 << 10
	w.held = append(w.held, data...)
	end := len(w.held)
	if complete := bytes.LastIndexByte(w.held, '\n') + 1; w.whole && end-complete < longest {
		end = complete
	}
	return len(data), w.write(end)
}

func (w *lines) flush() error {
	if w.label != "" && (len(w.held) > 0 || w.begun) {
		w.held = append(w.held, '\n')
	}
	return w.write(len(w.held))
}

func (w *lines) write(end int) error {
	if end == 0 {
		return nil
	}
	text := w.held[:end]
	if w.label != "" {
		text = nil
		for line := range bytes.Lines(w.held[:end]) {
			if !w.begun {
				text = append(text, w.label...)
			}
			text, w.begun = append(text, line...), line[len(line)-1] != '\n'
		}
	}
	w.lock.Lock()
	defer w.lock.Unlock()
	_, err := w.to.Write(text)
	w.held = append(w.held[:0], w.held[end:]...)
	return err
}

func (l *launch) failed(ctx context.Context, rank int, exit step.Exit) {
	how := fmt.Sprintf("Exited with exit code %d", exit.Code)
	if name := exit.Signal.String(); exit.Signal != 0 {
		how = strings.ToUpper(name[:1]) + name[1:]
	}
	if l.has("pty") {
		how += "\r" // The user's terminal is still raw.
	}
	l.writing.Lock()
	fmt.Fprintf(os.Stderr, "srun: error: %s: task %d: %s\n", l.nodes[l.Places[rank].Node], rank, how)
	l.writing.Unlock()
	if l.has("kill-on-bad-exit") && l.flags["kill-on-bad-exit"] != "0" && exit.Signal != syscall.SIGKILL {
		l.signal(ctx, syscall.SIGKILL)
	}
}

// relay passes signals on to the tasks, and ends them at the step's own time limit.
func (l *launch) relay(ctx context.Context, signals <-chan os.Signal) {
	var expired, overdue <-chan time.Time
	if l.limit > 0 {
		expired, overdue = time.After(l.limit), time.After(l.limit+killWait)
	}
	for {
		select {
		case caught := <-signals:
			number, _ := caught.(syscall.Signal)
			l.signal(ctx, number)
		case <-expired:
			fmt.Fprintf(os.Stderr, "srun: error: *** STEP %d CANCELLED AT %s DUE TO TIME LIMIT ***\n", l.Step, stamp(time.Now(), ""))
			l.signal(ctx, syscall.SIGTERM)
		case <-overdue:
			l.signal(ctx, syscall.SIGKILL)
		case <-ctx.Done():
			return
		}
	}
}

func (l *launch) signal(ctx context.Context, number syscall.Signal) {
	for rank, place := range l.Places {
		if rank == 0 || place.Node != l.Places[rank-1].Node {
			// If the node cannot be reached, the wait for its tasks says so.
			_ = l.client.Signal(ctx, place.Node, step.Signal{Number: number, Step: []int{l.Step}})
		}
	}
}
