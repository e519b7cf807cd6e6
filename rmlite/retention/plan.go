package retention

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/store"
)

// This file decides how much goes, whose, and in which order. spare.go decides what each job can give.
// Neither does I/O, and both take the time as an argument.

// Rules say how much history is kept.
type Rules struct {
	// MaxAge is how long a job is kept after it ends.
	MaxAge time.Duration `yaml:"max_age"`
	// MinAge is how long it is kept whatever its size, and how long an upload waits for a job to refer to it.
	MinAge time.Duration `yaml:"min_age"`
	// Past MaxRecords in the store, or MaxBlobs in the blob store, the oldest jobs give up what they can spare.
	// Zero suits the storage.
	MaxRecords resource.Bytes `yaml:"max_records"`
	MaxBlobs   resource.Bytes `yaml:"max_blobs"`

	disk health.DiskLimits
}

// On returns the rules for disks that must stay within limits.
func (r Rules) On(limits health.DiskLimits) Rules {
	r.disk = limits
	return r
}

// bucketBytes is the default MaxBlobs in S3, which has no size of its own.
const bucketBytes = 10 * 1024 * resource.GiB

// cut takes one tier from finished jobs, those that ended first giving first.
type cut struct {
	tier tier
	// endedBefore spares every job that ended later.
	endedBefore time.Time
	// bytes is the most that it frees. It also ends once its goal is met.
	bytes int64
	// jobs, which a cut of blobs has, are those that may have some to give, by number. Other cuts try every job of their goal's user.
	jobs []files.Holding
}

// goal is so many bytes to free, by cuts that are tried in order.
type goal struct {
	// bytes are of blobs, or else of records. They are a user's, or with no user anyone's.
	bytes int64
	blobs bool
	user  string
	cuts  []cut
}

// forAge plans the removal of every job that is past its age.
func (r Rules) forAge(now time.Time) goal {
	return goal{bytes: math.MaxInt64, cuts: []cut{{tier: expired, endedBefore: now.Add(-r.MaxAge), bytes: math.MaxInt64}}}
}

// jobBytes is about what a job takes in the store without its tasks.
const jobBytes = 1500

// records is what a user's finished jobs take in the store.
type records struct{ jobs, bytes int64 }

// excessRecords divides an excess among the users who hold most.
func excessRecords(held map[string]records, excess int64) map[string]int64 {
	bytes, room := map[string]int64{}, -excess
	for user, own := range held {
		bytes[user], room = own.bytes, room+own.bytes
	}
	return overFairShare(bytes, max(room, 0))
}

// forRecords plans to free an excess of a user's records.
// Tasks go before jobs do. But jobs get only half of the room, or in time they would leave none for any task.
func (r Rules) forRecords(user string, excess int64, held records, now time.Time) goal {
	old := now.Add(-r.MinAge)
	return goal{bytes: excess, user: user, cuts: []cut{
		{tier: wholeJobs, endedBefore: old, bytes: held.jobs*jobBytes - (held.bytes-excess)/2},
		{tier: taskRecords, endedBefore: old, bytes: excess},
		{tier: wholeJobs, endedBefore: old, bytes: excess},
	}}
}

// forBlobs plans to free an excess of the blobs of a user, who holds so many in all and in each of some jobs.
func (r Rules) forBlobs(user string, excess, held int64, jobs []files.Holding, now time.Time) goal {
	old := now.Add(-r.MinAge)
	with := func(bytes func(files.Holding) int64) []files.Holding {
		return slices.DeleteFunc(slices.Clone(jobs), func(h files.Holding) bool { return bytes(h) == 0 })
	}
	withOutputs := with(func(h files.Holding) int64 { return h.Outputs })
	// Logs that take little are spared, since results that must stay are no reason to lose them all.
	logBytes := -(held - excess) / 8
	for _, h := range jobs {
		logBytes += h.Logs
	}
	return goal{bytes: excess, blobs: true, user: user, cuts: []cut{
		{fetchedOutputs, old, excess, withOutputs},
		{earlierOutputs, old, excess, withOutputs},
		{sentFiles, old, excess, with(func(h files.Holding) int64 { return h.Files })},
		{logCopies, old, logBytes, with(func(h files.Holding) int64 { return h.Logs })},
	}}
}

// excessBlobs says how much each user should give up, for all to fit in room and each to stay well under a limit.
func excessBlobs(held map[string]int64, room, limit resource.Bytes) map[string]int64 {
	over := overFairShare(held, int64(room))
	for user, bytes := range held {
		if excess := bytes - int64(limit/4*3); excess > over[user] {
			over[user] = excess
		}
	}
	return over
}

// mostBlobs is what the blobs may take, on a disk whose space may be unknown.
func (r Rules) mostBlobs(held map[string]int64, space health.DiskSpace) resource.Bytes {
	if !space.Known() {
		return cmp.Or(r.MaxBlobs, bucketBytes)
	}
	var total resource.Bytes
	for _, bytes := range held {
		total += resource.Bytes(bytes)
	}
	return cmp.Or(r.MaxBlobs, r.roomFor(total, space, space.Size/2))
}

// mostRecords is the size that the store may reach. space is that of its disk, which is unknown for etcd.
func (r Rules) mostRecords(size store.Size, space health.DiskSpace) resource.Bytes {
	most := size.Capacity / 4 * 3
	if space.Known() {
		most = r.roomFor(size.Used, space, space.Size/5)
	}
	return cmp.Or(r.MaxRecords, most)
}

// roomFor is as much of its share of a disk as data that now takes own could fill, and leave the disk uncrowded.
// It is never under a tenth of the share, so that another program that fills the disk does not cost all history.
func (r Rules) roomFor(own resource.Bytes, space health.DiskSpace, share resource.Bytes) resource.Bytes {
	return min(share, max(own+r.disk.Spare(space), share/10))
}

// lately is the room for blobs in each of the latest rounds.
type lately []resource.Bytes

// note takes the room that there is now, and returns the most that there has been lately.
// So a disk that another program fills for a moment costs nothing.
func (l *lately) note(room resource.Bytes) resource.Bytes {
	const rounds = 6
	*l = append(*l, room)
	if len(*l) < rounds {
		return math.MaxInt64
	}
	*l = (*l)[len(*l)-rounds:]
	return slices.Max(*l)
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

// reclaims is how often a store's room is reclaimed before its size is believed.
const reclaims = 3

// oversize is by how much the store was too large in each of the latest rounds. A store's size also counts its journal,
// and for a while what was deleted. So that no job goes for those, only the least of several rounds counts.
type oversize []int64

// note takes the size of a store whose room was just reclaimed, and returns the excess once that is certain.
func (seen *oversize) note(used, most resource.Bytes) (excess int64) {
	// Reclaiming is costly, so a little more goes than must, and it is not needed again soon.
	*seen = append(*seen, int64(used-most/32*31))
	least := slices.Min(*seen)
	if least > 0 && len(*seen) < reclaims {
		return 0
	}
	*seen = nil
	return max(least, 0)
}
