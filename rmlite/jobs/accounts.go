package jobs

import (
	"context"
	"fmt"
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
		_ = j.refreshAccounts() // The next round tries again.
		select {
		case <-time.After(people.Fresh):
		case <-j.Loop.Context().Done():
			return
		}
	}
}

// RefreshAccountsNow returns once the accounts are refreshed, or says why some are not. If the name service is slow,
// the refresh goes on without its caller.
func (j *Jobs) RefreshAccountsNow() error {
	const patience = 10 * time.Second
	done := make(chan error, 1)
	go func() { done <- j.refreshAccounts() }()
	select {
	case err := <-done:
		return err
	case <-time.After(patience):
		return fmt.Errorf("the name service has not answered about every user within %s", patience)
	}
}

// refreshAccounts looks up again the users who have unfinished jobs, so that their next tasks have their present groups.
// After a failure, the last that was known of the user stands.
func (j *Jobs) refreshAccounts() (failure error) {
	j.refreshing.Lock()
	defer j.refreshing.Unlock()
	var users []string
	if err := j.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		users = c.Users()
		return nil
	}); err != nil {
		return err
	}
	ctx := j.Loop.Context()
	for _, user := range users {
		account, err := j.People.Account(ctx, user)
		switch {
		case err == nil:
			j.Loop.Post(func(c *cluster.Cluster, _ time.Time) { c.SetAccount(user, account) })
		case ctx.Err() != nil:
			return err
		default:
			failure = err
		}
	}
	return failure
}
