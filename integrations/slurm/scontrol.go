package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/hostlist"
	"github.com/rung/rung/internal/resource"
)

func (c *command) scontrol(ctx context.Context, args []string) error {
	all := newOptions(everyCommand+"oneliner/o", "all/a clusters/M= details/d hide local quiet/Q verbose/v", "json? uid/u= yaml?")
	settings, words, err := all.anywhere(args)
	if err != nil {
		return err
	}
	verb, rest := strings.ToLower(append(words, "")[0]), words[min(1, len(words)):]
	if verb == "show" && len(rest) > 0 {
		what, value, joined := strings.Cut(rest[0], "=")
		verb, rest = "show "+strings.ToLower(what), rest[1:]
		if joined {
			rest = append(rest, value)
		}
	}
	switch verb {
	case "show job", "show jobs", "show jobid":
		return c.showJobs(ctx, rest, slices.ContainsFunc(settings, func(s setting) bool { return s.name == "oneliner" }))
	case "show hostname", "show hostnames", "show hostlist":
		hosts, err := hostlist.Expand(cmp.Or(strings.Join(rest, ","), os.Getenv("SLURM_JOB_NODELIST")))
		if verb == "show hostlist" {
			hosts = []string{foldHosts(hosts)}
		}
		return cmp.Or(err, error(answer(strings.Join(hosts, "\n"))))
	case "requeue":
		return c.control(ctx, rest, requeue)
	case "hold", "uhold":
		return c.control(ctx, rest, wholly(func(e *entry) error { return failure(e.client.Hold(ctx, &api.HoldRequest{Job: e.Id})) }))
	case "release":
		return c.control(ctx, rest, wholly(func(e *entry) error { return failure(e.client.Release(ctx, &api.JobRef{Job: e.Id})) }))
	case "update":
		return c.update(ctx, rest)
	case "version":
		return answer(versionLine())
	}
	return fmt.Errorf("`scontrol %.40s` is not served; these are: show job, show hostnames, show hostlist, requeue, hold, release and update JobId=JOB", verb)
}

func failure[T any](_ T, err error) error { return err }

// control acts on the jobs that words name, whatever their state.
func (c *command) control(ctx context.Context, words []string, act func(*selection, []*row) error) error {
	s := &selection{since: time.Unix(0, 0)}
	for _, word := range words {
		if err := s.set("jobs", word[strings.Index(word, "=")+1:]); err != nil {
			return err
		}
	}
	if len(s.targets) == 0 {
		return errors.New("name a job")
	}
	return c.forEachJob(ctx, s, func(rows []*row) error { return act(s, rows) })
}

// wholly makes an action of one that Rung has only for a whole job.
func wholly(act func(*entry) error) func(*selection, []*row) error {
	return func(s *selection, rows []*row) error {
		if e := rows[0].entry; !s.covers(e, nil) {
			return fmt.Errorf("this is served only for a whole array; name job %d", e.Id)
		}
		return act(rows[0].entry)
	}
}

// requeue runs a running job again, and reopens one that has failed.
func requeue(s *selection, rows []*row) error {
	if rows[0].State.Ended() {
		return wholly(func(e *entry) error { return failure(e.client.Rerun(e.ctx, &api.RetryRequest{Job: e.Id})) })(s, rows)
	}
	requeued := false
	for _, r := range rows {
		// The job itself may ask before the RM has heard that it runs.
		if attempt := r.attempt(); attempt != nil && attempt.Result == nil {
			if _, err := r.client.Requeue(r.ctx, attempt.Id); err != nil {
				return err
			}
			requeued = true
		}
	}
	if !requeued {
		return cmp.Or(rows[0].err, fmt.Errorf("job %s is not running; a task that has ended can be requeued when its whole array has", rows[0].id()))
	}
	return nil
}

func (c *command) update(ctx context.Context, words []string) error {
	var jobs []string
	changes := map[string]string{}
	for i := 0; i < len(words); i++ {
		key, value, joined := strings.Cut(words[i], "=")
		if !joined && i+1 < len(words) {
			i, value = i+1, words[i+1]
		}
		key = strings.ToLower(key)
		if key == "jobid" || key == "job" {
			jobs = append(jobs, value)
		} else {
			changes[key] = value
		}
	}
	if len(jobs) == 0 || len(changes) == 0 {
		return errors.New("only jobs can be updated; write, for example, scontrol update JobId=7 TimeLimit=2:00:00")
	}
	return c.control(ctx, jobs, wholly(func(e *entry) error {
		request := &api.UpdateRequest{Job: e.Id}
		for key, value := range changes {
			if err := e.change(request, key, value); err != nil {
				return fmt.Errorf("%.40s=%.60s: %w", key, value, err)
			}
		}
		return failure(e.client.Update(ctx, request))
	}))
}

func (e *entry) change(request *api.UpdateRequest, key, value string) error {
	switch key {
	case "timelimit", "timelimit+", "timelimit-":
		return e.changeLimit(request, key[len("timelimit"):]+value)
	case "partition":
		request.Queue = value
	case "arraytaskthrottle":
		n, err := strconv.ParseUint(value, 10, 32)
		request.MaxRunning = new(uint32(n))
		if err != nil {
			return errors.New("write a whole number")
		}
	case "nice":
		n, err := strconv.ParseInt(value, 10, 31)
		request.Priority = new(int32(-n))
		if err != nil {
			return errors.New("write a whole number")
		}
	default:
		return errors.New("it is not served; these are: TimeLimit, Partition, ArrayTaskThrottle and Nice")
	}
	return nil
}

