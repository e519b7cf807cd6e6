package cluster

import (
	"slices"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
)

// A job may keep a directory on each node that runs its tasks. The RM knows of them only from the nodes' offers, and
// answers every offer that lists one whose job is over. So an order that is lost costs nothing.
//
// A retry gives the job's directories a new id, so no removal that is still on its way can take one that is in use.

func (c *Cluster) jobDirID(j *job) *api.JobDirID {
	return &api.JobDirID{Cluster: c.identity.Cluster, Job: j.id, Retries: j.Retries}
}

// ownerOf is nil for a directory that no unfinished job uses.
func (c *Cluster) ownerOf(id *api.JobDirID) *job {
	if j := c.job(id.GetJob()); j != nil && id.GetCluster() == c.identity.Cluster && id.GetRetries() == j.Retries {
		return j
	}
	return nil
}

// reviewJobDirs acts on the offer of a node that is linked.
func (c *Cluster) reviewJobDirs(n *node) {
	for _, dir := range n.Offer.GetJobDirs() {
		if j := c.ownerOf(dir.GetId()); j == nil {
			c.removeJobDir(n, dir.GetId())
		} else if dir.GetOverflow() != nil {
			c.abort(j, failed, dir.GetOverflow().Reason(n.name))
		}
	}
}

func (c *Cluster) removeJobDir(n *node, id *api.JobDirID) {
	orders := c.orders(n.link)
	orders.RemoveJobDirs = append(orders.RemoveJobDirs, id)
}

// removeJobDirs follows a job's end. A node that is away is told when it returns.
func (c *Cluster) removeJobDirs(j *job) {
	if j.jobDirBytes == 0 {
		return
	}
	var keepers []string
	for name, n := range c.nodes {
		if n.link != nil && slices.ContainsFunc(n.Offer.GetJobDirs(), func(dir *api.KeptDir) bool { return dir.GetId().GetJob() == j.id }) {
			keepers = append(keepers, name)
		}
	}
	slices.Sort(keepers)
	for _, name := range keepers {
		c.removeJobDir(c.nodes[name], c.jobDirID(j))
	}
}

// keptJobs lists the jobs whose directories a node keeps. Those of a lost node are of no use to anyone.
func (n *node) keptJobs() (jobs []uint64) {
	if n.Lost {
		return nil
	}
	for _, dir := range n.Offer.GetJobDirs() {
		jobs = append(jobs, dir.GetId().GetJob())
	}
	slices.Sort(jobs)
	return slices.Compact(jobs)
}

// awaitsJobDirs ends at a drain's deadline. A directory cannot be moved, and the job of a service never ends.
func (c *Cluster) awaitsJobDirs(n *node) bool {
	return c.drainOf(n) != nil && !c.pastDeadline(n) && len(n.keptJobs()) > 0
}

// refillsJobDirs reports whether a retry needs what the job's tasks had left in its directories, which are gone.
func refillsJobDirs(parts *record.Parts) bool {
	for number, spec := range parts.Specs() {
		if _, some := redoForItself(parts, number, spec); some && spec.JobDirBytes > 0 {
			return true
		}
	}
	return false
}

// checkRefill refuses a retry that would repeat a task which succeeded and must not run twice.
func checkRefill(parts *record.Parts) error {
	for number, spec := range parts.Specs() {
		all, some := Redo(parts, number, spec)
		if all && some && spec.JobDirBytes > 0 && spec.NoRerun && parts.Stages[number].Summary.Tasks.GetSucceeded() > 0 {
			return errs.Precondition.Errorf("the directories of job %d went when it ended, and stage %q, which wrote to them, says `rerun: false`; submit the job again",
				parts.Job.Summary.Id, spec.Name)
		}
	}
	return nil
}
