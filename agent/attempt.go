package agent

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/rung/rung/agent/allot"
	"github.com/rung/rung/agent/roster"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation"
	"github.com/rung/rung/isolation/device"
)

const (
	stopReason = "the RM asked for it to stop"
	killReason = "the RM had replaced it, or no longer knew it"
)

// attempt is one attempt that the node holds.
type attempt struct {
	// These never change. An adopted attempt has no assignment or order.
	id         *api.AttemptID
	key        string
	note       note
	assignment *api.Assignment
	order      *api.Order

	// With these the loop steers the attempt's goroutine. ctx covers its fetches and its upload.
	ctx    context.Context
	cancel context.CancelFunc
	// alive ends only with a kill, and covers the upload of a failed attempt's files.
	alive        context.Context
	abandon      context.CancelFunc
	turn         chan roster.Launch
	halts        chan struct{}
	killed       atomic.Bool
	dismissed    atomic.Bool
	renewals     chan struct{}
	leaseFrom    atomic.Int64
	retimes      chan struct{}
	timeLimit    atomic.Int64
	acknowledged chan struct{}

	// The goroutine owns these. Others may read process once launched is closed. It is nil if there was no launch.
	process     *isolation.Attempt
	launched    chan struct{}
	mounts      []isolation.Mount
	person      *isolation.Person // Nil for the shared account.
	claim       *allot.Claim
	item, image string
	given       map[string]string
	// resumes says that it was given the files of an earlier attempt.
	resumes bool
	// fetched is the disk that its files and inputs take.
	fetched  resource.Bytes
	releases []func()
	// on is its work disk, which is fixed at its launch. jobDirOn is the disk of its job's directory.
	on, jobDirOn *workDisk
	// leaveDisk takes it out of its disk's count of attempts.
	leaveDisk func()

	disk diskSample
}

func (n *node) addAttempt(id *api.AttemptID, note note) *attempt {
	t := &attempt{
		id: id, key: id.Key(), note: note,
		turn: make(chan roster.Launch, 1), halts: make(chan struct{}, 1), renewals: make(chan struct{}, 1),
		retimes: make(chan struct{}, 1), acknowledged: make(chan struct{}), launched: make(chan struct{}), leaveDisk: func() {},
	}
	t.alive, t.abandon = context.WithCancel(n.ctx)
	t.ctx, t.cancel = context.WithCancel(t.alive)
	n.attempts[roster.KeyOf(id)] = t
	return t
}

func (t *attempt) halt(how roster.Halt) {
	switch how {
	case roster.Kill:
		t.killed.Store(true)
		t.abandon()
	case roster.Dismiss:
		t.dismissed.Store(true)
	}
	if how == roster.Kill || !t.dismissed.Load() {
		// An upload ends too, or a cancelled job's cleanup would wait for it.
		t.cancel()
	}
	signal(t.halts)
}

func (t *attempt) stage() *api.StageSpec { return t.assignment.GetStage() }

func (t *attempt) name() string {
	return fmt.Sprintf("job %d task %s/%d", t.id.GetJob(), t.note.Stage, t.id.GetIndex())
}

func (a *Agent) logOf(t *attempt) *slog.Logger {
	return a.log.With("job", t.id.GetJob(), "task", fmt.Sprintf("%s/%d", t.note.Stage, t.id.GetIndex()))
}

// release gives up the files, inputs and image that the attempt held.
func (t *attempt) release() {
	t.leaveDisk()
	for _, release := range t.releases {
		release()
	}
}

// runAttempt is the goroutine of a new attempt.
func (a *Agent) runAttempt(t *attempt) {
	err := a.launch(t)
	close(t.launched)
	if err == nil {
		at := t.process.Launched()
		a.post(func(n *node) { n.roster.Started(t.id, at) })
		a.supervise(t)
		return
	}
	if t.ctx.Err() != nil {
		err = notStarted(roster.StoppedEarly)
	}
	end := t.failed(err)
	a.blameDisk(t, end)
	a.report(t, end)
	t.release()
}

