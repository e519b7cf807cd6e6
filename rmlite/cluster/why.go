package cluster

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rung/rung/api"
)

// Why says what an unfinished job is doing, and what of it waits. It returns nil for any other job.
func (c *Cluster) Why(id uint64, now time.Time) *api.Explanation {
	j := c.job(id)
	if j == nil {
		return nil
	}
	why := &api.Explanation{}
	wholeJobWaits := func(code, text string) {
		why.Lines, why.Waits = append(why.Lines, text), append(why.Waits, &api.Wait{Code: code, Text: text})
	}
	if j.Summary.Hold != nil && j.Outcome == undecided {
		wholeJobWaits(api.WaitHeld, j.explainHold())
	}
	if j.mustWait() {
		wholeJobWaits(api.WaitJobs, j.explainWait())
		return why
	}
	const mostStages = 20
	for _, s := range j.stages {
		if s.Begun && !s.ended() && len(why.Lines) < mostStages {
			told := c.explain(s, now)
			why.Lines = append(why.Lines, s.spec.Name+": "+strings.Join(told.parts, "; "))
			why.Waits = append(why.Waits, told.waits...)
		}
	}
	return why
}

// stageStory is the parts of a stage's line, and those of them that are waits.
type stageStory struct {
	stage string
	parts []string
	waits []*api.Wait
}

// doing tells of tasks that are on their way.
func (s *stageStory) doing(count uint32, what string) {
	if count > 0 {
		s.parts = append(s.parts, fmt.Sprintf("%d %s", count, what))
	}
}

// waiting tells of tasks that something keeps from running, or from ending.
func (s *stageStory) waiting(code string, count uint32, what string) {
	if count > 0 {
		s.doing(count, what)
		s.waits = append(s.waits, &api.Wait{Stage: s.stage, Code: code, Text: s.parts[len(s.parts)-1]})
	}
}

// backsOff reports whether a task with no attempt is resting before another try.
func (t *task) backsOff() bool {
	return t.Summary.State == pending && !t.queued && !t.stage.kind.isGang() && !t.stage.onHold()
}

func (c *Cluster) explain(s *stage, now time.Time) *stageStory {
	if s.kind == remoteMaster {
		return &stageStory{parts: []string{"a program outside the cluster holds the job open, and adds its tasks"}}
	}
	counts := s.Summary.Tasks
	var starting, unlaunched, away, resting uint32
	var latest *api.Attempt
	var unheard *task // the one whose node has been silent for longest
	for _, t := range s.tasks {
		switch {
		case t.attempt() == nil:
			if t.backsOff() {
				resting++
				if last := t.last(); last != nil && (latest == nil || last.Id.Serial > latest.Id.Serial) {
					latest = last
				}
			}
		case t.node.link == nil:
			away++
			if unheard == nil || t.node.heard.Before(unheard.node.heard) {
				unheard = t
			}
		}
		if t.attempt() != nil && t.Unlaunched {
			unlaunched++
		} else if t.attempt() != nil && t.Summary.State == pending {
			starting++
		}
	}
	told := &stageStory{stage: s.spec.Name, parts: []string{fmt.Sprintf("%d running", counts.Running)}}
	told.waiting(api.WaitStorage, s.countUnstored(), "of them exited and wait to store their outputs, so their nodes take no more of this stage")
	unmatched := c.countUnmatched(s)
	told.waiting(api.WaitJobs, unmatched, fmt.Sprintf("waiting for the tasks with their indexes in these jobs: %v", s.job.follows()))
	told.doing(unlaunched, "allocated, until their master gives a command")
	told.doing(starting, "on nodes that are fetching their files or about to start them")
	if unheard != nil {
		told.waiting(api.WaitDisconnected, away, "on nodes that are not connected ("+c.explainSilence(unheard)+")")
	}
	told.waiting(api.WaitBackoff, resting, fmt.Sprintf("backing off before another try (%s on %s: %s)",
		taskName(s.spec.Name, latest.GetId().GetIndex()), latest.GetNode(), cmp.Or(latest.GetResult().GetReason(), "it exited")))
	if s.Stopping != undecided || s.Regrouping {
		told.doing(uint32(s.held), "being stopped, with a grace of "+s.spec.Grace.AsDuration().String())
	} else if s.onHold() {
		told.waiting(api.WaitHeld, counts.Pending-starting-unlaunched, "held")
	} else if s.kind == onDemand {
		c.explainWants(told, s, now)
	} else if waiting := counts.Pending - min(counts.Pending, starting+resting+unmatched); waiting > 0 {
		told.waiting(api.WaitRoom, waiting, "waiting: "+c.sched.Explain(s.demand, now))
	}
	return told
}
