package cluster

import "github.com/rung/rung/api"

// outlinedTasks bounds an outline, so that a page of them fits a message.
const outlinedTasks = 256

// Outline describes the stage of an unfinished job that runs, or is to run next.
func (c *Cluster) Outline(id uint64) *api.Outline {
	j := c.job(id)
	if j == nil {
		return nil
	}
	var s *stage
	for _, s = range j.work() {
		if !s.ended() {
			break
		}
	}
	outline := &api.Outline{Size: s.spec.Size, Count: s.spec.Count, Gang: s.kind.isGang(), TimeLimit: s.spec.TimeLimit}
	if s.held == 0 {
		return outline
	}
	for _, index := range sortedKeys(s.tasks) {
		if attempt := s.tasks[index].attempt(); attempt.GetStartedAt() != nil && len(outline.Nodes) < outlinedTasks {
			if outline.Nodes = append(outline.Nodes, attempt.Node); outline.StartedAt == nil {
				outline.StartedAt = attempt.StartedAt
			}
		}
	}
	return outline
}
