package cluster

import "github.com/rung/rung/api"

// outlinedTasks bounds an outline, so that a page of them fits a message.
const outlinedTasks = 256

// outline describes the stage of the job's work that runs, or is to run next.
func (j *job) outline() *api.Outline {
	var s *stage
	for _, next := range j.stages[:j.ordered] {
		if next.Summary.Kind == api.StageKind_STAGE_KIND_WORK && (s == nil || s.ended()) {
			s = next
		}
	}
	outline := &api.Outline{Size: s.spec.Size, Count: s.spec.Count, Gang: s.kind.isGang(), TimeLimit: s.spec.TimeLimit}
	if s.held == 0 {
		return outline
	}
	for _, index := range sortedKeys(s.tasks) {
		if attempt := s.tasks[index].attempt(); attempt.GetStartedAt() != nil && len(outline.Nodes) < outlinedTasks {
			outline.Nodes = append(outline.Nodes, attempt.Node)
			if outline.StartedAt == nil {
				outline.StartedAt = attempt.StartedAt
			}
		}
	}
	return outline
}
