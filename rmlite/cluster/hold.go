package cluster

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
)

// The stages of a held job begin and end as usual, but the scheduler is offered none of their tasks.

// changeable returns a job whose work has neither ended nor been cancelled.
func (c *Cluster) changeable(id uint64) (*job, error) {
	if j := c.job(id); j != nil && j.Outcome == undecided {
		return j, nil
	}
	return nil, errs.Precondition.Errorf("the work of job %d has ended, so it cannot be changed; `rung status %[1]d` shows how it went", id)
}

// Hold lets no more of a job's tasks start. The hold of an admin stays in force over one of the job's owner.
func (c *Cluster) Hold(id uint64, hold *api.Hold, now time.Time) error {
	c.now = now
	j, err := c.changeable(id)
	if err != nil {
		return err
	}
	if earlier := j.Summary.Hold; earlier == nil || hold.Admin && !earlier.Admin || hold.Admin == earlier.Admin && hold.Reason != "" {
		c.holdJob(j, hold)
	}
	return nil
}

// holdIfAsked turns the wish in a new job's spec into a hold. The stored spec no longer has it, so it counts once.
func (c *Cluster) holdIfAsked(j *job) {
	if j.spec.Hold {
		j.spec.Hold, j.Summary.Hold = false, &api.Hold{By: j.Summary.User, Since: timestamppb.New(c.now)}
	}
}

// holdJob also takes back the attempts that wait on nodes. A node that is away is asked when it returns.
func (c *Cluster) holdJob(j *job, hold *api.Hold) {
	hold.Since = timestamppb.New(c.now)
	j.Summary.Hold = hold
	c.reoffer(j)
	for _, s := range j.stages {
		if !s.givesUpRoom() {
			continue
		}
		for _, t := range s.heldTasks() {
			c.recall(t)
		}
	}
}

// Release ends a job's hold, if it has one.
func (c *Cluster) Release(id uint64, byAdmin bool, now time.Time) error {
	c.now = now
	j, err := c.changeable(id)
	if err != nil || j.Summary.Hold == nil {
		return err
	}
	if hold := j.Summary.Hold; hold.Admin && !byAdmin {
		return errs.Denied.Errorf("job %d was held by the admin %s, so only an admin may release it", id, hold.By)
	}
	if err := c.checkUnlocked(j); err != nil {
		return err
	}
	j.Summary.Hold = nil
	c.reoffer(j)
	return nil
}

// onHold reports whether the stage's tasks may not start.
func (s *stage) onHold() bool { return s.job.Summary.Hold != nil && s != s.job.cleanup }

// givesUpRoom reports whether a hold takes back the stage's attempts that have not begun. A gang that has its room
// starts all the same, and so does a task for which a master holds room.
func (s *stage) givesUpRoom() bool { return s.onHold() && !s.kind.isGang() && s.kind != onDemand }

func (j *job) explainHold() string {
	hold := j.Summary.Hold
	text := "it is held"
	if hold.By != "" {
		text += " by " + hold.By
	}
	if hold.Reason != "" {
		text += ": " + hold.Reason
	}
	if hold.Admin {
		return text + fmt.Sprintf("; ask an admin to run `rung release %d`", j.id)
	}
	return text + fmt.Sprintf("; `rung release %d` lets it go on", j.id)
}
