package record

import (
	"encoding/binary"
	"fmt"

	"github.com/rung/rung/api"
)

// Parts is a job put together from the records under its prefix.
type Parts struct {
	Job    *Job
	Spec   *api.JobSpec
	Added  []*api.StageSpec
	Stages []*Stage
	// Tasks has the unfinished tasks of each stage.
	Tasks map[uint32][]*Task
	// Damaged has, for a retry, the indexes in each stage of the tasks whose outputs are damaged or missing.
	Damaged map[uint32]map[uint32]bool
}

// Add takes one record. part is what follows the job's prefix in its key.
func (p *Parts) Add(part string, value []byte) error {
	switch part[:min(1, len(part))] {
	case PartJob:
		p.Job = &Job{}
		return Decode(part, value, p.Job)
	case PartSpec:
		p.Spec = &api.JobSpec{}
		return Decode(part, value, p.Spec)
	case PartAdded:
		p.Added = append(p.Added, &api.StageSpec{})
		return Decode(part, value, p.Added[len(p.Added)-1])
	case PartStage:
		p.Stages = append(p.Stages, &Stage{})
		return Decode(part, value, p.Stages[len(p.Stages)-1])
	case PartTask:
		if len(part) < len(PartTask+Index(0)) {
			return fmt.Errorf("the record %q names no stage; restore a backup", part)
		}
		task := &Task{}
		p.AddTask(binary.BigEndian.Uint32([]byte(part[1:])), task)
		return Decode(part, value, task)
	default:
		return fmt.Errorf("the record %q is of no known kind; restore a backup", part)
	}
}

// AddTask counts a task as unfinished.
func (p *Parts) AddTask(stage uint32, task *Task) {
	if p.Tasks == nil {
		p.Tasks = map[uint32][]*Task{}
	}
	p.Tasks[stage] = append(p.Tasks[stage], task)
}

// AddDropped gives records, up to most, to those of a stage's cancelled tasks that have none and lie below its range
// of unassigned ones, so that a retry runs them. It returns how many it added.
func (p *Parts) AddDropped(stage uint32, most int) (added int) {
	saved := p.Stages[stage]
	for _, dropped := range saved.Dropped {
		for index := dropped.First; index <= dropped.Last && index < saved.Next && added < most; index++ {
			p.AddTask(stage, &Task{Summary: &api.Task{Index: index}})
			added++
		}
	}
	return added
}

// AddDamaged notes a task whose output must be made again.
func (p *Parts) AddDamaged(stage, index uint32) {
	if p.Damaged == nil {
		p.Damaged = map[uint32]map[uint32]bool{}
	}
	if p.Damaged[stage] == nil {
		p.Damaged[stage] = map[uint32]bool{}
	}
	p.Damaged[stage][index] = true
}

// Specs lists the job's stages by number.
func (p *Parts) Specs() []*api.StageSpec {
	var specs []*api.StageSpec
	if p.Spec.GetSetup() != nil {
		specs = append(specs, p.Spec.GetSetup())
	}
	specs = append(specs, p.Spec.GetStages()...)
	if p.Spec.GetCleanup() != nil {
		specs = append(specs, p.Spec.GetCleanup())
	}
	return append(specs, p.Added...)
}

// Check finds a job of which records are missing.
func (p *Parts) Check(job uint64) error {
	if p.Job.GetSummary() == nil || p.Spec == nil || len(p.Stages) != len(p.Specs()) {
		return fmt.Errorf("records of job %d are missing; restore a backup", job)
	}
	return nil
}
