package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/resource"
)

type outputJSON struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
	Link  bool   `json:"link,omitempty"`
}

func (a *app) outputsCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:   "outputs JOB [GLOB...]",
		Short: "List a job's outputs, with their sizes",
		Long:  "List the files that a job's succeeded tasks wrote under $RUNG_OUT, as STAGE/INDEX/PATH. `rung get` downloads them.",
		Example: `  rung outputs 42
  rung outputs 42 'map/*/stats.json'`,
		SuggestFor:        []string{"files"},
		Args:              takes(1, -1),
		ValidArgsFunction: first(a.completeJobs()),
		RunE: a.onJob(func(ctx context.Context, c *client.Client, id uint64, globs []string) error {
			if _, err := parseGlobs(globs); err != nil {
				return usageError{err}
			}
			outputs := c.ListedOutputs(ctx, id, globs...)
			if a.json {
				return writeList(a.out, outputs, func(o *api.Output) outputJSON { return outputJSON{o.Path, o.Size, o.Link} })
			}
			t, found := a.table("SIZE", "OUTPUT"), false
			for output, err := range outputs {
				if err != nil {
					return err
				}
				size := resource.Bytes(output.Size).String()
				if output.Link {
					size = "link"
				}
				t.row(size, output.Path)
				found = true
			}
			if found {
				t.flush()
			} else {
				a.note(fmt.Sprintf("job %d has no such outputs; `rung status %[1]d` shows which tasks succeeded, and what is no longer kept", id))
			}
			return nil
		}),
	})
}
