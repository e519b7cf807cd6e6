package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/plural"
	"github.com/rung/rung/internal/yamlfile"
)

// poll is how often --wait looks at a node, or at cancelled tasks.
const poll = 100 * time.Millisecond

func (a *app) drainCommand() *cobra.Command {
	var (
		request = &api.DrainRequest{}
		wait    bool
	)
	command := a.nodeSetCommand(&cobra.Command{
		Use:   "drain [NODE...]",
		Short: "Give nodes no new work, now or for planned maintenance",
		Long: `Give nodes no new work until they are resumed. Their tasks run on, or at the deadline move elsewhere without
using up a retry. Tasks that say "rerun: false", and cleanups, are left to finish unless --force is given.
A drain survives restarts of the node and of the RM.

With --at the drain begins later. Until then the nodes take only tasks whose time limits end them in time, and at that
time the tasks that remain are moved. With --for the nodes come back by themselves.`,
		Example: `  rung drain node7 --reason 'new disk' --deadline 30m --wait
  rung drain 'node[01-16]' --at 2031-03-01T08:00 --for 4h
  rung drain --rack /dc1/r7 --force`,
	}, func(ctx context.Context, c *client.Client, nodes []*api.Node) error {
		// An RM that knows no maintenance does not know Nodes either, so it refuses what it would misread.
		request.Nodes = namesOf(nodes)
		if len(nodes) == 1 && request.Start == nil && request.Length == nil && !request.Force {
			request.Node, request.Nodes = nodes[0].Name, nil
		}
		reply, err := c.Drain(ctx, request)
		if err != nil {
			return err
		}
		for _, earlier := range reply.Earlier[:min(len(reply.Earlier), mostListed)] {
			a.note(safe(fmt.Sprintf("%s had a drain already, %s; what you gave replaces that, and the rest stays", someOf(earlier.Nodes), describeDrain(earlier.Drain))))
		}
		if request.Start != nil {
			a.note(fmt.Sprintf("maintenance of %s begins at %s; until then, a task goes there only if its time limit ends it in time",
				plural.Count(len(nodes), "node"), clock(request.Start)))
		}
		if wait {
			return a.awaitEmpty(ctx, c, namesOf(nodes), request.Start)
		}
		return nil
	})
	flags := command.Flags()
	flags.StringVar(&request.Reason, "reason", "", "tell others why, in this `TEXT`")
	durationFlag(flags, &request.Deadline, "deadline", "move the tasks that still run this `duration` after the drain begins")
	flags.BoolVar(&request.Force, "force", false, "at the deadline, or now if there is none, also end the tasks that cannot be moved")
	flags.Func("at", "begin at this `TIME`, such as 2h from now, 22:00 or 2031-03-01T08:00", func(text string) error {
		at, err := parseTimeToCome(text, time.Now())
		request.Start = timestamppb.New(at)
		return err
	})
	durationFlag(flags, &request.Length, "for", "end by itself after this `duration`")
	flags.BoolVar(&wait, "wait", false, "wait until the nodes hold no tasks and, up to the deadline, no job's directory")
	return command
}

// parseTimeToCome reads a length of time from now, the next time of day, or a date.
func parseTimeToCome(text string, now time.Time) (time.Time, error) {
	if text == "now" {
		return now, nil
	}
	if wait, err := yamlfile.ParseDuration(strings.TrimPrefix(strings.TrimPrefix(text, "now"), "+")); err == nil {
		return now.Add(wait), nil
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if clock, err := time.Parse(layout, text); err == nil {
			at := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if at.Before(now) {
				at = at.AddDate(0, 0, 1)
			}
			return at, nil
		}
	}
	if at, ok := parseDate(text, now.Location()); ok {
		return at, nil
	}
	return now, fmt.Errorf("cannot read %.60q as a time; write how long from now, like 2h, a time of day, like 22:00, or a date, like 2031-03-01T08:00", text)
}

func describeDrain(drain *api.Drain) string {
	moves := ", which moves its tasks at "
	if drain.Force {
		moves = ", which ends all its tasks at "
	}
	return "by " + drain.By + after(" from ", clock(drain.Start)) + after(" until ", clock(drain.End)) + after(moves, clock(drain.Deadline)) + after(": ", drain.Reason)
}

// awaitEmpty looks at the nodes in turn. Of each that is not empty at its deadline, it says once what remains.
func (a *app) awaitEmpty(ctx context.Context, c *client.Client, left []string, start *timestamppb.Timestamp) error {
	told := map[string]bool{}
	for ; ; time.Sleep(poll) {
		var busy []string
		for _, name := range left {
			detail, err := c.GetNode(ctx, &api.NodeRef{Node: name})
			if err != nil {
				return err
			}
			planned := start != nil && slices.ContainsFunc(detail.Node.Maintenance, func(drain *api.Drain) bool { return drain.Start.AsTime().Equal(start.AsTime()) })
			switch {
			case detail.Drain == nil && !planned:
				return fmt.Errorf("%s was resumed, or its maintenance ended, before it was empty", name)
			case detail.Drain != nil && detail.Node.Attempts == 0 && !detail.AwaitsJobDirs:
				continue
			case !told[name]:
				told[name] = a.tellWhatRemains(detail)
			}
			busy = append(busy, name)
		}
		left = busy
		if len(left) == 0 {
			return nil
		}
	}
}

