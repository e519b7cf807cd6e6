// Package nodes shows the cluster's nodes, queues and load, and carries out what admins ask for a node:
// drain, resume, pardon and forget.
package nodes

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/issuer"
	"github.com/rung/rung/rmlite/links"
	"github.com/rung/rung/rmlite/loop"
	"github.com/rung/rung/rmlite/store"
	"github.com/rung/rung/rmlite/topology"
)

// Nodes lasts one term. Set every exported field.
type Nodes struct {
	Loop   *loop.Loop
	Links  *links.Links
	Issuer *issuer.Issuer
	Racks  *topology.Resolver
	// OwnConditions gives the RM's.
	OwnConditions func() []*api.Condition

	samples samples
}

const (
	nodesPage      = 2500
	maxHostsAtOnce = 20_000
	// maxPageBytes keeps a page well under the limit on a message.
	maxPageBytes = 2 << 20
)

// List returns a page of nodes.
func (n *Nodes) List(request *api.ListNodesRequest) (*api.ListNodesReply, error) {
	reply, limit := &api.ListNodesReply{}, int(min(cmp.Or(request.Limit, nodesPage), nodesPage))
	err := n.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		reply.Nodes = c.Nodes(request.After, limit)
		return nil
	})
	size := 0
	for i, node := range reply.Nodes {
		size += proto.Size(node)
		if size > maxPageBytes || i == limit-1 {
			reply.Nodes, reply.Next = reply.Nodes[:i+1], node.Name
			break
		}
	}
	return reply, err
}

// Get returns a node with the grounds for its state.
func (n *Nodes) Get(name string) (detail *api.NodeDetail, err error) {
	err = n.Loop.Do(func(c *cluster.Cluster, now time.Time) (err error) {
		detail, err = c.Node(name, now)
		return err
	})
	return detail, err
}

// Queues returns the queues and their users' shares.
func (n *Nodes) Queues() (*api.ListQueuesReply, error) {
	reply := &api.ListQueuesReply{}
	return reply, n.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		reply.Queues = c.Queues()
		return nil
	})
}

// ResolveRacks gives each host's rack. A node's name stands for its address too.
func (n *Nodes) ResolveRacks(ctx context.Context, request *api.Hosts) (*api.Racks, error) {
	if len(request.Hosts) > maxHostsAtOnce {
		return nil, errs.Invalid.Errorf("ask about at most %d hosts at once", maxHostsAtOnce)
	}
	addresses := map[string]string{}
	if err := n.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		for _, node := range c.Nodes("", math.MaxInt) {
			addresses[node.Name] = node.Address
		}
		return nil
	}); err != nil {
		return nil, err
	}
	racks := n.Racks.Resolve(ctx, request.Hosts)
	for i, host := range request.Hosts {
		if address, isNode := addresses[host]; isNode {
			racks[i] = n.Racks.Rack(ctx, host, address)
		}
	}
	reply := &api.Racks{Racks: racks}
	if request.Table {
		reply.Table = n.Racks.Listed(maxPageBytes)
	}
	return reply, nil
}

// Pardon clears the evidence against a node.
func (n *Nodes) Pardon(name string) error {
	return n.Loop.Do(func(c *cluster.Cluster, now time.Time) error { return c.Pardon(name, now) })
}

// Forget removes a retired node, and revokes its certificate.
func (n *Nodes) Forget(who auth.Caller, name string) error {
	return n.Loop.DoAndWrite(func(c *cluster.Cluster, _ time.Time) ([]store.Op, error) {
		if err := c.Forget(name); err != nil {
			return nil, err
		}
		n.Links.NoteAccounts(c)
		return n.Issuer.RevokeForgotten(name, who.Name), nil
	})
}

// RefreshRacks resolves every known node again.
func (n *Nodes) RefreshRacks() {
	var nodes []*api.Node
	if n.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		nodes = c.Nodes("", math.MaxInt)
		return nil
	}) != nil {
		return
	}
	// Asking at once lets the resolver call a script with many hosts.
	var resolving sync.WaitGroup
	for _, node := range nodes {
		resolving.Go(func() {
			if rack := n.Racks.Rack(n.Loop.Context(), node.Name, node.Address); rack != node.Rack {
				n.Loop.Post(func(c *cluster.Cluster, _ time.Time) { c.SetRack(node.Name, rack) })
			}
		})
	}
	resolving.Wait()
}
