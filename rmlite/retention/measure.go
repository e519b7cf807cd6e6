package retention

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// jobOverhead is about what leaveHistory frees.
const jobOverhead = 600

// planRecords plans to bring the store within its size. It finds no excess in a store that cannot be measured.
func (k *Keeper) planRecords(ctx context.Context, rules Rules, now time.Time) (plan []goal, err error) {
	st := k.History.Store
	size, err := st.Size(ctx)
	if err != nil || len(k.oversize) == 0 && size.Used <= rules.mostRecords(size, k.StoreSpace()) {
		return nil, err
	}
	if err := st.Reclaim(ctx); err != nil {
		return nil, fmt.Errorf("freeing the store's room: %w", err)
	}
	if size, err = st.Size(ctx); err != nil {
		return nil, err
	}
	most := rules.mostRecords(size, k.StoreSpace())
	excess := k.oversize.note(size.Used, most)
	if excess == 0 {
		return nil, nil
	}
	if excess, err = k.ownExcess(ctx, excess, int64(size.Used), int64(most/10)); err != nil || excess <= 0 {
		return nil, err
	}
	held, err := k.recordsByUser(ctx)
	if err != nil {
		return nil, err
	}
	over := excessRecords(held, excess)
	for _, user := range slices.Sorted(maps.Keys(over)) {
		plan = append(plan, rules.forRecords(user, over[user], held[user], now))
	}
	return plan, nil
}

// recordsByUser weighs the finished jobs of each user. It decodes no record, since it goes through nearly all.
func (k *Keeper) recordsByUser(ctx context.Context) (map[string]records, error) {
	type ownedJob struct {
		id    uint64
		owner *records
	}
	var jobs []ownedJob
	owners := map[string]*records{}
	if err := k.History.Store.Scan(ctx, store.Range{Prefix: record.Users}, func(key string, _ []byte) bool {
		user := record.UserOf(key)
		if owners[user] == nil {
			owners[strings.Clone(user)] = &records{}
		}
		owner := owners[user]
		owner.jobs, owner.bytes = owner.jobs+1, owner.bytes+jobOverhead
		jobs = append(jobs, ownedJob{record.LastNumber(key), owner})
		return true
	}); err != nil {
		return nil, err
	}
	slices.SortFunc(jobs, func(a, b ownedJob) int { return cmp.Compare(a.id, b.id) })
	for _, ofJob := range append(recordsOf(0), files.RecordsOf(0)...) {
		// The keys sort by job, as the list does.
		prefix, rest := strings.TrimSuffix(ofJob, record.Number(0)), jobs
		if err := k.History.Store.Scan(ctx, store.Range{Prefix: prefix}, func(key string, value []byte) bool {
			id := record.LastNumber(key[:len(ofJob)])
			for len(rest) > 0 && rest[0].id < id {
				rest = rest[1:]
			}
			if len(rest) > 0 && rest[0].id == id {
				rest[0].owner.bytes += record.Size(key, value)
			}
			return len(rest) > 0
		}); err != nil {
			return nil, err
		}
	}
	held := map[string]records{}
	for user, own := range owners {
		held[user] = *own
	}
	return held, nil
}

// planBlobs plans to bring the blobs within their room, and each user well within their limit.
func (k *Keeper) planBlobs(ctx context.Context, rules Rules, now time.Time) (plan []goal, err error) {
	held, space := k.Files.Held(), k.Files.Blobs.Space()
	room := rules.mostBlobs(held, space)
	if rules.MaxBlobs == 0 {
		room = k.lately.note(room)
	}
	over := excessBlobs(held, room, k.Files.Limits().PerUser(space))
	if len(over) == 0 {
		return nil, nil
	}
	// Beneath a mount that has gone, the wrong disk was measured.
	if err := k.Files.Blobs.Probe(ctx); err != nil {
		return nil, err
	}
	users := slices.Sorted(maps.Keys(over))
	holdings, err := k.Files.Holdings(ctx, users...)
	if err != nil {
		return nil, err
	}
	for _, user := range users {
		plan = append(plan, rules.forBlobs(user, over[user], held[user], holdings[user], now))
	}
	return plan, nil
}

// ownExcess turns an excess in the store's size into bytes of records to remove. The size also counts the empty parts of
// pages, and all that others keep in the same etcd, which must not cost all history: so many bytes are always spared.
func (k *Keeper) ownExcess(ctx context.Context, excess, used, spared int64) (int64, error) {
	// The share of the size that records take matters only to a large excess, and finding it means reading them all.
	large, enough := excess > used/8, excess+spared
	if large {
		enough = max(enough, used)
	}
	var own int64
	if err := k.History.Store.Scan(ctx, store.Range{}, func(key string, value []byte) bool {
		own += record.Size(key, value)
		return own < enough
	}); err != nil {
		return 0, err
	}
	if large && own < used {
		excess = int64(float64(excess) * float64(own) / float64(used))
	}
	return min(excess, own-spared), nil
}

// weigh returns about how many bytes a drop would free towards a goal. It stops counting at enough.
func (k *Keeper) weigh(ctx context.Context, g goal, o offer, enough int64) (bytes int64, err error) {
	if g.blobs {
		if o.blobs.Files {
			return enough, nil // Uploads are shared, so only giving them up shows what that frees.
		} else if o.blobs.Logs {
			return o.has.Logs, nil
		}
		for _, stage := range o.blobs.Outputs {
			bytes += o.has.Outputs[stage]
		}
		return bytes, nil
	}
	id := o.job.Id
	prefixes := append(files.RecordsOf(id), tasksOf(id, o.tasks)...)
	if o.whole {
		bytes, prefixes = jobOverhead, append(prefixes, recordsOf(id)...)
	}
	for _, prefix := range prefixes {
		if err := k.History.Store.Scan(ctx, store.Range{Prefix: prefix}, func(key string, value []byte) bool {
			bytes += record.Size(key, value)
			return bytes < enough
		}); err != nil {
			return 0, err
		}
	}
	return bytes, nil
}

// CheckRoom refuses to restore so many bytes of records into an etcd that holds so much else, such as the old cluster,
// that they would be removed again.
func (r Rules) CheckRoom(ctx context.Context, etcd *store.Store, records resource.Bytes) error {
	for done := 0; ; done++ {
		size, err := etcd.Size(ctx)
		most := r.mostRecords(size, health.DiskSpace{})
		if err != nil || size.Used <= most/10 || size.Used+records <= most {
			return nil // Nothing is removed from a store that cannot be measured.
		}
		if done == reclaims || etcd.Reclaim(ctx) != nil {
			return fmt.Errorf("etcd already holds %s, and with the backup's %s it would pass history.max_records (%s), so the RM would remove restored jobs; "+
				"delete the old cluster's keys with `etcdctl del --prefix PREFIX`, or raise that limit and etcd's quota", size.Used, records, most)
		}
	}
}
