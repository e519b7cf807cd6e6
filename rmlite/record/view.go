package record

import "github.com/rung/rung/api"

// View adds a finished job's stages to its summary, and returns that.
func (p *Parts) View() *api.Job {
	job := p.Job.Summary
	for _, stage := range p.Stages {
		job.Stages = append(job.Stages, stage.Summary)
	}
	return job
}

// SizeOf is the room that the stage's attempt with a serial had.
func (s *Stage) SizeOf(serial uint64) *api.Room {
	for _, earlier := range s.EarlierSizes {
		if serial <= earlier.Serial {
			return earlier.Size
		}
	}
	return s.Summary.Size
}
