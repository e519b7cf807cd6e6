package jobs

import (
	"context"
	"time"

	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/people"
	"github.com/rung/rung/rmlite/store"
)

// withAccount looks a user up, and returns an admission that first tells the cluster what was found.
func (j *Jobs) withAccount(ctx context.Context, user string, step admission) admission {
	account, failure := j.People.Account(ctx, user)
	return func(c *cluster.Cluster, ended map[uint64]cluster.Ended, now time.Time) ([]store.Op, error) {
		if failure == nil {
			c.SetAccount(user, account)
		} else if c.LacksAccount(user) {
			return nil, failure
		}
		return step(c, ended, now)
	}
}

// KeepAccounts refreshes the accounts until the term ends: each minute, and whenever now says so.
func (j *Jobs) KeepAccounts(now <-chan struct{}) {
	for {
		j.refreshAccounts()
		select {
		case <-now:
		case <-time.After(people.Fresh):
		case <-j.Loop.Context().Done():
			return
		}
	}
}

// refreshAccounts looks up again the users who have unfinished jobs, so that their next tasks have their present groups.
func (j *Jobs) refreshAccounts() {
	var users []string
	if err := j.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		users = c.Users()
		return nil
	}); err != nil {
		return // The term is over.
	}
	ctx := j.Loop.Context()
	for _, user := range users {
		// After a failure, the last that was known of the user stands.
		if account, err := j.People.Account(ctx, user); err == nil {
			j.Loop.Post(func(c *cluster.Cluster, _ time.Time) { c.SetAccount(user, account) })
		} else if ctx.Err() != nil {
			return
		}
	}
}
