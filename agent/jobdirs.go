package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// maxJobDirs bounds the node's offer, which lists them all.
const maxJobDirs = 1000

// jobDirs are the directories that the node keeps for jobs. The first attempt that needs one makes it, and it goes
// when the RM says so. The lock is held while events are posted, so the loop never takes it.
type jobDirs struct {
	mu    sync.Mutex
	byKey map[string]*jobDir
}

// checkRoom needs the lock. A user gets another directory only while they have fewer than are left, so some are
// always left for those who have few. A cleanup may take any, since its job's directories elsewhere wait for it.
func (dirs *jobDirs) checkRoom(user string, in lane.Lane) error {
	own, left := 0, maxJobDirs-len(dirs.byKey)
	for _, d := range dirs.byKey {
		if d.owner == user {
			own++
		}
	}
	if own < left || in == lane.Cleanup && left > 0 {
		return nil
	}
	return &fault{api.Cause_CAUSE_NO_SPACE, fmt.Sprintf(
		"the node has room for %d more job directories, and %s has %d there already; the task waits for a job to end", left, user, own)}
}

type jobDir struct {
	id *api.JobDirID

	// The lock of jobDirs guards the rest. limit is 0 after a restart, until an attempt brings it.
	limit resource.Bytes
	// owner is the job's user. It too is unknown after a restart, until an attempt brings it.
	owner string
	// places is never empty. New attempts get the last, and there is more than one only if a disk was left out.
	places   []*jobDirPlace
	removing bool
	overflow *api.Overflow
}

// jobDirPlace is a job's directory on one disk.
type jobDirPlace struct {
	of *jobDir
	// name is the directory's key, and for all places but the first placeMark and a number.
	name string
	on   *workDisk
	disk diskSample
	// changing is held while it is made or removed, which may hang.
	changing sync.Mutex
	removed  bool

	// given says that an attempt has had it, and so may have left files there.
	given atomic.Bool

	// The lock of jobDirs guards these. stale says that it may have been written to since its last sample began.
	users int
	stale bool
}

// jobDirNote is what an attempt knows of its job's directory. Key is empty if it has none.
type jobDirNote struct {
	Key   string
	Limit int64
}

func jobDirNoteOf(assignment *api.Assignment) jobDirNote {
	if assignment.GetJobDir() == nil {
		return jobDirNote{}
	}
	return jobDirNote{assignment.GetJobDir().Key(), assignment.GetJobDirBytes()}
}

// JobDirs returns the paths of the directories that the node keeps for the wanted jobs. Tasks write to those, so
// whoever reads one must trust nothing in it.
func (a *Agent) JobDirs(wanted func(job uint64) bool) (paths []string) {
	a.jobDirs.mu.Lock()
	defer a.jobDirs.mu.Unlock()
	for _, d := range a.jobDirs.byKey {
		if wanted(d.id.GetJob()) && !d.removing {
			// The latest come first, since an earlier one is on a disk that may hang.
			for _, place := range slices.Backward(d.places) {
				paths = append(paths, a.host.JobDirPath(place.name))
			}
		}
	}
	return paths
}

// recoverJobDirs takes up those of an earlier agent.
func (a *Agent) recoverJobDirs() error {
	names, err := a.host.RecoverJobDirs()
	if err != nil {
		return fmt.Errorf("reading the jobs' directories: %w", err)
	}
	a.jobDirs.byKey = map[string]*jobDir{}
	for _, name := range names {
		key, _, _ := strings.Cut(name, placeMark)
		id, err := api.ParseJobDirKey(key)
		if err != nil {
			continue
		}
		d := cmp.Or(a.jobDirs.byKey[key], &jobDir{id: id})
		place := &jobDirPlace{of: d, name: name, on: a.disks.at(a.host.JobDirDisk(name)), stale: true}
		place.given.Store(true)
		d.places = append(d.places, place)
		a.jobDirs.byKey[key] = d
	}
	a.offerJobDirs()
	return nil
}

// offerJobDirs needs the lock, which keeps the lists in order on their way to the loop.
func (a *Agent) offerJobDirs() {
	var kept []*api.KeptDir
	for _, key := range slices.Sorted(maps.Keys(a.jobDirs.byKey)) {
		d := a.jobDirs.byKey[key]
		kept = append(kept, &api.KeptDir{Id: d.id, Overflow: d.overflow})
	}
	a.post(func(n *node) { n.roster.Keep(kept) })
}

