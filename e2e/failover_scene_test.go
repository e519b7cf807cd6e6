package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// witness is a folder in which tasks themselves write down what they do, out of the RM's sight.
type witness struct {
	t   *testing.T
	dir string
}

func newWitness(t *testing.T) witness {
	t.Helper()
	w := witness{t, testenv.ShortDir(t)}
	if err := os.Chmod(w.dir, 0o777); err != nil {
		t.Fatal(err)
	}
	return w
}

// agentConfig lets tasks mount the folder.
func (w witness) agentConfig() string {
	return fmt.Sprintf("mounts: [{path: %s, users: ['*'], writable: true}]\n", w.dir)
}

// script notes its start and its end around a command, which runs in the folder.
func (w witness) script(command string) string {
	return fmt.Sprintf(`cd %s; echo "start $RUNG_JOB/$RUNG_INDEX" >>record; %s; echo "end $RUNG_JOB/$RUNG_INDEX" >>record`, w.dir, command)
}

// args are for `rung run` or `rung submit`.
func (w witness) args(command string) []string {
	return []string{"--cpu", "0.5", "--memory", "64MiB", "--mount", w.dir + ":rw", "--", "sh", "-c", w.script(command)}
}

// untilReleased is a command that counts aloud until release, and keeps a copy of what it said.
const untilReleased = `i=0; until [ -e released ]; do i=$((i+1)); echo $i; echo $i >>said-$RUNG_JOB; sleep 0.1; done`

func (w witness) release() {
	if err := os.WriteFile(filepath.Join(w.dir, "released"), nil, 0o644); err != nil {
		w.t.Fatal(err)
	}
}

func (w witness) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(w.dir, name)) // It is absent until a task writes it.
	return string(text)
}

// seen counts each line of the record.
func (w witness) seen() map[string]int {
	seen := map[string]int{}
	for line := range strings.Lines(w.read("record")) {
		seen[strings.TrimSpace(line)]++
	}
	return seen
}

func (w witness) waitFor(line string) {
	w.t.Helper()
	testenv.Eventually(w.t, "a task to note "+line, func() bool { return w.seen()[line] > 0 })
}

// steadyLoad submits small jobs one after another, and remembers those that were acknowledged.
type steadyLoad struct {
	stop func()

	mu    sync.Mutex
	acked []uint64
}

const tasksInLoadJob = 2

// startLoad's tasks each leave their job's number in $RUNG_OUT/job.
func startLoad(c *harness.Cluster, w witness) *steadyLoad {
	rm, load := c.Client(), &steadyLoad{}
	stopping, stop := context.WithCancel(c.T.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for stopping.Err() == nil {
			job, err := rm.Start(c.T.Context(), &api.JobSpec{Name: "load", Stages: []*api.StageSpec{{
				Name: "main", Count: tasksInLoadJob, Size: &api.Room{Millicores: 500, MemoryBytes: 64 << 20},
				Mounts:  []*api.Mount{{Path: w.dir, Writable: true}},
				Command: []string{"sh", "-c", w.script(`sleep 0.2; echo $RUNG_JOB >$RUNG_OUT/job`)},
			}}})
			if err != nil {
				c.T.Errorf("submitting: %v", err)
				return
			}
			load.mu.Lock()
			load.acked = append(load.acked, job)
			load.mu.Unlock()
			time.Sleep(50 * time.Millisecond) // This sets the rate.
		}
	})
	load.stop = func() { stop(); running.Wait() }
	c.T.Cleanup(load.stop)
	return load
}

func (l *steadyLoad) jobs() []uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.acked)
}

// waitProgress returns once a job that is submitted from now on has run a task.
func (l *steadyLoad) waitProgress(w witness) {
	w.t.Helper()
	next := len(l.jobs()) + 1
	testenv.Eventually(w.t, "a submission to be acknowledged", func() bool { return len(l.jobs()) > next })
	w.waitFor(fmt.Sprintf("start %d/0", l.jobs()[next]))
}

// wantAllSucceed waits for jobs of a steadyLoad, and checks their outputs.
func wantAllSucceed(t *testing.T, rm *client.Client, jobs []uint64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*testenv.Patience)
	defer cancel()
	dir := t.TempDir()
	for _, id := range jobs {
		if job, err := rm.Wait(ctx, id); err != nil || client.Failure(job) != nil {
			t.Fatalf("the acknowledged job %d: %v, %v", id, job, err)
		}
		if err := rm.Get(ctx, id, dir); err != nil {
			t.Fatal(err)
		}
		if got, want := readOutputs(t, dir, "main/*/job"), strings.Repeat(fmt.Sprintln(id), tasksInLoadJob); got != want {
			t.Fatalf("the outputs of job %d are %q", id, got)
		}
	}
}

// wantEachRanOnce checks that the tasks of the load's jobs, and a number of others, each began once and ran to its end.
func (l *steadyLoad) wantEachRanOnce(c *harness.Cluster, w witness, others int) {
	w.t.Helper()
	l.stop()
	wantAllSucceed(w.t, c.Client(), l.jobs())
	seen := w.seen()
	for line, times := range seen {
		if times != 1 {
			w.t.Errorf("tasks noted %q %d times", line, times)
		}
	}
	if want := 2 * (tasksInLoadJob*len(l.jobs()) + others); len(seen) != want {
		w.t.Errorf("tasks noted %d starts and ends, and the acknowledged jobs account for %d", len(seen), want)
	}
}
