package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/resource"
)

// A record is a line of sacct: a job, or the step that ran its script.
type record struct {
	*row
	batch bool
}

// An account is a column of sacct. One with a negative width stands to the left.
type account struct {
	name  string
	width int
	text  func(record) string
}

func (r record) usage() *api.Usage {
	if r.task != nil {
		return r.attempt().GetResult().GetUsage()
	}
	return r.Usage
}

// either chooses between what a job's line shows and what its step's does.
func (r record) either(job, batch string) string {
	if r.batch {
		return batch
	}
	return job
}

func (r record) stateText() string {
	if r.batch && r.state() == timeout {
		return cancelled.String()
	}
	return r.state().String()
}

func (r record) peak() string {
	if peak := r.usage().GetPeakMemoryBytes(); r.batch && peak > 0 {
		return itoa(peak/int64(resource.KiB)) + "K"
	}
	return ""
}

func (r record) totalCPU() string {
	used := r.usage().GetCpuTime().AsDuration()
	if used == 0 || used >= time.Hour {
		return clock(used)
	}
	return fmt.Sprintf("%s.%03d", clock(used)[len("00:"):], used.Milliseconds()%1000)
}

func accounts() []account {
	const unknown = "Unknown"
	cpus := func(r record) string { return itoa(r.cpus()) }
	nodes := func(r record) string { return itoa(r.nodeCount()) }
	room := func(r record) string { return tres(r.size(), r.members()) }
	submitted := func(r record) string { return stamp(moment(r.SubmittedAt), unknown) }
	cpuTime := func(r record) time.Duration { return r.elapsed().Truncate(time.Second) * time.Duration(r.cpus()) }
	ofJob := func(text func(*row) string) func(record) string {
		return func(r record) string {
			if r.batch {
				return ""
			}
			return text(r.row)
		}
	}
	return []account{
		{"Account", 10, func(r record) string { return r.Project }},
		{"AllocCPUS", 10, cpus},
		{"AllocNodes", 10, nodes},
		{"AllocTRES", 10, room},
		{"Cluster", 10, func(record) string { return clusterName }},
		{"Comment", 14, ofJob(func(r *row) string { return r.Annotations[commentKey] })},
		{"CPUTime", 10, func(r record) string { return clock(cpuTime(r)) }},
		{"CPUTimeRAW", 10, func(r record) string { return itoa(cpuTime(r) / time.Second) }},
		{"DerivedExitCode", 15, ofJob((*row).exit)},
		{"Elapsed", 10, func(r record) string { return clock(r.elapsed()) }},
		{"ElapsedRaw", 10, func(r record) string { return itoa(r.elapsed() / time.Second) }},
		{"Eligible", 19, submitted},
		{"End", 19, func(r record) string { return stamp(r.ended(), unknown) }},
		{"ExitCode", 8, func(r record) string { return r.exit() }},
		{"JobID", -12, func(r record) string { return r.id() + r.either("", ".batch") }},
		{"JobIDRaw", -12, func(r record) string { return r.number() + r.either("", ".batch") }},
		{"JobName", 10, func(r record) string { return r.either(r.Name, "batch") }},
		{"MaxRSS", 10, record.peak},
		{"MaxVMSize", 10, func(record) string { return "" }},
		{"NCPUS", 10, cpus},
		{"NNodes", 8, nodes},
		{"NodeList", 15, func(r record) string { return cmp.Or(foldHosts(r.nodes()), "None assigned") }},
		{"NTasks", 8, func(r record) string { return r.either("", "1") }},
		{"Partition", 10, ofJob(func(r *row) string { return r.Queue })},
		{"Priority", 10, ofJob((*row).priority)},
		{"QOS", 10, ofJob(func(*row) string { return "normal" })},
		{"Reason", 22, ofJob((*row).reason)},
		{"ReqCPUS", 8, cpus},
		{"ReqMem", 10, ofJob(func(r *row) string { return sizeText(resource.Bytes(r.size().GetMemoryBytes() * int64(r.members()))) })},
		{"ReqNodes", 8, nodes},
		{"ReqTRES", 10, room},
		{"Restarts", 8, ofJob(func(r *row) string { return itoa(r.restarts()) })},
		{"Start", 19, func(r record) string { return stamp(r.started(), unknown) }},
		{"State", 10, record.stateText},
		{"StdErr", 20, ofJob((*row).stderr)},
		{"StdIn", 20, ofJob((*row).stdin)},
		{"StdOut", 20, ofJob((*row).stdout)},
		{"Submit", 19, submitted},
		{"Timelimit", 10, ofJob(func(r *row) string { return limitText(r.limit(), clock) })},
		{"TimelimitRaw", 10, ofJob(func(r *row) string {
			return limitText(r.limit(), func(limit time.Duration) string { return itoa(limit / time.Minute) })
		})},
		{"TotalCPU", 10, record.totalCPU},
		{"User", 9, ofJob(func(r *row) string { return r.User })},
		{"WorkDir", 20, ofJob(func(r *row) string { return planIn(r.spec()).Dir })},
	}
}

