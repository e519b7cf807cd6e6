// Package retention keeps history within its age and its size.
//
// In each round the Keeper measures the store and the blobs (measure.go), and has pure functions plan how much must go
// (plan.go). It goes through the jobs, oldest first (cut.go), asks what each can spare (spare.go), and removes that (remove.go).
// It deletes no blob itself, but asks package files to.
package retention

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/rung/rung/health"
	"github.com/rung/rung/rmlite/catalog"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/loop"
)

// Keeper carries out the plans during one term. Set every exported field.
type Keeper struct {
	Loop    *loop.Loop
	History history.History
	Catalog *catalog.Catalog
	Files   *files.Files
	// Rules returns those now in force.
	Rules func() Rules
	// StoreSpace measures the store's disk, which is unknown for etcd.
	StoreSpace func() health.DiskSpace
	// MergeUsage turns old hours of usage into days.
	MergeUsage func(context.Context) error
	Log        *slog.Logger

	oversize oversize
	lately   lately
	// counting keeps a user's deletion apart from a round's removals, so that no blob's bytes are given back twice.
	counting sync.Mutex
}

// Run removes what is no longer to be kept, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-time.After(min(k.Rules().MinAge/4, time.Minute)):
		case <-ctx.Done():
			return
		}
		err := k.round(ctx, time.Now())
		if err != nil && !failing && ctx.Err() == nil {
			k.Log.Warn("cannot remove old history; the RM keeps trying", "error", err)
		}
		failing = err != nil
	}
}

func (k *Keeper) round(ctx context.Context, now time.Time) error {
	// What is rubbish goes before anything is given up for room.
	k.counting.Lock()
	err := k.Files.DropUnused(ctx)
	k.counting.Unlock()
	return errors.Join(err, k.trim(ctx, now), k.Files.EmptyTrash(ctx), k.MergeUsage(ctx))
}

// trim removes the jobs that are past their age, and then what the oldest can spare while history is past its size.
// Each plan is made once the one before has freed what it could.
func (k *Keeper) trim(ctx context.Context, now time.Time) error {
	if _, err := k.finishRemovals(ctx); err != nil {
		return err
	}
	rules := k.Rules()
	if _, err := k.pursue(ctx, rules, rules.forAge(now), now); err != nil {
		return err
	}
	// A store shows what was freed only later, so it is measured once, and what goes is counted.
	records, unmeasured := k.planRecords(ctx, rules, now)
	for _, g := range records {
		if err := k.makeRoom(ctx, rules, g, now); err != nil {
			return err
		}
	}
	// The disk must have got back what has been given up, or that would be given up again.
	if err := k.Files.EmptyTrash(ctx); err != nil {
		return err
	}
	plan, err := k.planBlobs(ctx, rules, now)
	for _, blobs := range plan {
		if err := k.makeRoom(ctx, rules, blobs, now); err != nil {
			return err
		}
	}
	return cmp.Or(err, unmeasured)
}

func (k *Keeper) makeRoom(ctx context.Context, rules Rules, g goal, now time.Time) error {
	jobs, err := k.pursue(ctx, rules, g, now)
	if jobs > 0 && !g.blobs {
		k.Log.Info("removed jobs early, or their tasks, to keep history within history.max_records", "jobs", jobs, "user", g.user)
	} else if jobs > 0 {
		k.Log.Info("removed blobs that jobs can spare, to stay within history.max_blobs and limits.stored_bytes", "jobs", jobs, "user", g.user)
	}
	return err
}
