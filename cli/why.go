package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/plural"
)

func (a *app) whyCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:   "why JOB-or-NODE",
		Short: "Explain why a job waits or failed, or a node takes no work",
		Long: `For a job, say what it waits for, its place in line and when it is expected to start, or why it failed.
For a node, give its state, each of its conditions with what to do about it, and the blacklist's verdict with the evidence and when it ends.`,
		Example:    "  rung why 42\n  rung why node7",
		SuggestFor: []string{"explain"},
		Args:       takes(1, 1),
		ValidArgsFunction: first(func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			jobs, _ := a.completeJobs()(command, args, typed)
			nodes, directive := a.completeNodes(command, args, typed)
			return append(jobs, nodes...), directive
		}),
		RunE: a.online(func(ctx context.Context, c *client.Client, args []string) error {
			job, notJob := client.ParseJob(args[0])
			if notJob != nil {
				return a.whyNode(ctx, c, args[0])
			}
			err := a.whyJob(ctx, c, job)
			if status.Code(err) == codes.NotFound && a.whyNode(ctx, c, args[0]) == nil { // A node's name may be a number.
				return nil
			}
			return err
		}),
	})
}

type whyJobJSON struct {
	ID     uint64     `json:"id"`
	State  string     `json:"state"`
	Reason string     `json:"reason"`
	Lines  []string   `json:"lines"`
	Place  uint32     `json:"place,omitempty"`
	Start  timeJSON   `json:"expected_start,omitempty"`
	Waits  []waitJSON `json:"waits"`
}

type waitJSON struct {
	Stage string `json:"stage,omitempty"`
	Code  string `json:"code"`
	Text  string `json:"text"`
}

func (a *app) whyJob(ctx context.Context, c *client.Client, id uint64) error {
	job, err := c.Job(ctx, id)
	if err != nil {
		return err
	}
	why, err := c.WhyJob(ctx, &api.JobRef{Job: id})
	if err != nil {
		return err
	}
	if a.json {
		return writeJSON(a.out, whyJobJSON{
			id, job.State.Word(), job.Reason, append([]string{}, why.Lines...), why.Forecast.GetPlace(), timeToJSON(why.Forecast.GetStart()),
			mapped(why.Waits, func(w *api.Wait) waitJSON { return waitJSON{w.Stage, w.Code, w.Text} }),
		})
	}
	for _, line := range why.Lines {
		a.line(safe(line))
	}
	a.section("Failures", describeFailures(ctx, c, job))
	return nil
}

type whyNodeJSON struct {
	nodeJSON
	LastHeard timeJSON       `json:"last_heard"`
	Reserve   roomJSON       `json:"reserve"`
	Drain     *drainJSON     `json:"drain"`
	Checks    []checkJSON    `json:"checks"`
	Verdict   string         `json:"verdict"`
	Until     timeJSON       `json:"until"`
	Evidence  []evidenceJSON `json:"evidence"`
}

type checkJSON struct {
	Code    string   `json:"code"`
	Failing bool     `json:"failing"`
	Text    string   `json:"text"`
	Advice  string   `json:"advice"`
	Since   timeJSON `json:"since"`
}

type evidenceJSON struct {
	Job    uint64   `json:"job"`
	Task   string   `json:"task"`
	User   string   `json:"user"`
	Reason string   `json:"reason"`
	At     timeJSON `json:"at"`
}

func detailToJSON(d *api.NodeDetail) whyNodeJSON {
	return whyNodeJSON{
		Drain:    drainToJSON(d.Drain),
		nodeJSON: nodeToJSON(d.Node), LastHeard: timeToJSON(d.LastHeard), Reserve: roomToJSON(d.Reserve), Verdict: d.Verdict, Until: timeToJSON(d.Until),
		Checks: mapped(d.Checks, func(c *api.Check) checkJSON {
			return checkJSON{c.Code, c.Failing, c.Text, c.Advice, timeToJSON(c.Since)}
		}),
		Evidence: mapped(d.Evidence, func(e *api.Evidence) evidenceJSON {
			return evidenceJSON{e.Job, e.Task, e.User, e.Reason, timeToJSON(e.At)}
		}),
	}
}

func (a *app) whyNode(ctx context.Context, c *client.Client, name string) error {
	detail, err := c.GetNode(ctx, &api.NodeRef{Node: name})
	if err != nil {
		return err
	}
	if a.json {
		return writeJSON(a.out, detailToJSON(detail))
	}
	node := detail.Node
	state := a.stdout.Paint(node.State.Word())
	if node.NeedsAttention && node.State == api.NodeState_NODE_STATE_READY {
		state += ", and needs attention"
	}
	a.line(safe(node.Name) + " is " + state + safe(after(": ", node.Reason)))
	a.line(safe(fmt.Sprintf("It is in the rack %s, and holds %s with %s of its %s.",
		node.Rack, plural.Count(node.Attempts, "task"), node.Used.Value(), node.Room.Value())))
	if len(node.JobDirs) > 0 {
		a.line("It keeps a directory for each of these jobs, until that ends: " + strings.Join(mapped(node.JobDirs, func(job uint64) string { return fmt.Sprint(job) }), ", ") + ".")
	}
	if len(node.Labels) > 0 {
		a.line(safe("Its labels are " + labelList(node.Labels) + "."))
	}
	if !node.Connected && detail.LastHeard != nil {
		a.line("Its agent is not connected, and was last heard at " + clock(detail.LastHeard) + ".")
	} else if !node.Connected {
		a.line("Its agent is not connected. When it was last heard is unknown, but it was before this RM began to lead.")
	}
	a.showDrains(detail)
	a.section("Conditions", describeConditions(node.Conditions))
	a.section("Disks", mapped(node.Disks, diskLine))
	a.showBlacklist(detail)
	return nil
}

func (a *app) showBlacklist(detail *api.NodeDetail) {
	if detail.Verdict != "" && !slices.ContainsFunc(detail.Node.Conditions, func(c *api.Condition) bool { return c.Text == detail.Verdict }) {
		a.line("\nBlacklist: " + safe(detail.Verdict))
	}
	if detail.Until != nil {
		a.line(safe(fmt.Sprintf("This ends at %s, or with `rung pardon %s`.", clock(detail.Until), detail.Node.Name)))
	}
	if len(detail.Evidence) > 0 {
		a.line("")
		t := a.table("WHEN", "JOB", "TASK", "USER", "ERROR")
		for _, evidence := range detail.Evidence {
			t.row(clock(evidence.At), number(evidence.Job), evidence.Task, evidence.User, evidence.Reason)
		}
		t.flush()
	}
}

// after puts lead before text, if there is any.
func after(lead, text string) string {
	if text == "" {
		return ""
	}
	return lead + text
}
