package files

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/plural"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/errs"
)

// bucketLimit is each user's default limit in S3, which has no size of its own.
const bucketLimit = 1024 * resource.GiB

// PerUser is the most that a user may store on a disk, whose space may be unknown.
func (l Limits) PerUser(space health.DiskSpace) resource.Bytes {
	if space.Known() {
		return cmp.Or(l.StoredBytes, space.Size/2)
	}
	return cmp.Or(l.StoredBytes, bucketLimit)
}

// A kind of data. The room that is left goes first to the work that has been taken.
type kind int

const (
	newWork kind = iota // an upload, a job or a stage
	output
	logCopy
	failedFiles
)

// refusal says that a user stores too much to store more.
type refusal struct {
	user          string
	stored, limit resource.Bytes
	// crowded is set if the limit is lower than usual, because the disk is filling.
	crowded bool
	largest string
}

func (r *refusal) Error() string {
	limit, admin := fmt.Sprintf("this would pass the limit of %s", r.limit), "raise limits.stored_bytes"
	if r.crowded {
		limit, admin = fmt.Sprintf("its disk is so full that it takes no more from those who store over %s", r.limit), "free space on it"
	}
	if r.largest == "" {
		return fmt.Sprintf("%s has %s of files, outputs and logs on the RM, and %s; keep large data on a shared file system or in S3, or ask an admin to %s",
			r.user, r.stored, limit, admin)
	}
	return fmt.Sprintf("%s has %s of files, outputs and logs on the RM, and %s; the most is in %s. Save what you need with `rung get JOB DIR`, "+
		"then free its room with `rung delete JOB`, or ask an admin to %s", r.user, r.stored, limit, r.largest, admin)
}

// overLimit refuses a user who would hold more than any user may.
func (l Limits) overLimit(k kind, bytes resource.Bytes, space health.DiskSpace) *refusal {
	limit := l.PerUser(space)
	if k == failedFiles {
		limit /= 2 // They must leave room for the results of a retry.
	}
	// The job that reached the limit should still have its logs.
	if bytes <= limit || k == logCopy && bytes <= limit+limit/8 {
		return nil
	}
	return &refusal{limit: limit}
}

// crowdedOut refuses a user who holds more than a crowded disk has left, so those who store most are refused first.
func (l Limits) crowdedOut(k kind, bytes resource.Bytes, space health.DiskSpace) *refusal {
	left := max(l.Disk.Left(space), 0)
	if k == output {
		left = space.Free - space.Brink()
	}
	// A node copies all users' logs in turn, so it cannot wait with one's.
	if k == logCopy || bytes <= left || !l.Disk.Crowded(space) {
		return nil
	}
	return &refusal{limit: left, crowded: true}
}

// Admit refuses new work while storage is nearly full, and that of a user who stores too much.
func (f *Files) Admit(ctx context.Context, user string) error {
	if err := f.CheckRoom(); err != nil {
		return err
	}
	stored, _ := f.stored.arrive(user, 0)
	if stored == 0 {
		return nil
	}
	limits := f.Limits()
	judge := func(space health.DiskSpace) *refusal {
		return cmp.Or(limits.overLimit(newWork, stored, space), limits.crowdedOut(newWork, stored, space))
	}
	// Only a refusal is worth a fresh look at the disk.
	refused := judge(f.lately.space(f.Blobs))
	if refused != nil {
		refused = judge(f.Blobs.Space())
	}
	if refused == nil {
		return nil
	}
	return f.explain(ctx, newWork, user, refused)
}

// explain completes a refusal, and gives it its class.
func (f *Files) explain(ctx context.Context, k kind, user string, r *refusal) error {
	r.user = user
	r.stored, _ = f.stored.arrive(user, 0)
	r.largest = f.largestJobs(ctx, user, r.stored)
	if r.crowded && k == output {
		// Another program may have filled the disk, and only for a moment. So the output waits, and its task does not fail.
		return errs.Unavailable.Errorf("%w", r)
	}
	return errs.Exhausted.Errorf("%w", r)
}

// recentSpace is the blob disk's space, measured at most once a second. Its zero value is ready.
type recentSpace struct {
	mu       sync.Mutex
	measured health.DiskSpace
	at       time.Time
}

func (r *recentSpace) space(blobs *Blobs) health.DiskSpace {
	r.mu.Lock()
	measured, stale := r.measured, time.Since(r.at) > time.Second
	if stale {
		r.at = time.Now()
	}
	r.mu.Unlock()
	if stale { // With no lock held, so that a disk that hangs holds up few callers.
		measured = blobs.Space()
		r.mu.Lock()
		r.measured = measured
		r.mu.Unlock()
	}
	return measured
}

// largest names a user's largest jobs, as they were when the user stored so much.
type largest struct {
	text   string
	stored resource.Bytes
	at     time.Time
}

// largestJobs keeps its answer for a while, since finding it is costly and each task of a job may be refused.
func (f *Files) largestJobs(ctx context.Context, user string, stored resource.Bytes) string {
	const lasts = time.Minute
	defer f.locks.Lock("largest/" + user)()
	if cached, ok := f.largest.Load(user); ok {
		if last := cached.(largest); time.Since(last.at) < lasts && stored >= last.stored && stored <= last.stored+last.stored/16 {
			return last.text
		}
	}
	holdings, err := f.Holdings(ctx, user)
	if err != nil {
		return "" // The refusal stands without them.
	}
	text := nameLargest(holdings[user])
	f.largest.Store(user, largest{text, stored, time.Now()})
	return text
}

func nameLargest(jobs []Holding) string {
	const most = 5
	slices.SortStableFunc(jobs, func(a, b Holding) int { return cmp.Compare(b.total(), a.total()) })
	var names []string
	for _, held := range jobs[:min(most, len(jobs))] {
		names = append(names, fmt.Sprintf("job %d (%s)", held.Job, resource.Bytes(held.total())))
	}
	if len(jobs) > most {
		names = append(names, "and "+plural.Count(len(jobs)-most, "smaller job"))
	}
	return strings.Join(names, ", ")
}
