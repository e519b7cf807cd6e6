package cluster

// JobsOn returns the jobs of which a node holds an attempt.
func (c *Cluster) JobsOn(name string) (map[uint64]bool, error) {
	n, err := c.named(name)
	if err != nil {
		return nil, err
	}
	jobs := map[uint64]bool{}
	for _, t := range n.tasks {
		jobs[t.stage.job.id] = true
	}
	return jobs, nil
}
