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

// KeepAccounts refreshes the accounts each minute, until the term ends.
func (j *Jobs) KeepAccounts() {
	for {
		j.refreshAccounts()
		select {
		case <-time.After(people.Fresh):
		case <-j.Loop.Context().Done():
			return
		}
	}
}

// RefreshAccountsNow returns once the accounts are refreshed. If the name service is slow, it stops waiting for that.
func (j *Jobs) RefreshAccountsNow() {
	const patience = 10 * time.Second
	done := make(chan struct{})
	go func() {
		defer close(done)
		j.refreshAccounts()
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

// refreshAccounts looks up again the users who have unfinished jobs, so that their next tasks have their present groups.
func (j *Jobs) refreshAccounts() {
	j.refreshing.Lock()
	defer j.refreshing.Unlock()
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