// tellWhatRemains names the tasks that a drain's deadline has left on a node, if it has passed.
func (a *app) tellWhatRemains(detail *api.NodeDetail) (told bool) {
	deadline, name := detail.Drain.GetDeadline(), detail.Node.Name
	staying := slices.DeleteFunc(slices.Clone(detail.Tasks), func(task *api.NodeTask) bool { return !task.Stays || task.Stopping })
	switch {
	case deadline == nil || time.Now().Before(deadline.AsTime()):
		return false
	case !detail.Node.Connected:
		a.note(safe(fmt.Sprintf("the deadline has passed, and %s is not connected, so these tasks cannot be stopped; `rung why %[1]s` says more:", name)),
			describeNodeTasks(detail.Tasks)...)
	case len(staying) > 0 && !detail.Drain.Force:
		a.note(safe(fmt.Sprintf("the deadline has passed, and %s still runs tasks that cannot be moved; waiting for them, or `rung drain --force %[1]s` ends them:", name)),
			describeNodeTasks(staying)...)
	default:
		return false
	}
	return true
}

func describeNodeTasks(tasks []*api.NodeTask) []string {
	lines := mapped(tasks[:min(len(tasks), mostListed)], func(task *api.NodeTask) string {
		return safe(fmt.Sprintf("  job %d %s of %s%s", task.Job, task.Task, task.User, after(", which ends by ", clock(task.EndsBy))))
	})
	if len(tasks) > mostListed {
		lines = append(lines, "  and more")
	}
	return lines
}

func (a *app) resumeCommand() *cobra.Command {
	request := &api.ResumeRequest{}
	command := a.nodeSetCommand(&cobra.Command{
		Use:        "resume [NODE...]",
		Short:      "End the drain of nodes",
		Long:       "End the drains that are in force. Maintenance that has yet to begin stays planned, unless --planned cancels it.",
		Example:    "  rung resume node7\n  rung resume --rack /dc1/r7 --planned",
		SuggestFor: []string{"undrain", "uncordon"},
	}, func(ctx context.Context, c *client.Client, nodes []*api.Node) error {
		request.Nodes = namesOf(nodes)
		var err error
		if len(nodes) == 1 && !request.Planned {
			_, err = c.Resume(ctx, &api.NodeRef{Node: nodes[0].Name})
		} else {
			_, err = c.ResumeNodes(ctx, request)
		}
		if err != nil {
			return err
		}
		planned := slices.DeleteFunc(nodes, func(node *api.Node) bool { return len(plannedMaintenance(node)) == 0 })
		if len(planned) > 0 && !request.Planned {
			a.note(safe(fmt.Sprintf("maintenance is still planned for %s; `rung resume --planned` cancels it", someOf(namesOf(planned)))))
		}
		return nil
	})
	command.Flags().BoolVar(&request.Planned, "planned", false, "cancel the maintenance that has yet to begin, and leave the drains in force")
	return command
}

func plannedMaintenance(node *api.Node) []*api.Drain {
	return slices.DeleteFunc(slices.Clone(node.Maintenance), func(drain *api.Drain) bool { return !drain.Start.AsTime().After(time.Now()) })
}

// reasonOrPlan is what a listing says of a node beyond its state.
func reasonOrPlan(node *api.Node) string {
	text := node.Reason
	if planned := plannedMaintenance(node); len(planned) > 0 {
		text += "; maintenance from " + clock(planned[0].Start) + after(" until ", clock(planned[0].End)) + after(": ", planned[0].Reason)
	}
	return strings.TrimPrefix(text, "; ")
}

// showDrains is the part of `rung why NODE` about drains and maintenance.
func (a *app) showDrains(detail *api.NodeDetail) {
	name := detail.Node.Name
	if detail.Drain != nil {
		a.line(safe(fmt.Sprintf("`rung resume %s` ends the drain %s.", name, describeDrain(detail.Drain))))
	}
	for _, drain := range plannedMaintenance(detail.Node) {
		a.line(safe(fmt.Sprintf("`rung resume --planned %s` cancels the maintenance planned %s.", name, describeDrain(drain))))
	}
	if detail.Drain != nil {
		a.section("Tasks that remain", describeNodeTasks(detail.Tasks))
	}
}

type drainJSON struct {
	By       string   `json:"by"`
	Reason   string   `json:"reason"`
	Deadline timeJSON `json:"deadline"`
	Force    bool     `json:"force"`
	Start    timeJSON `json:"start"`
	End      timeJSON `json:"end"`
}

func drainToJSON(drain *api.Drain) *drainJSON {
	if drain == nil {
		return nil
	}
	return &drainJSON{drain.By, drain.Reason, timeToJSON(drain.Deadline), drain.Force, timeToJSON(drain.Start), timeToJSON(drain.End)}
}
