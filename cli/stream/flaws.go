package stream

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/plural"
	"github.com/rung/rung/internal/resource"
)

// flaws notes what keeps the output that was shown from being each task's, once and whole.
type flaws struct {
	mu sync.Mutex
	// droppedOut and droppedErr count the bytes of each stream that were passed over.
	droppedOut, droppedErr int64
	// spoke has, for each stage by number, a bit for each task whose stdout was shown.
	spoke map[uint32][]byte
	// repeated names, for each stage by name, a task whose stdout was shown from two attempts.
	repeated map[string]string
	// torn names a task with a line that was interrupted by another task's output.
	torn   string
	unread []unread
	// cut says that a node could not store the end of some log.
	cut bool
}

// unread is an attempt whose logs could be read only as far as the offsets in shown.
type unread struct {
	task    *api.Task
	attempt *api.Attempt
	shown   client.Outputs
}

func (f *flaws) noteTorn(task string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.torn = task
}

func (f *flaws) noteUnread(u unread) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unread = append(f.unread, u)
}

func (f *flaws) noteCut() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cut = true
}

func (f *flaws) note(stage *api.Stage, task *api.Task, out *client.Outputs) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.droppedOut += out.Stdout.Dropped
	f.droppedErr += out.Stderr.Dropped
	if out.Stdout.Offset == 0 || stage.Kind != api.StageKind_STAGE_KIND_WORK {
		return
	}
	if f.spoke == nil {
		f.spoke, f.repeated = map[uint32][]byte{}, map[string]string{}
	}
	bits, at, bit := f.spoke[stage.Number], int(task.Index/8), byte(1)<<(task.Index%8)
	bits = append(bits, make([]byte, max(0, at+1-len(bits)))...)
	if bits[at]&bit != 0 {
		f.repeated[stage.Name] = taskName(task.Stage, task.Index)
	}
	bits[at] |= bit
	f.spoke[stage.Number] = bits
}

const capAdvice = "write large results under $RUNG_OUT, and fetch them with `rung get`"

// ErrNoted says that some log is not whole, and that a note has already named it.
var ErrNoted = errors.New("some logs are not whole")

// CheckLogs says, after Wait, why the logs that were shown are not whole. It is nil if they are.
func (o *Logs) CheckLogs(job uint64) error {
	switch f := &o.flaws; {
	case f.droppedOut+f.droppedErr > 0:
		return fmt.Errorf("the logs of job %d are not whole: they lack %d bytes that are past the log cap; %s", job, f.droppedOut+f.droppedErr, capAdvice)
	case f.cut || len(f.unread) > 0:
		return ErrNoted
	}
	return nil
}

// CheckRun says, after Wait, why the output that was shown of a job that succeeded is not whole. It is nil if it is.
// Both streams of every stage count.
func (o *Logs) CheckRun(ctx context.Context, job *api.Job, spec *api.JobSpec) error {
	if err := CheckCut(job, func(*api.Stage) bool { return true }); err != nil {
		return err
	}
	if err := o.checkUnread(ctx, job.Id); err != nil {
		return err
	}
	return o.flaws.check(job.Id, spec, o.console.Stdout.Terminal)
}

// check fails for a gap. It also fails for lines that came twice or in pieces, unless they went to a terminal, where
// a person has seen that.
func (f *flaws) check(job uint64, spec *api.JobSpec, terminal bool) error {
	switch {
	case f.droppedOut > 0:
		return fmt.Errorf("job %d succeeded, but the log cap dropped %d bytes of its stdout, so what was passed on is not whole; %s", job, f.droppedOut, capAdvice)
	case f.droppedErr > 0:
		return fmt.Errorf("job %d succeeded, but the log cap dropped %d bytes of its stderr, so what was passed on is not whole; %s", job, f.droppedErr, capAdvice)
	case terminal:
		return nil
	case f.torn != "":
		return fmt.Errorf("job %d succeeded, but a line of %s was longer than %s, and other output came into it; "+
			"`rung logs %[1]d --stdout` gives each line whole", job, f.torn, resource.Bytes(console.LongestLine))
	}
	for _, stage := range spec.Stages {
		// Whoever asks for retries has asked for each attempt's output.
		if task := f.repeated[stage.Name]; task != "" && stage.Retries == 0 {
			return fmt.Errorf("job %d succeeded, but %s had to run again, so some of its stdout was passed on twice; "+
				"`rung logs %[1]d --stdout` gives each task's once", job, task)
		}
	}
	return nil
}

// CheckCut fails if a node could not store the end of a log of a job that has ended. The task goes on in that case, so
// its state does not show the loss.
func CheckCut(job *api.Job, shown func(*api.Stage) bool) error {
	for _, stage := range job.GetStages() {
		if stage.CutLogs > 0 && shown(stage) {
			return fmt.Errorf("the output of job %d is not whole, because a node could not store the end of what %s of stage %s wrote; "+
				"`rung status %[1]d --tasks` says why, and the job must be run again for that output", job.Id, plural.Count(int(stage.CutLogs), "task"), stage.Name)
		}
	}
	return nil
}

// checkUnread passes over attempts that did not succeed, since their output is no part of the result.
func (o *Logs) checkUnread(ctx context.Context, job uint64) error {
	for _, u := range o.flaws.unread {
		result, _, err := resultOf(ctx, o.client, u.task, u.attempt)
		if err != nil {
			return err
		}
		if result.Succeeded() && endsEarly(result, &u.shown) {
			return fmt.Errorf("job %d succeeded, but the output of %s could not be read to its end, so what was passed on is not whole; "+
				"try `rung logs %[1]d`, or run the job again", job, taskName(u.task.Stage, u.task.Index))
		}
	}
	return nil
}