// parseAccounts reads NAME[%WIDTH],... As in Slurm, a name may be cut short, and means the first that it begins.
func parseAccounts(format string) (columns []account, err error) {
	all := accounts()
	for _, item := range strings.FieldsFunc(format, func(r rune) bool { return r == ',' || r == ' ' }) {
		name, width, sized := strings.Cut(item, "%")
		if strings.EqualFold(name, "all") {
			columns = append(columns, all...)
			continue
		}
		at := slices.IndexFunc(all, func(a account) bool { return strings.HasPrefix(strings.ToLower(a.name), strings.ToLower(name)) })
		if at < 0 {
			return nil, fmt.Errorf("invalid field requested: %.40q; --helpformat lists those that Rung serves", name)
		}
		column := all[at]
		if n, err := strconv.Atoi(width); sized && err == nil && n != 0 {
			column.width = min(max(n, -widestColumn), widestColumn)
		}
		columns = append(columns, column)
	}
	return columns, nil
}

// A ledger prints sacct's lines.
type ledger struct {
	columns []account
	// delimiter is set for parsable lines, and closed ends each of them with it.
	delimiter string
	closed    bool
}

func (l ledger) line(text func(account) string, mark bool) string {
	var line []byte
	for i, column := range l.columns {
		value, width := report.Printable(text(column)), max(column.width, -column.width)
		switch {
		case l.delimiter == "":
			if mark && utf8.RuneCountInString(value) > width {
				value = string([]rune(value)[:width-1]) + "+"
			}
			line = append(appendCell(line, value, width, column.width > 0), ' ')
		case i < len(l.columns)-1 || l.closed:
			line = append(line, value+l.delimiter...)
		default:
			line = append(line, value...)
		}
	}
	return string(line)
}

func (c *command) sacct(ctx context.Context, args []string) error {
	all := newOptions(everyCommand+`accounts/A= allocations/X allusers/a brief/b delimiter= endtime/E= fields= format/o= helpformat/e
		jobs/j= name= nodelist/N= noheader/n parsable/p parsable2/P partition/r= starttime/S= state/s= uid= user/u= array`,
		"allclusters/L clusters/M= duplicates/D expand-patterns federation local noconvert verbose/v",
		"completion/c gid/g= json? long/l qos/q= truncate/T units= wckeys/W= yaml?")
	settings, extra, err := all.anywhere(args)
	if err == nil && len(extra) > 0 {
		err = fmt.Errorf("unknown argument %.60q; name jobs with -j", extra[0])
	}
	s, given, format := &selection{}, map[string]string{}, ""
	for _, setting := range settings {
		name := cmp.Or(map[string]string{"accounts": "account", "uid": "user", "fields": "format"}[setting.name], setting.name)
		given[name] = cmp.Or(setting.value, "yes")
		switch name {
		case "format":
			format += "," + setting.value
		case "brief":
			format += ",jobid,state,exitcode"
		}
		err = cmp.Or(err, s.set(name, setting.value))
	}
	if err = cmp.Or(err, s.window(given, time.Now())); err != nil {
		return err
	}
	if given["helpformat"] != "" {
		for _, column := range accounts() {
			c.line(column.name)
		}
		return nil
	}
	l := ledger{closed: given["parsable2"] == ""}
	if given["parsable"]+given["parsable2"] != "" {
		l.delimiter = cmp.Or(given["delimiter"], "|")
	}
	if l.columns, err = parseAccounts(cmp.Or(format, os.Getenv("SACCT_FORMAT"), "jobid,jobname,partition,account,alloccpus,state,exitcode")); err != nil {
		return err
	}
	s.apart, s.mine = given["array"] != "", given["allusers"] == "" && len(s.users)+len(s.targets) == 0
	return c.printLedger(ctx, l, s, given["noheader"] == "", given["allocations"] == "")
}

// window sets the times between which sacct looks. It begins at midnight, unless jobs are named.
func (s *selection) window(given map[string]string, now time.Time) (err error) {
	if s.since, err = parseMoment(cmp.Or(given["starttime"], "today"), now); len(s.targets) > 0 && given["starttime"] == "" {
		s.since = time.Unix(0, 0)
	}
	if err == nil && given["endtime"] != "" {
		s.until, err = parseMoment(given["endtime"], now)
	}
	return err
}

func (c *command) printLedger(ctx context.Context, l ledger, s *selection, header, steps bool) error {
	r, err := c.newReader(ctx)
	if err != nil {
		return err
	}
	jobs, err := r.jobs(s)
	if err != nil {
		return err
	}
	if header {
		c.line(l.line(func(a account) string { return a.name }, false))
	}
	if header && l.delimiter == "" {
		c.line(l.line(func(a account) string { return strings.Repeat("-", max(a.width, -a.width)) }, false))
	}
	for i := range jobs {
		for _, row := range r.rows(s, jobs[i:i+1]) {
			records := []record{{row, false}}
			if steps && row.state() != pending && (row.task == nil && row.StartedAt != nil || row.task != nil && row.attempt() != nil) {
				records = append(records, record{row, true})
			}
			for _, one := range records {
				line := l.line(func(a account) string { return a.text(one) }, true)
				if r.err != nil {
					return r.err
				}
				c.line(line)
			}
		}
	}
	return r.err
}
