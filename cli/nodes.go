package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/client"
)

type nodeJSON struct {
	Name           string            `json:"name"`
	State          string            `json:"state"`
	Rack           string            `json:"rack"`
	Reason         string            `json:"reason"`
	Room           roomJSON          `json:"room"`
	Used           roomJSON          `json:"used"`
	Attempts       uint32            `json:"attempts"`
	Labels         map[string]string `json:"labels,omitempty"`
	Address        string            `json:"address"`
	Version        string            `json:"version"`
	Connected      bool              `json:"connected"`
	JobDirs        []uint64          `json:"job_dirs,omitempty"`
	Disks          []diskJSON        `json:"disks,omitempty"`
	Maintenance    []*drainJSON      `json:"maintenance,omitempty"`
	Conditions     []conditionJSON   `json:"conditions"`
	NeedsAttention bool              `json:"needs_attention"`
}

func nodeToJSON(n *api.Node) nodeJSON {
	return nodeJSON{
		n.Name, n.State.Word(), n.Rack, n.Reason, roomToJSON(n.Room), roomToJSON(n.Used), n.Attempts, n.Labels, n.Address, n.Version, n.Connected, n.JobDirs,
		mapped(n.Disks, diskToJSON), mapped(n.Maintenance, drainToJSON), mapped(n.Conditions, conditionToJSON), n.NeedsAttention,
	}
}

func (a *app) nodesCommand() *cobra.Command {
	var onlyTroubled bool
	command := &cobra.Command{
		Use:   "nodes",
		Short: "List the nodes, with their state and use",
		Example: `  rung nodes
  rung nodes --troubled`,
		SuggestFor: []string{"sinfo", "hosts"},
		Args:       takes(0, 0),
		RunE: a.online(func(ctx context.Context, c *client.Client, _ []string) error {
			nodes := func(yield func(*api.Node, error) bool) {
				for node, err := range c.Nodes(ctx) {
					if (!onlyTroubled || troubled(node)) && !yield(node, err) {
						return
					}
				}
			}
			if a.json {
				return writeList(a.out, nodes, nodeToJSON)
			}
			t := nodeTable(a.stdout, a.line)
			for node, err := range nodes {
				if err != nil {
					return err
				}
				t.row(nodeRow(node)...)
			}
			t.flush()
			return nil
		}),
	}
	command.Flags().BoolVar(&onlyTroubled, "troubled", false, "list only nodes that are not ready, or that need attention")
	return a.withJSON(command)
}

func nodeTable(screen *console.Screen, print func(string)) *table {
	return newTable(screen, print, "NODE", "STATE", "RACK", "CPU", "MEMORY", resourcesColumn, "TASKS", "VERSION", "REASON")
}

func nodeRow(node *api.Node) []string {
	room, used := node.Room.Value(), node.Used.Value()
	return []string{
		node.Name, node.State.Word(), node.Rack,
		fmt.Sprintf("%s/%s", used.CPU, room.CPU), fmt.Sprintf("%s/%s", used.Memory, room.Memory), resourcesUsed(used, room), number(node.Attempts),
		node.Version, reasonOrPlan(node),
	}
}

func labelList(labels map[string]string) string {
	return strings.Join(mapped(slices.Sorted(maps.Keys(labels)), func(label string) string { return label + "=" + labels[label] }), " ")
}

// nodeCommand completes a command that does one thing to each node that it is given.
func (a *app) nodeCommand(command *cobra.Command, act func(context.Context, *client.Client, *api.NodeRef) error) *cobra.Command {
	command.Args, command.ValidArgsFunction = takes(1, -1), a.completeNodes
	command.RunE = a.online(func(ctx context.Context, c *client.Client, args []string) error {
		return forEach(a, args, func(node string) error { return act(ctx, c, &api.NodeRef{Node: node}) })
	})
	return command
}

func (a *app) pardonCommand() *cobra.Command {
	return a.nodeCommand(&cobra.Command{
		Use:     "pardon NODE...",
		Short:   "Take nodes off the blacklist and clear the evidence",
		Example: "  rung why node7\n  rung pardon node7",
	}, func(ctx context.Context, c *client.Client, node *api.NodeRef) error {
		_, err := c.Pardon(ctx, node)
		return err
	})
}

func (a *app) forgetCommand() *cobra.Command {
	return a.nodeCommand(&cobra.Command{
		Use:   "forget NODE...",
		Short: "Remove retired nodes from the cluster",
		Long: `Remove nodes from the cluster, and revoke their certificates.

The RM stops waiting for the tasks that they had, and runs those again at once. Forget a node only if it is off for
good: a task that still runs there could write to a mount beside the one that replaces it.`,
		Example: "  rung forget node7",
	}, func(ctx context.Context, c *client.Client, node *api.NodeRef) error {
		_, err := c.Forget(ctx, node)
		return err
	})
}
