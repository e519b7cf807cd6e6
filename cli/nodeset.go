package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/hostlist"
)

// nodeSet is the nodes that a command line chooses: those that it names, or all, narrowed by racks and labels.
type nodeSet struct {
	racks  []string
	labels map[string]string
	all    bool
}

// nodeSetCommand completes a command that acts once on a set of nodes. A name that is unknown fails the command, and
// does not spare the others.
func (a *app) nodeSetCommand(command *cobra.Command, act func(context.Context, *client.Client, []*api.Node) error) *cobra.Command {
	set, flags := &nodeSet{labels: map[string]string{}}, command.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&set.racks, "rack", nil, "choose the nodes in this `RACK`, or beneath it")
	labelFlag(flags, set.labels, "label", "choose the nodes with this `LABEL=VALUE`")
	flags.BoolVar(&set.all, "all", false, "choose every node")
	command.ValidArgsFunction = a.completeNodes
	command.RunE = a.online(func(ctx context.Context, c *client.Client, args []string) error {
		switch narrowed := len(args)+len(set.racks)+len(set.labels) > 0; {
		case narrowed == set.all:
			return misuse("choose nodes by name or range, such as n[01-16], by --rack or --label, or else all of them with --all")
		case flags.Changed("rack") && len(set.racks) == 0, slices.Contains(set.racks, ""):
			return misuse("--rack is empty; name a rack that `rung nodes` shows")
		}
		nodes, unknown, err := set.choose(ctx, c, args)
		if err != nil {
			return err
		}
		if len(nodes) > 0 {
			err = act(ctx, c, nodes)
		} else if len(unknown) == 0 {
			err = errors.New("no node matches; `rung nodes --json` shows their racks and labels")
		}
		if err == nil && len(unknown) > 0 {
			err = fmt.Errorf("there is no node %s; `rung nodes` lists them", someOf(mapped(unknown, func(name string) string { return fmt.Sprintf("%q", name) })))
		}
		return err
	})
	return command
}

func (s *nodeSet) choose(ctx context.Context, c *client.Client, lists []string) (nodes []*api.Node, unknown []string, _ error) {
	unseen := map[string]bool{}
	for _, list := range lists {
		names, err := hostlist.Expand(list)
		if err != nil {
			return nil, nil, usageError{err}
		}
		for _, name := range names {
			unseen[name] = true
		}
	}
	for node, err := range c.Nodes(ctx) {
		if err != nil {
			return nil, nil, err
		}
		if (len(lists) == 0 || unseen[node.Name]) && s.admits(node) {
			nodes = append(nodes, node)
		}
		delete(unseen, node.Name)
	}
	return nodes, slices.Sorted(maps.Keys(unseen)), nil
}

func (s *nodeSet) admits(node *api.Node) bool {
	for label, wanted := range s.labels {
		if value, has := node.Labels[label]; !has || value != wanted {
			return false
		}
	}
	return len(s.racks) == 0 || slices.ContainsFunc(s.racks, func(rack string) bool {
		return strings.HasPrefix(node.Rack+"/", "/"+strings.Trim(rack, "/")+"/")
	})
}

func namesOf(nodes []*api.Node) []string { return mapped(nodes, (*api.Node).GetName) }

// someOf lists a few names, and counts the rest.
func someOf(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
