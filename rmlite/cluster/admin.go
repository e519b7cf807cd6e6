package cluster

import (
	"fmt"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
)

func (c *Cluster) named(name string) (*node, error) {
	if n := c.nodes[name]; n != nil {
		return n, nil
	}
	return nil, errs.NotFound.Errorf("there is no node %q; `rung nodes` lists them", name)
}

// Pardon clears the evidence against a node.
func (c *Cluster) Pardon(name string, now time.Time) error {
	_, err := c.named(name)
	if err == nil {
		c.blacklist.Pardon(name)
	}
	return err
}

// Forget removes a retired node. The admin's word that it runs nothing ends any wait for its attempts.
func (c *Cluster) Forget(name string) error {
	n, err := c.named(name)
	switch {
	case err != nil:
		return err
	case n.link != nil:
		return errs.Precondition.Errorf("node %q is connected; drain it and stop its agent first", name)
	case len(n.tasks) > 0 && !n.Lost && !c.expired(n):
		return errs.Precondition.Errorf("node %q may still be running %d attempts; wait until it is lost", name, len(n.tasks))
	}
	for _, t := range n.heldTasks() {
		c.settle(t, c.resultByRM(api.Cause_CAUSE_LOST, fmt.Sprintf("node %s was silent, and an admin had it forgotten", name)))
	}
	n.forgotten = true
	c.save(n)
	c.dropAccount(n)
	c.sched.RemoveNode(name)
	c.blacklist.RemoveNode(name)
	delete(c.nodes, name)
	delete(c.lost, name)
	return nil
}

// SetRack moves a node to a rack, if the node is still known.
func (c *Cluster) SetRack(name, rack string) {
	if n := c.nodes[name]; n != nil && n.rack != rack {
		n.rack = rack
		c.publish(n)
	}
}
