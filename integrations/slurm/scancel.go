package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/integrations/slurm/step"
	"github.com/rung/rung/internal/jobspec"
)

func (c *command) scancel(ctx context.Context, args []string) error {
	all := newOptions(everyCommand+"account/A= batch/b full/f jobname= me name/n= nodelist/w= partition/p= quiet/Q signal/s= state/t= user/u=",
		"clusters/M= ctld hurry/H verbose/v", "interactive/i qos/q= reservation/R= sibling= wckey=")
	settings, ids, err := all.anywhere(args)
	s, given := &selection{}, map[string]string{}
	for _, setting := range settings {
		given[setting.name] = cmp.Or(setting.value, "yes")
		err = cmp.Or(err, s.set(strings.TrimPrefix(setting.name, "job"), setting.value))
		if setting.needs && len(list(setting.value)) == 0 {
			err = cmp.Or(err, errEmptyChoice("--"+setting.name))
		}
	}
	if slices.ContainsFunc(ids, func(id string) bool { return len(outsideBrackets(id)) == 0 }) {
		err = cmp.Or(err, errEmptyChoice("a job id"))
	}
	filtered := s.mine || len(s.users)+len(s.names)+len(s.partitions)+len(s.accounts)+len(s.nodes)+len(s.states) > 0
	if err = cmp.Or(err, s.set("jobs", strings.Join(ids, ","))); err == nil && !filtered && len(s.targets) == 0 {
		err = errors.New("no job identification provided; name jobs, or choose them with --user, --name or --state")
	}
	number, badSignal := parseSignal(cmp.Or(given["signal"], "KILL"))
	if err = cmp.Or(err, badSignal); err != nil {
		return err
	}
	if len(s.users)+len(s.targets) == 0 {
		s.mine = true // Even an admin has to name the others.
	}
	sent := step.Signal{Number: number, Family: given["full"] != "", Script: given["batch"] != "", Steps: given["batch"] == "" || given["full"] != ""}
	err = c.forEachJob(ctx, s, func(rows []*row) error {
		if number == syscall.SIGKILL {
			return cancel(rows, len(s.states)+len(s.nodes) == 0 && s.covers(rows[0].entry, nil))
		}
		return sendSignal(rows, sent)
	})
	if given["quiet"] != "" && errors.Is(err, errNoSuchJob) {
		return nil
	}
	return err
}

// errEmptyChoice keeps a script's unset variable from choosing all of a user's jobs.
func errEmptyChoice(what string) error {
	return fmt.Errorf("%s is empty, so nothing was cancelled; give it a value, or leave it out", what)
}

// forEachJob acts on the rows of each job that is selected, and goes on after a failure. The newest goes first, so that
// the end of one starts no other that waits for it.
func (c *command) forEachJob(ctx context.Context, s *selection, act func([]*row) error) error {
	// A job may be stopping itself, and its script must still learn how the command went.
	if insideJob() {
		signal.Ignore(syscall.SIGTERM)
	}
	r, err := c.newReader(ctx)
	if err != nil {
		return err
	}
	jobs, err := r.jobs(s)
	if err != nil {
		return err
	}
	var failures []error
	for _, t := range s.targets {
		if !slices.ContainsFunc(jobs, func(job *api.Job) bool { return job.Id == t.job }) {
			failures = append(failures, fmt.Errorf("job %d: %w", t.job, errNoSuchJob))
		}
	}
	for i := range slices.Backward(jobs) {
		if rows := r.rows(s, jobs[i:i+1]); r.err != nil {
			return r.err
		} else if len(rows) > 0 {
			if err := act(rows); err != nil {
				failures = append(failures, err)
			}
		}
	}
	for len(failures) > 1 {
		c.note("error: " + failures[0].Error())
		failures = failures[1:]
	}
	return errors.Join(failures...)
}

func cancel(rows []*row, whole bool) (err error) {
	e := rows[0].entry
	if whole || e.array == nil {
		_, err = e.client.Cancel(e.ctx, &api.CancelRequest{Job: e.Id})
	} else {
		var indexes []uint32
		for _, r := range rows {
			indexes = append(indexes, r.indexes...)
		}
		slices.Sort(indexes)
		request := &api.CancelTasksRequest{Job: e.Id, Stage: jobspec.MainName}
		for _, run := range arrayOf(indexes, false) {
			request.Indexes = append(request.Indexes, &api.IndexRange{First: run.first, Last: run.last})
		}
		_, err = e.client.CancelTasks(e.ctx, request)
	}
	if err != nil {
		if now, unknown := e.client.Job(e.ctx, e.Id); unknown == nil && now.State.Ended() {
			return nil
		}
	}
	return err
}

func sendSignal(rows []*row, signal step.Signal) error {
	words, err := signalCommand(signal)
	if e := rows[0].entry; err == nil && planIn(e.spec()).Dir == "" {
		err = cmp.Or(e.err, fmt.Errorf("only your own jobs from sbatch and srun can be sent a signal, and job %d is not one", e.Id))
	}
	for _, r := range rows {
		if err != nil || r.state() != running {
			continue
		}
		ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
		var said strings.Builder
		var code int
		code, err = r.client.Exec(ctx, &api.ExecRequest{Attempt: r.attempt().GetId(), Command: words}, client.Streams{Stdout: io.Discard, Stderr: &said})
		cancel()
		if code != 0 && said.Len() > 0 { // With nothing said, the signal ended the job and this command with it.
			err = fmt.Errorf("cannot signal job %s: %s", r.id(), strings.TrimSpace(said.String()))
		}
	}
	return err
}