// openJobDir gives the path of a new attempt's directory, or nothing if it asks for none.
// The RM hears of the directory before it hears of the attempt's end, so a drained node never looks empty in between.
func (a *Agent) openJobDir(t *attempt) (string, error) {
	if t.note.JobDir.Key == "" {
		return "", nil
	}
	place, err := a.placeJobDir(t)
	if err != nil {
		return "", err
	}
	place.changing.Lock()
	defer place.changing.Unlock()
	if place.removed {
		return "", notStarted("its job has ended")
	}
	if place.given.Load() && !t.takesEmptyJobDir() {
		if _, err := os.Lstat(a.host.JobDirPath(place.name)); errors.Is(err, fs.ErrNotExist) {
			t.jobDirOn = nil // No wait for the disk would bring it back.
			return "", place.lost()
		}
	}
	path, err := a.host.MakeJobDir(place.name, place.on.own)
	if err != nil {
		return "", fmt.Errorf("the node could not make the job's directory: %w", err)
	}
	place.given.Store(true)
	return path, nil
}

func (a *Agent) placeJobDir(t *attempt) (*jobDirPlace, error) {
	a.jobDirs.mu.Lock()
	defer a.jobDirs.mu.Unlock()
	d := a.jobDirs.byKey[t.note.JobDir.Key]
	switch {
	case d == nil:
		if err := a.jobDirs.checkRoom(t.note.User, t.note.Lane); err != nil {
			return nil, err
		}
		d = &jobDir{id: t.assignment.GetJobDir()}
		a.jobDirs.byKey[t.note.JobDir.Key] = d
		a.offerJobDirs()
	case d.removing:
		return nil, notStarted("its job has ended")
	case d.overflow != nil && t.note.Lane != lane.Cleanup:
		return nil, &fault{api.Cause_CAUSE_DISK_LIMIT, d.overflow.Reason(a.name)}
	}
	place, err := a.choosePlace(t, d)
	if err == nil {
		a.useJobDir(t, place)
	}
	return place, err
}

// useJobDir needs the lock. It has the directory sampled for as long as the attempt lasts, and once more.
func (a *Agent) useJobDir(t *attempt, place *jobDirPlace) {
	d := place.of
	d.owner, d.limit = t.note.User, max(d.limit, resource.Bytes(t.note.JobDir.Limit))
	t.jobDirOn = place.on
	place.users++
	t.releases = append(t.releases, func() {
		a.jobDirs.mu.Lock()
		defer a.jobDirs.mu.Unlock()
		place.users, place.stale = place.users-1, true
	})
}

// adoptJobDir is openJobDir for an attempt that an earlier agent launched. It may have any of the job's places.
func (a *Agent) adoptJobDir(t *attempt) {
	a.jobDirs.mu.Lock()
	defer a.jobDirs.mu.Unlock()
	if d := a.jobDirs.byKey[t.note.JobDir.Key]; d != nil {
		for _, place := range d.places {
			a.useJobDir(t, place)
		}
	}
}

// removeJobDir keeps trying, since an attempt that is being killed may still write there.
// The directory stays in the offer until it is gone.
func (a *Agent) removeJobDir(id *api.JobDirID) {
	key := id.Key()
	places := a.beginRemoval(key)
	if places == nil {
		return
	}
	for pause := time.Second; ; pause = min(2*pause, time.Hour) {
		err := a.removePlaces(places)
		if err == nil {
			break
		}
		a.log.Warn("cannot remove a finished job's directory yet", "job", id.GetJob(), "error", err)
		select {
		case <-time.After(pause):
		case <-a.ctx.Done():
			return
		}
	}
	a.jobDirs.mu.Lock()
	defer a.jobDirs.mu.Unlock()
	delete(a.jobDirs.byKey, key)
	a.offerJobDirs()
}

func (a *Agent) removePlaces(places []*jobDirPlace) (err error) {
	for _, place := range slices.Backward(places) {
		place.changing.Lock()
		place.removed = true
		err = errors.Join(err, a.host.RemoveJobDir(place.name))
		place.changing.Unlock()
	}
	return err
}

// beginRemoval returns nothing if the directory has gone, or is on its way.
func (a *Agent) beginRemoval(key string) []*jobDirPlace {
	a.jobDirs.mu.Lock()
	defer a.jobDirs.mu.Unlock()
	d := a.jobDirs.byKey[key]
	if d == nil || d.removing {
		return nil
	}
	d.removing = true
	return d.places
}
