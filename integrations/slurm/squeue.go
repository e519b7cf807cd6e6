package slurm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
)

// minJobAge is how long squeue and scontrol still list a job that has ended, as Slurm's do.
const minJobAge = 5 * time.Minute

var errNoSuchJob = errors.New("Invalid job id specified") //nolint:staticcheck // Programs look for Slurm's words.

func jobFields() fields[*row] {
	const none = "N/A"
	return fields[*row]{
		{'i', "JobArrayID", "JOBID", (*row).id},
		{'A', "JobID", "JOBID", (*row).number},
		{'F', "ArrayJobID", "ARRAY_JOB_ID", func(r *row) string { return itoa(r.Id) }},
		{'K', "ArrayTaskID", "ARRAY_TASK_ID", func(r *row) string { return cmp.Or(r.taskIDs(), none) }},
		{'j', "Name", "NAME", func(r *row) string { return r.Name }},
		{'u', "UserName", "USER", func(r *row) string { return r.User }},
		{'P', "Partition", "PARTITION", func(r *row) string { return r.Queue }},
		{'a', "Account", "ACCOUNT", func(r *row) string { return orNull(r.Project) }},
		{'k', "Comment", "COMMENT", func(r *row) string { return orNull(r.Annotations[commentKey]) }},
		{'q', "QOS", "QOS", func(*row) string { return "normal" }},
		{'t', "StateCompact", "ST", func(r *row) string { return r.state().short() }},
		{'T', "State", "STATE", func(r *row) string { return r.state().String() }},
		{'r', "Reason", "REASON", (*row).reason},
		{'R', "ReasonList", "NODELIST(REASON)", (*row).nodesOrReason},
		{'E', "Dependency", "DEPENDENCY", (*row).dependency},
		{'Q', "PriorityLong", "PRIORITY", (*row).priority},
		{'p', "Priority", "PRIORITY", (*row).priority},
		{'y', "Nice", "NICE", func(r *row) string { return itoa(-r.spec().Priority) }},
		{'N', "NodeList", "NODELIST", func(r *row) string { return foldHosts(r.nodes()) }},
		{'B', "BatchHost", "EXEC_HOST", func(r *row) string { return append(r.nodes(), "n/a")[0] }},
		{'Y', "SchedNodes", "SCHEDNODES", func(*row) string { return orNull("") }},
		{'D', "NumNodes", "NODES", func(r *row) string { return itoa(r.nodeCount()) }},
		{'C', "NumCPUs", "CPUS", func(r *row) string { return itoa(r.cpus()) }},
		{'c', "MinCPUs", "MIN_CPUS", func(r *row) string { return itoa(cores(r.size())) }},
		{'m', "MinMemory", "MIN_MEMORY", func(r *row) string { return sizeText(resource.Bytes(r.size().GetMemoryBytes())) }},
		{'b', "tres-per-node", "TRES_PER_NODE", func(r *row) string { return cmp.Or(gres(r.size()), none) }},
		{0, "tres-alloc", "TRES_ALLOC", func(r *row) string { return tres(r.size(), r.members()) }},
		{0, "NumTasks", "TASKS", func(r *row) string { return itoa(r.tasks()) }},
		{'M', "TimeUsed", "TIME", func(r *row) string { return shortClock(r.elapsed()) }},
		{'l', "TimeLimit", "TIME_LIMIT", func(r *row) string { return limitText(r.limit(), shortClock) }},
		{'L', "TimeLeft", "TIME_LEFT", func(r *row) string {
			return limitText(r.limit(), func(limit time.Duration) string { return shortClock(limit - r.elapsed()) })
		}},
		{'V', "SubmitTime", "SUBMIT_TIME", func(r *row) string { return stamp(moment(r.SubmittedAt), none) }},
		{'S', "StartTime", "START_TIME", func(r *row) string { return stamp(r.starts(), none) }},
		{'e', "EndTime", "END_TIME", func(r *row) string { return stamp(r.endsBy(), none) }},
		{0, "RestartCnt", "RESTART_COUNT", func(r *row) string { return itoa(r.restarts()) }},
		{'o', "Command", "COMMAND", func(r *row) string { return orNull(planIn(r.spec()).Script) }},
		{'Z', "WorkDir", "WORK_DIR", func(r *row) string { return orNull(planIn(r.spec()).Dir) }},
		{0, "StdIn", "STDIN", (*row).stdin},
		{0, "StdOut", "STDOUT", (*row).stdout},
		{0, "StdErr", "STDERR", (*row).stderr},
	}
}

