package gateway

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/shuffle"
)

var errNoShuffle = errors.New("MapReduce needs the shuffle service, which no node runs; " +
	"ask an admin to set `yarn: {enabled: true}` in agent.yaml and to restart the agents")

// addHosts puts the cluster's nodes and racks into a manifest. If the application needs the shuffle service, it also
// constrains the master's stage, and so every container, to the nodes that run it.
func (g *Gateway) addHosts(ctx context.Context, manifest *app.Manifest, master *api.StageSpec) error {
	nodesByPort := map[int]int{}
	for node, err := range g.client.Nodes(ctx) {
		if err != nil {
			return err
		}
		manifest.Hosts.Nodes = append(manifest.Hosts.Nodes, app.Node{Name: node.Name, Address: node.Address, Rack: node.Rack})
		if port, err := strconv.Atoi(node.Labels[shuffle.Label]); err == nil {
			nodesByPort[port]++
		}
	}
	racks, err := g.client.ResolveRacks(ctx, &api.Hosts{Table: true})
	if manifest.Hosts.Racks = racks.GetTable(); err != nil || !app.NeedsShuffle(manifest.Submission) {
		return err
	}
	if len(nodesByPort) == 0 {
		return errNoShuffle
	}
	// While an admin changes the port, the application goes with most of the nodes.
	manifest.ShufflePort = slices.MaxFunc(slices.Sorted(maps.Keys(nodesByPort)), func(a, b int) int { return cmp.Compare(nodesByPort[a], nodesByPort[b]) })
	master.Constraints = shuffle.Config{Enabled: true, Port: manifest.ShufflePort}.Labels(master.Constraints)
	return nil
}