// changeLimit sets a time limit, or with + or - changes the present one.
func (e *entry) changeLimit(request *api.UpdateRequest, text string) error {
	limit, err := parseLimit(strings.TrimLeft(text, "+-"))
	if relative := strings.IndexAny(text, "+-") == 0; relative && err == nil {
		if text[0] == '-' {
			limit = -limit
		}
		limit += e.limit()
		if e.limit() == 0 || limit <= 0 {
			return errors.New("the job has no limit, or would be left no time; give the whole limit")
		}
	}
	request.TimeLimit = durationpb.New(limit)
	return err
}

func (c *command) showJobs(ctx context.Context, words []string, oneLine bool) error {
	s := &selection{since: time.Now().Add(-minJobAge)}
	if err := s.set("jobs", strings.Join(words, ",")); err != nil {
		return err
	}
	if len(s.targets) > 0 {
		s.since = time.Unix(0, 0)
	}
	r, err := c.newReader(ctx)
	if err != nil {
		return err
	}
	jobs, err := r.jobs(s)
	rows := r.rows(s, jobs)
	switch {
	case cmp.Or(err, r.err) != nil:
		return cmp.Or(err, r.err)
	case len(rows) == 0 && len(s.targets) > 0:
		return errNoSuchJob
	case len(rows) == 0:
		return answer("No jobs in the system")
	}
	for _, row := range rows {
		lines := row.details()
		for i := range lines {
			lines[i] = report.Printable(lines[i])
		}
		if r.err != nil {
			return r.err
		} else if oneLine {
			c.line(strings.Join(lines, " "))
		} else {
			c.line(strings.Join(lines, "\n   ") + "\n")
		}
	}
	return nil
}

// details are the lines of `scontrol show job`, in Slurm's order, without those that mean nothing here.
func (r *row) details() []string {
	const unknown = "Unknown"
	p, first, nodes := planIn(r.spec()), "JobId="+r.number(), r.nodes()
	if r.array != nil {
		first += fmt.Sprintf(" ArrayJobId=%d ArrayTaskId=%s", r.Id, r.taskIDs())
	}
	if most := r.stageSpec().GetMaxRunning(); most > 0 {
		first += " ArrayTaskThrottle=" + itoa(most)
	}
	owner, requeues, batch := r.User, 1, 1
	if account, err := user.Lookup(r.User); err == nil {
		owner += "(" + account.Uid + ")"
	}
	if r.stageSpec().GetNoRerun() {
		requeues = 0
	}
	if p.Step != nil {
		batch = 0
	}
	submitted := stamp(moment(r.SubmittedAt), unknown)
	lines := []string{
		first + " JobName=" + r.Name,
		"UserId=" + owner,
		fmt.Sprintf("Priority=%s Nice=%d Account=%s QOS=normal", r.priority(), -r.spec().Priority, orNull(r.Project)),
		fmt.Sprintf("JobState=%s Reason=%s Dependency=%s", r.state(), r.reason(), r.dependency()),
		fmt.Sprintf("Requeue=%d Restarts=%d BatchFlag=%d Reboot=0 ExitCode=%s", requeues, r.restarts(), batch, r.exit()),
		fmt.Sprintf("RunTime=%s TimeLimit=%s TimeMin=N/A", clock(r.elapsed()), limitText(r.limit(), clock)),
		fmt.Sprintf("SubmitTime=%s EligibleTime=%[1]s", submitted),
		fmt.Sprintf("StartTime=%s EndTime=%s Deadline=N/A", stamp(r.starts(), unknown), stamp(r.endsBy(), unknown)),
		"Partition=" + r.Queue,
		fmt.Sprintf("ReqNodeList=%s ExcNodeList=%s", orNull(r.stageSpec().GetNode()), orNull(foldHosts(r.stageSpec().GetAvoidNodes()))),
		"NodeList=" + foldHosts(nodes),
	}
	if len(nodes) > 0 {
		lines = append(lines, "BatchHost="+nodes[0])
	}
	lines = append(lines,
		fmt.Sprintf("NumNodes=%d NumCPUs=%d NumTasks=%d CPUs/Task=%s", r.nodeCount(), r.cpus(), r.tasks(), cmp.Or(p.Variables["SLURM_CPUS_PER_TASK"], "1")),
		"ReqTRES="+tres(r.size(), r.members()),
		fmt.Sprintf("MinCPUsNode=%d MinMemoryNode=%s", cores(r.size()), sizeText(resource.Bytes(r.size().GetMemoryBytes()))),
		"Command="+orNull(p.Script), "WorkDir="+orNull(p.Dir))
	if comment := r.Annotations[commentKey]; comment != "" {
		lines = append(lines, "Comment="+comment)
	}
	if r.stdout() != "" {
		lines = append(lines, "StdErr="+r.stderr(), "StdIn="+r.stdin(), "StdOut="+r.stdout())
	}
	return lines
}
