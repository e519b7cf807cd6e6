package agent

import (
	"errors"

	"github.com/rung/rung/isolation"
)

// StopTasks ends the tasks that a stopped agent left in its directory, and removes all but the node's identity and logs.
func StopTasks(dir string) error {
	d, err := layOut(dir, Config{})
	if err != nil {
		return err
	}
	id, err := loadIdentity(d.identity)
	if err != nil {
		return err
	}
	if instance, _ := id.introduce(); instance == "" {
		return nil // No agent has run here.
	}
	if err := isolation.Wipe(d.tasks); err != nil {
		return err
	}
	// The RM must not take the attempts that vanish here for ones that never started.
	if err := errors.Join(id.establish(true), wipeDisks(d)); err != nil {
		return err
	}
	return d.remove()
}
