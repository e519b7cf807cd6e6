package cluster

import "github.com/rung/rung/api"

// Running counts a job's running tasks, on one node or on all, and names at most limit of them, in no order.
// It names none whose node is not connected.
func (c *Cluster) Running(id uint64, node string, limit int) (tasks []*api.TaskUse, count uint32) {
	j := c.job(id)
	if j == nil {
		return nil, 0
	}
	for _, s := range j.stages {
		for _, t := range s.tasks {
			if t.Summary.State != running || t.attempt() == nil || (node != "" && t.node.name != node) {
				continue
			}
			count++
			if len(tasks) < limit && t.node.link != nil {
				tasks = append(tasks, &api.TaskUse{Attempt: t.attempt().Id, Stage: s.spec.Name, Node: t.node.name, Size: t.size()})
			}
		}
	}
	return tasks, count
}
