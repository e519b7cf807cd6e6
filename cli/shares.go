package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/resource"
)

type usageRowJSON struct {
	User  string `json:"user"`
	Queue string `json:"queue"`
	Jobs  uint64 `json:"jobs"`
	usageJSON
	CoreSeconds       float64 `json:"core_seconds"`
	MemoryByteSeconds float64 `json:"memory_byte_seconds"`
}

func (a *app) usageCommand() *cobra.Command {
	request := &api.UsageRequest{}
	command := &cobra.Command{
		Use:   "usage",
		Short: "Sum CPU and memory time by user and queue",
		Long: `Sum what jobs used, by user and queue. CPU-USED is time on a processor. CPU-HELD and MEMORY-HELD are what the
tasks asked for, times how long they ran.`,
		Example:    "  rung usage --since 30d\n  rung usage --since 2025-03-01 --until 2025-04-01 --user ada",
		SuggestFor: []string{"sacct", "accounting"},
		Args:       takes(0, 0),
		RunE: a.online(func(ctx context.Context, c *client.Client, _ []string) error {
			reply, err := c.GetUsage(ctx, request)
			if err != nil {
				return err
			}
			rows := mapped(reply.Rows, func(r *api.UsageRow) usageRowJSON {
				return usageRowJSON{r.User, r.Queue, r.Jobs, usageToJSON(r.Usage), r.Usage.GetCoreSeconds(), r.Usage.GetMemoryByteSeconds()}
			})
			if a.json {
				return writeJSON(a.out, rows)
			}
			t := a.table("USER", "QUEUE", "JOBS", "CPU-USED", "CPU-HELD", "MEMORY-HELD")
			for _, r := range rows {
				t.row(r.User, r.Queue, number(r.Jobs),
					inHours(r.CPUSeconds, "core"), inHours(r.CoreSeconds, "core"), inHours(r.MemoryByteSeconds/float64(resource.GiB), "GiB"))
			}
			t.flush()
			return nil
		}),
	}
	timeFlag(command.Flags(), &request.Since, "since", "count from this `TIME`, such as 7d or 2025-03-01")
	timeFlag(command.Flags(), &request.Until, "until", "count up to this `TIME`")
	command.Flags().StringVar(&request.User, "user", "", "count only the user `NAME`")
	return a.withJSON(command)
}

func inHours(seconds float64, unit string) string {
	if seconds < 3600 {
		return fmt.Sprintf("%.1f %s-s", seconds, unit)
	}
	return fmt.Sprintf("%.1f %s-h", seconds/3600, unit)
}
