package cli

import (
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/client"
)

const (
	jobsInTable = 50
	jobsInJSON  = 1000
	jobsInPage  = 1000
)

var unfinished = []api.State{api.State_STATE_PENDING, api.State_STATE_RUNNING}

func (a *app) jobsCommand() *cobra.Command {
	var (
		filter                  = &api.ListJobsRequest{}
		limit                   uint32
		all, numbers, annotated bool
	)
	command := &cobra.Command{
		Use:   "jobs",
		Short: "List jobs, newest first",
		Example: `  rung jobs --state pending,running
  rung jobs --user ada --name nightly --since 7d
  rung cancel $(rung jobs -q --all --name sweep --state pending)`,
		SuggestFor: []string{"ls", "list", "ps", "squeue", "history"},
		Args:       takes(0, 0),
		RunE: a.online(func(ctx context.Context, c *client.Client, _ []string) error {
			asked := limit > 0
			if !asked {
				limit = jobsInTable
				if a.json || numbers {
					limit = jobsInJSON
				}
			}
			if all {
				limit = math.MaxUint32
			}
			var next uint64
			filter.Limit = min(limit, jobsInPage-1) + 1 // One more tells whether there are more.
			if err := a.listJobs(firstJobs(c.Jobs(ctx, filter), limit, &next), numbers, annotated); err != nil {
				return err
			}
			if next != 0 && !asked {
				a.note(fmt.Sprintf("there are older jobs; add --before %d for the next page, or --all", next))
			}
			return nil
		}),
	}
	flags := command.Flags()
	flags.StringVar(&filter.User, "user", "", "list only the jobs of the user `NAME`")
	flags.StringVar(&filter.Name, "name", "", "list only jobs with this `NAME`")
	flags.StringVar(&filter.Search, "search", "", "list only jobs with this `TEXT` in their names, in any letter case")
	flags.StringVar(&filter.Queue, "queue", "", "list only jobs in the queue `NAME`, or beneath it")
	flags.StringVar(&filter.Node, "node", "", "list only jobs that run on the node `NAME` now")
	completeFlag(command, "node", a.completeNodes)
	statesFlag(flags, &filter.States, "list only jobs in these `STATES`")
	timeFlag(flags, &filter.Since, "since", "list only jobs submitted since this `TIME`, such as 2h, 7d or 2025-03-31")
	timeFlag(flags, &filter.Until, "until", "list only jobs submitted before this `TIME`")
	flags.Uint64Var(&filter.Before, "before", 0, "list only jobs older than `JOB`")
	flags.Uint32Var(&limit, "limit", 0, fmt.Sprintf("list at most `N` jobs (default %d, or %d with --json or -q)", jobsInTable, jobsInJSON))
	flags.BoolVar(&all, "all", false, "list every job that matches")
	flags.BoolVarP(&numbers, "quiet", "q", false, "print only their numbers")
	flags.BoolVar(&annotated, "annotations", false, "add what each job says of itself, such as a YARN application's id and diagnostics")
	completeFlag(command, "state", completeStates)
	return a.withJSON(command)
}

// firstJobs stops at limit. If there are more, it sets next to the last number that it yielded.
func firstJobs(jobs iter.Seq2[*api.Job, error], limit uint32, next *uint64) iter.Seq2[*api.Job, error] {
	return func(yield func(*api.Job, error) bool) {
		var last uint64
		left := limit
		for job, err := range jobs {
			if left == 0 {
				*next = last
			}
			if left == 0 || !yield(job, err) {
				return
			}
			left, last = left-1, job.GetId()
		}
	}
}

func (a *app) listJobs(jobs iter.Seq2[*api.Job, error], numbers, annotated bool) error {
	switch {
	case a.json:
		return writeList(a.out, jobs, jobToJSON)
	case !numbers:
		return tabulateJobs(a.stdout, a.line, jobs, annotated)
	}
	for job, err := range jobs {
		if err != nil {
			return err
		}
		a.line(number(job.Id))
	}
	return nil
}

func tabulateJobs(screen *console.Screen, print func(string), jobs iter.Seq2[*api.Job, error], annotated bool) error {
	header := []string{"JOB", "NAME", "USER", "QUEUE", "STATE", "SUBMITTED", "TIME", "TASKS"}
	if annotated {
		header = append(header, "ANNOTATIONS")
	}
	t := newTable(screen, print, header...)
	for job, err := range jobs {
		if err != nil {
			return err
		}
		cells := []string{number(job.Id), clip(safe(job.Name), 40), job.User, job.Queue, stateAndHold(job),
			clock(job.SubmittedAt), span(job.StartedAt, job.EndedAt), tally(job.Tasks)}
		if annotated {
			cells = append(cells, briefAnnotations(job))
		}
		t.row(cells...)
	}
	t.flush()
	return nil
}
