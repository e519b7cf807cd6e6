package cli

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/internal/resource"
)

type usageRowJSON struct {
	User    string `json:"user"`
	Queue   string `json:"queue"`
	Project string `json:"project"`
	Jobs    uint64 `json:"jobs"`
	usageJSON
	CoreSeconds       float64            `json:"core_seconds"`
	MemoryByteSeconds float64            `json:"memory_byte_seconds"`
	GPUSeconds        float64            `json:"gpu_seconds"`
	ResourceSeconds   map[string]float64 `json:"resource_seconds,omitempty"`
}

func usageRowToJSON(r *api.UsageRow) usageRowJSON {
	u := r.Usage
	return usageRowJSON{r.User, r.Queue, r.Project, r.Jobs, usageToJSON(u), u.GetCoreSeconds(), u.GetMemoryByteSeconds(), u.GetGpuSeconds(), u.GetCountSeconds()}
}

func (a *app) usageCommand() *cobra.Command {
	request := &api.UsageRequest{}
	var asCSV bool
	command := &cobra.Command{
		Use:   "usage",
		Short: "Sum CPU, memory and GPU time by user, queue and project",
		Long: `Sum what jobs used, by user, queue and project. CPU-USED is the time on a processor of attempts that have ended.
The other columns are what tasks asked for, times how long they have run.`,
		Example:    "  rung usage --since 30d\n  rung usage --since 2025-03-01 --until 2025-04-01 --project genome --csv",
		SuggestFor: []string{"sacct", "accounting"},
		Args:       takes(0, 0),
		RunE: a.online(func(ctx context.Context, c *client.Client, _ []string) error {
			if asCSV && a.json {
				return misuse("--csv and --json are two forms of the same answer; give one")
			}
			reply, err := c.GetUsage(ctx, request)
			if err != nil {
				return err
			}
			switch rows := mapped(reply.Rows, usageRowToJSON); {
			case a.json:
				return writeJSON(a.out, rows)
			case asCSV:
				return csv.NewWriter(a.out).WriteAll(usageCells(rows))
			default:
				a.usageTable(rows)
				return nil
			}
		}),
	}
	timeFlag(command.Flags(), &request.Since, "since", "count from this `TIME`, such as 7d or 2025-03-01")
	timeFlag(command.Flags(), &request.Until, "until", "count up to this `TIME`")
	command.Flags().StringVar(&request.User, "user", "", "count only the user `NAME`")
	command.Flags().StringVar(&request.Project, "project", "", "count only the project `NAME`")
	command.Flags().BoolVar(&asCSV, "csv", false, "print CSV, in seconds")
	return a.withJSON(command)
}

func resourcesIn(rows []usageRowJSON) []string {
	all := map[string]float64{}
	for _, r := range rows {
		maps.Copy(all, r.ResourceSeconds)
	}
	return slices.Sorted(maps.Keys(all))
}

// usageTable has the columns for projects, GPUs and counted resources last, and only where there are any.
func (a *app) usageTable(rows []usageRowJSON) {
	header, resources := []string{"USER", "QUEUE", "JOBS", "CPU-USED", "CPU-HELD", "MEMORY-HELD"}, resourcesIn(rows)
	gpus := slices.ContainsFunc(rows, func(r usageRowJSON) bool { return r.GPUSeconds > 0 })
	projects := slices.ContainsFunc(rows, func(r usageRowJSON) bool { return r.Project != "" })
	if gpus {
		header = append(header, "GPUS-HELD")
	}
	header = append(header, resources...)
	if projects {
		header = append(header, "PROJECT")
	}
	t := a.table(header...)
	for _, r := range rows {
		cells := []string{
			r.User, r.Queue, number(r.Jobs),
			inHours(r.CPUSeconds, "core"), inHours(r.CoreSeconds, "core"), inHours(r.MemoryByteSeconds/float64(resource.GiB), "GiB"),
		}
		if gpus {
			cells = append(cells, inHours(r.GPUSeconds, "GPU"))
		}
		for _, name := range resources {
			cells = append(cells, inHours(r.ResourceSeconds[name], "unit"))
		}
		if projects {
			cells = append(cells, cmp.Or(r.Project, "-"))
		}
		t.row(cells...)
	}
	t.flush()
}

func inHours(seconds float64, unit string) string {
	if seconds < 3600 {
		return fmt.Sprintf("%.1f %s-s", seconds, unit)
	}
	return fmt.Sprintf("%.1f %s-h", seconds/3600, unit)
}

func usageCells(rows []usageRowJSON) [][]string {
	header := []string{"user", "queue", "project", "jobs", "cpu_seconds", "core_seconds", "memory_gib_seconds", "gpu_seconds"}
	resources := resourcesIn(rows)
	for _, name := range resources {
		header = append(header, textCell(name+"_unit_seconds"))
	}
	table := [][]string{header}
	for _, r := range rows {
		cells := []string{textCell(r.User), textCell(r.Queue), textCell(r.Project), number(r.Jobs)}
		figures := []float64{r.CPUSeconds, r.CoreSeconds, r.MemoryByteSeconds / float64(resource.GiB), r.GPUSeconds}
		for _, name := range resources {
			figures = append(figures, r.ResourceSeconds[name])
		}
		for _, figure := range figures {
			cells = append(cells, strconv.FormatFloat(figure, 'f', 3, 64))
		}
		table = append(table, cells)
	}
	return table
}

var (
	// notText matches what a spreadsheet would compute or convert: all that does not begin with a letter, truth values,
	// and dates such as "sept1".
	notText = lazy.Regexp(`(?i)^(\PL|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)`)
	// formulaInside matches where a cell would begin for a spreadsheet that splits at semicolons or tabs.
	formulaInside = lazy.Regexp(`([;\t])(["\s]*[=+@-])`)
)

// textCell makes users' text stay text in a spreadsheet, and on the terminal that may show it first.
func textCell(text string) string {
	text = formulaInside().ReplaceAllString(safe(text), "$1'$2")
	if notText().MatchString(text) {
		return "'" + text
	}
	return text
}