// launch fetches what the attempt needs, waits for the launcher to give it room, and starts it in a sandbox.
func (a *Agent) launch(t *attempt) (err error) {
	if t.mounts, err = a.mountsFor(t); err != nil {
		return err
	}
	if t.person, err = a.personFor(a.settings.Load().allowed, t.user(), t.mounts); err != nil {
		return err
	}
	spec, err := a.prepare(t)
	if err != nil {
		return err
	}
	select {
	case turn := <-t.turn:
		spec.Reserve, t.claim = turn.InReserve, turn.Claim
	case <-t.ctx.Done():
		return t.ctx.Err()
	}
	if lease := t.assignment.GetLease(); lease != nil {
		spec.Lease = &isolation.Lease{From: time.Duration(t.leaseFrom.Load()), Length: lease.GetLength().AsDuration()}
	}
	if a.lowOnSpace.Load() {
		a.makeWay()
	}
	if err := a.chooseDisk(t); err != nil {
		return err
	}
	spec.Disk, spec.DiskLimit = t.on.own, t.note.Disk
	if spec.JobDir, err = a.openJobDir(t); err != nil {
		return err
	}
	spec.Fence = a.fenceOf(t)
	if len(spec.Fence.Devices) > 0 {
		spec.Env = append(spec.Env, device.Env(spec.Fence.Devices)...)
	}
	t.given = givenBy(spec)
	if spec.Note, err = t.saveNote(spec.Reserve); err != nil {
		return err
	}
	a.janitor.Begin(t.key, copyPatience(t.assignment))
	if t.process, err = a.host.Start(spec); err != nil {
		a.janitor.End(t.key, 0)
		return fmt.Errorf("the node could not launch the task: %w", err)
	}
	return nil
}

// supervise follows a launched attempt until its result is acknowledged, unless the agent stops first.
func (a *Agent) supervise(t *attempt) {
	if !a.awaitExit(t) {
		return
	}
	t.leaveDisk()
	outcome := t.process.Outcome()
	end := t.endOf(outcome)
	a.blameDisk(t, end)
	if err := a.keepOutput(t, outcome, end.GetResult()); err != nil {
		end.Result.Cause, end.Result.Reason = causeOf(err), clip(err.Error(), maxReason)
	}
	end.Result.OutputDropped = outcome.LeftOutput && end.Result.OutputBytes == 0
	if a.ctx.Err() != nil {
		return
	}
	a.report(t, end)

	t.release()
	a.janitor.End(t.key, min(resource.Bytes(end.Result.StdoutBytes+end.Result.StderrBytes), t.note.LogCap))
	if outcome.LogError != "" {
		a.logOf(t).Warn("the task's log is incomplete", "error", outcome.LogError)
	}
	select {
	case <-t.acknowledged:
	case <-a.ctx.Done():
		return
	}
	if err := t.process.Forget(); err != nil {
		a.logOf(t).Warn("cannot remove the record of a finished attempt", "error", err)
	}
	if wroteLogs(end.GetResult()) {
		a.copier.more()
	}
}

// awaitExit passes the RM's orders on to the running attempt until it exits. It reports false if the agent stops first.
func (a *Agent) awaitExit(t *attempt) bool {
	for stuck := t.process.Stuck(); ; {
		select {
		case <-t.process.Done():
			return true
		case <-t.halts:
			switch {
			case t.killed.Load():
				t.process.Kill(killReason)
			case t.dismissed.Load():
				t.process.Dismiss()
			default:
				t.process.Stop(stopReason)
			}
		case <-t.renewals:
			t.process.Renew(time.Duration(t.leaseFrom.Load()))
		case <-t.retimes:
			t.process.SetTimeLimit(time.Duration(t.timeLimit.Load()))
		case <-stuck:
			stuck = nil
			a.logOf(t).Warn("the task has survived SIGKILL, and keeps its room; look for a dead mount")
			a.post(func(n *node) { n.roster.Stuck(t.id) })
		case <-a.ctx.Done():
			return false
		}
	}
}

// keepOutput stores what a task left in $RUNG_OUT, as its output or as its failed files. The attempt's room is handed on first.
func (a *Agent) keepOutput(t *attempt, outcome isolation.Outcome, result *api.Result) (err error) {
	var out *os.Root
	whole := outcome.Succeeded() || outcome.Cause == isolation.Dismissed
	if whole {
		if out, err = t.process.Out(); err != nil {
			return fmt.Errorf("the node cannot read what the task wrote to $RUNG_OUT: %w", err)
		}
	} else if outcome.Cause != isolation.DiskLimit && !t.killed.Load() {
		out, _ = t.process.Out() // The attempt's own failure is what there is to report.
	}
	if out == nil {
		// The sandbox is freed before the room, so that the job's next attempt can use it.
		t.process.Release()
		return nil
	}
	// The sandbox stays until the result is acknowledged, so that a restarted agent can store the output again.
	defer out.Close()
	a.post(func(n *node) { n.roster.Exited(t.id) })
	if whole {
		result.OutputBytes, err = a.storeOutput(t, out)
	}
	// A task that is stopped just as it succeeds runs again too.
	if !whole || causeOf(err) == api.Cause_CAUSE_STOPPED {
		a.storeFailedFiles(t, out, result)
	}
	return err
}

func (a *Agent) report(t *attempt, end *api.Ended) {
	a.post(func(n *node) { n.roster.Finish(end) })
	if end.GetResult().GetCause() == api.Cause_CAUSE_NODE_FAULT {
		a.logOf(t).Warn("an attempt failed through the node's fault", "reason", end.GetResult().GetReason())
	}
}
