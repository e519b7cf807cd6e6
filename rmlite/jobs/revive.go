package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// revive follows the retry of the job root. It retries the user's jobs that were cancelled because of root, then those
// that were cancelled because of these, and so on.
// It walks through unfinished dependents too, so that a repeated call goes on where an interrupted one stopped.
func (j *Jobs) revive(ctx context.Context, user string, root uint64) (revived uint32, failure error) {
	// A job is numbered after those that it depends on. So in this order they have all been revived before its turn.
	todo, seen := []uint64{root}, map[uint64]bool{root: true}
	for len(todo) > 0 {
		id := todo[0]
		todo = todo[1:]
		if id != root {
			outcome, err := j.reviveOne(ctx, user, id)
			if err != nil {
				failure = cmp.Or(failure, fmt.Errorf("job %d is open again, but job %d, which waited for it, is not: %w", root, id, err))
			}
			if outcome == staysEnded {
				continue
			} else if outcome == reopened {
				revived++
			}
		}
		dependents, err := j.dependents(ctx, id)
		if err != nil {
			return revived, err
		}
		for _, next := range dependents {
			if !seen[next] {
				seen[next] = true
				at, _ := slices.BinarySearch(todo, next)
				todo = slices.Insert(todo, at, next)
			}
		}
	}
	return revived, failure
}

type revivalOutcome int

const (
	staysEnded revivalOutcome = iota
	wasOpen
	reopened
)

func (j *Jobs) reviveOne(ctx context.Context, user string, id uint64) (revivalOutcome, error) {
	defer j.Catalog.Lock(id)()
	parts, err := j.History.Parts(ctx, id)
	switch {
	case errors.Is(err, history.ErrAbsent):
		return wasOpen, nil
	case err != nil:
		return staysEnded, err
	case parts.Job.Summary.User != user || parts.Job.Summary.CancelledBy == 0:
		return staysEnded, nil
	}
	if err := j.Files.FindDamaged(ctx, parts); err != nil {
		return staysEnded, err
	}
	parts.Job.Revived = true
	if err := j.readmit(ctx, &api.RetryRequest{Job: id}, parts); err != nil {
		return staysEnded, err
	}
	// It is cancelled again at once if another job that it waits for has failed too.
	if job, err := j.Catalog.Summary(ctx, id); err != nil || (job.State.Ended() && job.CancelledBy != 0) {
		return staysEnded, err
	}
	return reopened, nil
}

// dependents returns the jobs that wait for one, and those that its end cancelled.
func (j *Jobs) dependents(ctx context.Context, id uint64) (found []uint64, err error) {
	if err := j.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		found = c.Dependents(id)
		return nil
	}); err != nil {
		return nil, err
	}
	err = j.History.Store.Scan(ctx, store.Range{Prefix: record.ByCanceller(id)}, func(key string, _ []byte) bool {
		found = append(found, record.LastNumber(key))
		return true
	})
	return found, err
}
