// Package auth says who a caller is, and whose jobs and nodes it may act for. Package rpc finds the caller out,
// and the other parts take it as an argument.
package auth

import (
	"fmt"
	"time"

	"github.com/rung/rung/rmlite/errs"
)

// Role is a set of the things that a caller can be.
type Role uint8

// The roles.
const (
	User Role = 1 << iota
	Admin
	Node
	// Job is a task that holds its job's token.
	Job
	// Stranger is what everyone is to Join, which asks for a token and nothing else.
	Stranger
)

// Caller is who made a call.
type Caller struct {
	Roles Role
	// Name is the user's, the node's, or for a job its user's.
	Name string
	// Job is set for any task: one that acts as its job, and one that acts as its user.
	Job uint64
	// Audit, if set, logs that the call uses an admin's rights on another user's job.
	Audit func(job uint64, user string)
	// Heard, if set, returns when the caller last gave a sign of life. It is for connections that can die in silence.
	Heard func() time.Time
}

// Is reports whether the caller has any of the roles.
func (c Caller) Is(roles Role) bool { return c.Roles&roles != 0 }

// IsTask reports whether the caller came with a task's token.
func (c Caller) IsTask() bool { return c.Job != 0 }

func (c Caller) String() string {
	if c.IsTask() {
		return fmt.Sprintf("a task of job %d", c.Job)
	}
	return c.Name
}

// Owns reports whether the caller may read and change the jobs of a user, of those that it sees.
func (c Caller) Owns(user string) bool { return c.Is(Admin) || c.Name == user }

// CheckSees keeps a task to its own job.
func (c Caller) CheckSees(job uint64) error {
	if c.Is(Job) && c.Job != job {
		return errs.Denied.Errorf("this task's token is for job %d only", c.Job)
	}
	return nil
}

// MayActAsNode lets root on the RM's own host be any node.
func (c Caller) MayActAsNode(name string) bool {
	return c.Is(Node) && (c.Is(Admin) || c.Name == name)
}
