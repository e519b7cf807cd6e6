package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/lazy"
)

// memberAlias is how a gang's hosts file names a task. It has no dot, because launchers cut a host's name at the first.
var memberAlias = lazy.Regexp(`^j\d+-t(\d+)$`)

func (a *app) rshCommand() *cobra.Command {
	var ownHostname bool
	command := &cobra.Command{
		Use:   "rsh [flags] TASK WORD...",
		Short: "Run a command in another task of this job, as ssh would",
		Long: `Inside a gang, join the words and give them to sh -c in another member, within its limits. It is for launchers
that expect ssh. TASK is a name from $RUNG_HOSTS_FILE, such as j7-t0, or INDEX, or STAGE/INDEX.`,
		Example: `  rung rsh 1 'echo $RUNG_INDEX'
  for host in $(cut -d' ' -f1 "$RUNG_HOSTS_FILE"); do rung rsh "$host" uptime; done`,
		Annotations: map[string]string{passesOn: ""},
		Args:        takes(2, -1),
		RunE: a.online(func(ctx context.Context, c *client.Client, args []string) error {
			id, err := client.OwnJob()
			if err != nil {
				return misuse("rsh works only inside a task; from outside, use `rung exec JOB TASK -- COMMAND...`")
			}
			stage, index, err := parseSibling(id, args[0])
			if err != nil {
				return err
			}
			task, err := c.Task(ctx, id, stage, index)
			if err != nil {
				return err
			}
			attempt := client.Latest(task)
			if attempt == nil || attempt.Result != nil {
				return fmt.Errorf("%s is not running; `rung status %d` shows the job's tasks", taskName(stage, index), id)
			}
			shell := []string{"/bin/sh", "-c", strings.Join(args[1:], " ")}
			return a.exec(ctx, c, &api.ExecRequest{Attempt: attempt.Id, Command: shell, OwnHostname: ownHostname}, false)
		}),
	}
	command.Flags().BoolVar(&ownHostname, "own-hostname", false, "show the command a host name that no other member has, such as n1-t3")
	command.Flags().SetInterspersed(false)
	return command
}

func parseSibling(job uint64, text string) (stage string, index uint32, err error) {
	stage, digits := os.Getenv("RUNG_STAGE"), text
	if match := memberAlias().FindStringSubmatch(text); match != nil && strings.HasPrefix(text, fmt.Sprintf("j%d-", job)) {
		digits = match[1]
	} else if before, after, found := strings.Cut(text, "/"); found {
		stage, digits = before, after
	}
	n, err := strconv.ParseUint(digits, 10, 32)
	if err != nil {
		return "", 0, misuse(fmt.Sprintf("%.60q is no task of this job; write j%d-t0, 0 or STAGE/0", text, job))
	}
	return stage, uint32(n), nil
}