func (r *row) nodesOrReason() string {
	if state := r.state(); state == pending || state.reason() != "None" {
		return "(" + r.reason() + ")"
	}
	return foldHosts(r.nodes())
}

// priority is Rung's, made positive. As in Slurm, that of a held job is 0.
func (r *row) priority() string {
	if r.Hold != nil {
		return "0"
	}
	return itoa(r.spec().Priority + jobspec.MaxPriority + 1)
}

func (r *row) tasks() int { return cmp.Or(planIn(r.spec()).Layout.Tasks, r.members()) }

// starts is when it started, or when the RM expects it to.
func (r *row) starts() time.Time {
	if r.state() != pending {
		return r.started()
	}
	why, err := r.client.WhyJob(r.ctx, &api.JobRef{Job: r.Id})
	r.keep(err)
	return moment(why.GetForecast().GetStart())
}

func (c *command) squeue(ctx context.Context, args []string) error {
	all := newOptions(everyCommand+`account/A= array/r format/o= Format/O= jobs/j? long/l me name/n= nodelist/w= noheader/h
		partition/p= sort/S= start states/t= user/u= users=`, "all/a clusters/M= federation hide local noconvert only-job-state verbose/v",
		"iterate/i= json? licenses/L= priority/P qos/q= reservation/R= steps/s? yaml?")
	settings, ids, err := all.anywhere(args)
	s, given := &selection{}, map[string]string{"format": os.Getenv("SQUEUE_FORMAT"), "Format": os.Getenv("SQUEUE_FORMAT2")}
	for _, setting := range append(settings, setting{option{name: "jobs"}, strings.Join(ids, ",")}) {
		if setting.name == "format" || setting.name == "Format" {
			given["format"], given["Format"] = "", ""
		}
		given[setting.name] = cmp.Or(setting.value, "yes")
		err = cmp.Or(err, s.set(strings.Replace(setting.name, "users", "user", 1), setting.value))
	}
	if err != nil {
		return err
	}
	columns, err := queueColumns(given)
	if err != nil {
		return err
	}
	if given["start"] != "" && s.states == nil {
		s.states = []state{pending}
	}
	s.apart = given["array"] != ""
	if slices.ContainsFunc(s.states, state.ended) {
		s.since = time.Now().Add(-minJobAge)
	}
	debug.SetGCPercent(400) // The heap only grows.
	r, err := c.newReader(ctx)
	if err != nil {
		return err
	}
	jobs, err := r.jobs(s)
	if err == nil && len(s.targets) == 1 && len(jobs) == 0 {
		err = errNoSuchJob
	}
	rows := r.rows(s, jobs)
	slices.SortStableFunc(rows, func(a, b *row) int {
		return cmp.Or(strings.Compare(a.Queue, b.Queue), cmp.Compare(a.state(), b.state()))
	})
	if err = cmp.Or(err, r.err, jobFields().sort(rows, given["sort"])); err != nil {
		return err
	}
	if given["clusters"] != "" {
		c.line("CLUSTER: " + clusterName)
	}
	if given["long"] != "" && given["noheader"] == "" {
		c.line(r.now.Format("Mon Jan 02 15:04:05 2006"))
	}
	printTable(c, columns, rows, given["noheader"] == "")
	return r.err
}

func queueColumns(given map[string]string) ([]column[*row], error) {
	format := "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
	switch {
	case given["Format"] != "":
		return jobFields().long(given["Format"])
	case given["start"] != "":
		format = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
	case given["long"] != "":
		format = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
	}
	return jobFields().short(cmp.Or(given["format"], format))
}
