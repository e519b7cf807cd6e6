package rmlite

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// bucketBytes is the default MaxBlobs in S3, which has no size of its own.
const bucketBytes = 10 * 1024 * resource.GiB

// settlings is how often a store is settled before its size is believed.
const settlings = 3

// oversize is by how much the store was too large in each of the latest rounds.
type oversize []int64

// excessRecords finds no excess in a store that cannot be measured. A store's size also counts its journal, and for a
// while what was deleted. So that no job goes for those, it is settled and measured in several rounds, and the least counts.
func (l *leader) excessRecords(rules Retention, seen *oversize) (int64, error) {
	size, err := l.store.Size(l.ctx)
	if err != nil || len(*seen) == 0 && size.Used <= l.mostRecords(rules, size) {
		return 0, err
	}
	if err := l.store.Settle(l.ctx); err != nil {
		return 0, fmt.Errorf("freeing the store's room: %w", err)
	}
	if size, err = l.store.Size(l.ctx); err != nil {
		return 0, err
	}
	// Settling is costly, so a little more goes than must, and it is not needed again soon.
	most := l.mostRecords(rules, size)
	*seen = append(*seen, int64(size.Used-most/32*31))
	least := slices.Min(*seen)
	if least > 0 && len(*seen) < settlings {
		return 0, nil
	}
	if *seen = nil; least <= 0 {
		return 0, nil
	}
	return l.ownExcess(least, int64(size.Used), int64(most/10))
}

// ownExcess turns an excess in the store's size into bytes of records to remove. The size also counts the empty parts of
// pages, and all that others keep in the same etcd, which must not cost all history: so many bytes are always spared.
func (l *leader) ownExcess(excess, used, spared int64) (int64, error) {
	// The share of the size that records take matters only to a large excess, and finding it means reading them all.
	large, enough := excess > used/8, excess+spared
	if large {
		enough = max(enough, used)
	}
	var own int64
	if err := l.store.Scan(l.ctx, store.Range{}, func(key string, value []byte) bool {
		own += recordBytes(key, value)
		return own < enough
	}); err != nil {
		return 0, err
	}
	if large && own < used {
		excess = int64(float64(excess) * float64(own) / float64(used))
	}
	return min(excess, own-spared), nil
}

func (rm *RM) mostRecords(rules Retention, size store.Size) resource.Bytes {
	most := size.Capacity / 4 * 3
	if d, measured := measureDisk(rm.dir); measured && !rm.backing.shared {
		most = d.roomFor(size.Used) / 4
	}
	return cmp.Or(rules.MaxRecords, most)
}

func (l *leader) excessBlobs(rules Retention) (byUser map[string]int64) {
	byUser, blobs := l.stored.all()
	most := bucketBytes
	if d, measured := measureDisk(l.blobLocation()); measured {
		most = d.roomFor(blobs) / 2
	}
	return overFairShare(byUser, int64(cmp.Or(rules.MaxBlobs, most)))
}

// overFairShare says how much each user must give up for all to fit in room. Those who hold most are cut to one level,
// so that no user's outputs cost a more modest one their history.
func overFairShare(held map[string]int64, room int64) map[string]int64 {
	users := slices.SortedFunc(maps.Keys(held), func(a, b string) int { return cmp.Compare(held[a], held[b]) })
	for len(users) > 0 && held[users[0]] <= room/int64(len(users)) {
		room, users = room-held[users[0]], users[1:]
	}
	over := map[string]int64{}
	for _, user := range users {
		over[user] = held[user] - room/int64(len(users))
	}
	return over
}

type disk struct{ size, free resource.Bytes }

// measureDisk cannot measure S3, nor a disk that fails, which the health checks report.
func measureDisk(location string) (d disk, measured bool) {
	var fs unix.Statfs_t
	if !blob.IsDir(location) || unix.Statfs(location, &fs) != nil || fs.Blocks == 0 {
		return d, false
	}
	return disk{resource.Bytes(int64(fs.Blocks) * fs.Bsize), resource.Bytes(int64(fs.Bavail) * fs.Bsize)}, true
}

// roomFor is what data that now takes own could grow to and leave the disk healthy.
// It is never under a tenth, so that another program that fills the disk does not cost all history.
func (d disk) roomFor(own resource.Bytes) resource.Bytes {
	return max(own+d.free-d.size/100*15, d.size/10)
}

// enoughOf returns the first of the jobs, up to the one with which their records take so many bytes.
func (l *leader) enoughOf(jobs []*record.Job, bytes int64) ([]*record.Job, error) {
	for first := 0; first < len(jobs); first += removalsAtOnce {
		var group errgroup.Group
		sizes := make([]int64, min(removalsAtOnce, len(jobs)-first))
		for i := range sizes {
			group.Go(func() error {
				return l.scanJob(jobs[first+i].Summary.Id, func(key string, value []byte) (bool, error) {
					sizes[i] += recordBytes(key, value)
					return sizes[i] < bytes, nil
				})
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		for i, size := range sizes {
			if bytes -= size + jobOverhead; bytes <= 0 {
				return jobs[:first+i+1], nil
			}
		}
	}
	return jobs, nil
}
