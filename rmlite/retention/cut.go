package retention

import (
	"context"
	"errors"
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/record"
)

// jobsAtOnce share their commits.
const jobsAtOnce = 100

// offer is what a job can spare, and about how many bytes that is.
type offer struct {
	subject
	drop
	// saved is the record by which that was decided.
	saved *record.Job
	bytes int64
}

// pursuit is the progress towards a goal.
type pursuit struct {
	*Keeper
	rules   Rules
	goal    goal
	now     time.Time
	awaited map[uint64]bool
	// jobs have given freed bytes so far, and the present cut ends at until.
	jobs         int
	freed, until int64
}

// pursue carries out a goal's cuts, as far as there are jobs for them, and returns how many jobs gave something.
func (k *Keeper) pursue(ctx context.Context, rules Rules, g goal, now time.Time) (jobs int, err error) {
	p := &pursuit{Keeper: k, rules: rules, goal: g, now: now}
	for _, c := range g.cuts {
		p.until = p.freed + min(c.bytes, g.bytes-p.freed)
		if p.met() {
			continue
		}
		if c.tier != expired {
			if err := k.Loop.Do(func(state *cluster.Cluster, _ time.Time) error { p.awaited = state.Awaited(); return nil }); err != nil {
				return p.jobs, err
			}
		}
		if err := p.carryOut(ctx, c); err != nil {
			return p.jobs, err
		}
	}
	return p.jobs, nil
}

func (p *pursuit) met() bool { return p.freed >= p.until }

// carryOut takes jobs in the order of their ends. That of their numbers would not do: a job that ran long, or was retried,
// would go ahead of all that came and went meanwhile.
func (p *pursuit) carryOut(ctx context.Context, c cut) error {
	var due []*record.Job
	var failure error
	err := p.byNumber(ctx, c, func(job *record.Job) bool {
		if ended := endOf(job); ended.Before(c.endedBefore) {
			due = slices.Insert(due, sort.Search(len(due), func(i int) bool { return endOf(due[i]).After(ended) }), job)
		}
		// Numbers are given out in order of submission, so no later job ended sooner than this one was submitted.
		submitted := job.Summary.SubmittedAt.AsTime()
		if len(due) >= jobsAtOnce && !endOf(due[jobsAtOnce-1]).After(submitted) {
			due, failure = due[jobsAtOnce:], p.takeFrom(ctx, c, due[:jobsAtOnce])
		}
		return failure == nil && !p.met() && submitted.Before(c.endedBefore)
	})
	if err := errors.Join(failure, err); err != nil {
		return err
	}
	for jobs := range slices.Chunk(due, jobsAtOnce) {
		if p.met() {
			break
		}
		if err := p.takeFrom(ctx, c, jobs); err != nil {
			return err
		}
	}
	return nil
}

// byNumber visits the finished jobs that a cut tries, until visit returns false.
func (p *pursuit) byNumber(ctx context.Context, c cut, visit func(*record.Job) bool) error {
	if p.goal.user == "" {
		return p.History.Oldest(ctx, visit)
	} else if !p.goal.blobs {
		return p.History.OldestOf(ctx, p.goal.user, visit)
	}
	for _, held := range c.jobs {
		switch job, err := p.History.Job(ctx, held.Job); {
		case errors.Is(err, history.ErrAbsent):
		case err != nil || !visit(job):
			return err
		}
	}
	return nil
}

func endOf(job *record.Job) time.Time { return job.GetSummary().GetEndedAt().AsTime() }

// takeFrom takes what some jobs can spare, in their order, until the cut is met.
func (p *pursuit) takeFrom(ctx context.Context, c cut, jobs []*record.Job) error {
	offers := make([]offer, len(jobs))
	var group errgroup.Group
	group.SetLimit(history.AtOnce)
	for i, job := range jobs {
		group.Go(func() (err error) {
			offers[i], err = p.ask(ctx, c, job)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	offers = slices.DeleteFunc(offers, func(o offer) bool { return !o.some() })
	for len(offers) > 0 && !p.met() {
		enough := 0
		for bytes := p.freed; enough < len(offers) && bytes < p.until; enough++ {
			bytes += offers[enough].bytes
		}
		if err := p.take(ctx, offers[:enough]); err != nil {
			return err
		}
		offers = offers[enough:]
	}
	return nil
}

func (p *pursuit) ask(ctx context.Context, c cut, saved *record.Job) (o offer, err error) {
	id := saved.Summary.Id
	o.job, o.saved, o.awaited = saved.Summary, saved, p.awaited[id]
	if c.tier == expired {
		o.drop = p.rules.spare(o.subject, c.tier, p.now)
		return o, nil
	}
	if c.tier == taskRecords && o.job.HasLost(api.Loss_LOSS_TASKS) && o.job.FetchedAt == nil {
		return offer{}, nil // It has nothing more to give, and a full store has many such.
	}
	parts, err := p.History.Parts(ctx, id)
	if errors.Is(err, history.ErrAbsent) {
		return offer{}, nil
	} else if err != nil {
		return offer{}, err
	}
	o.job = parts.View()
	if o.has, err = p.Files.Inventory(ctx, id); err != nil {
		return offer{}, err
	}
	o.drop = p.rules.spare(o.subject, c.tier, p.now)
	if o.some() {
		o.bytes, err = p.weigh(ctx, p.goal, o, p.until-p.freed)
	}
	return o, err
}

func (p *pursuit) take(ctx context.Context, offers []offer) error {
	var group errgroup.Group
	var bytes atomic.Int64
	count := func(freed files.Freed, err error) error {
		if p.goal.blobs {
			bytes.Add(freed.Blobs)
		} else {
			bytes.Add(freed.Records)
		}
		return err
	}
	for _, o := range offers {
		group.Go(func() error { return count(p.remove(ctx, o)) })
	}
	err := group.Wait()
	if err == nil && offers[0].whole {
		err = count(p.finishRemovals(ctx))
	}
	p.jobs, p.freed = p.jobs+len(offers), p.freed+bytes.Load()
	return err
}
