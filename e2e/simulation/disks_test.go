package simulation

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/agent/diskchoice"
	"github.com/rung/rung/api"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/record"
)

// A node's disks, and the directories that it keeps on them for jobs.

var soundDisk = report.Disk{FreeBytes: int64(resource.TiB), Writable: true}

// spoilDisk fills a disk, slows it, or makes it refuse writes. One that was spoilt is mended instead.
func (w *world) spoilDisk(n *node) {
	at := w.rng.IntN(len(n.disks))
	switch disk, roll := &n.disks[at], w.rng.IntN(3); {
	case *disk != soundDisk:
		*disk = soundDisk
	case roll == 0:
		disk.Slow = true
	case roll == 1 || w.gentle:
		disk.LeftOut, disk.FreeBytes = "it is nearly full", int64(resource.MiB)
	default:
		disk.LeftOut, disk.Writable = "it is read-only", false
	}
	w.log(fmt.Sprintf("disk %d of %s is now %+v", at, n.name, n.disks[at]))
}

// chooseDisk reports whether the attempt got one. Only a cleanup may get one that is left out, and nothing gets one
// that is spoilt while another is sound.
func (w *world) chooseDisk(a *attempt) bool {
	n, tasks := a.node, make([]int, len(a.node.disks))
	for _, other := range n.records {
		if other.running {
			tasks[other.disk]++
		}
	}
	a.disk = diskchoice.Choose(n.disks, tasks, isCleanup(a))
	anySound := slices.Contains(n.disks, soundDisk)
	if a.disk < 0 && !anySound {
		w.truth.seen[foundNoDisk]++
		return false
	}
	if a.disk < 0 {
		broken("attempt " + a.id.Key() + " got no disk, though one is sound")
	}
	if disk := n.disks[a.disk]; disk != soundDisk && anySound || !disk.Writable || disk.LeftOut != "" && !isCleanup(a) {
		broken(fmt.Sprintf("attempt %s got disk %d of %+v", a.id.Key(), a.disk, n.disks))
	}
	return true
}

func (w *world) someJobDir() int64 {
	if w.chance(30) {
		return int64(resource.MiB)
	}
	return 0
}

func (n *node) findJobDir(id *api.JobDirID) int {
	return slices.IndexFunc(n.jobDirs, func(dir *api.KeptDir) bool { return proto.Equal(dir.Id, id) })
}

func (n *node) openJobDir(a *attempt) {
	if id := a.assignment.JobDir; id != nil && n.findJobDir(id) < 0 {
		n.jobDirs = append(n.jobDirs, &api.KeptDir{Id: id})
		n.roster.Keep(slices.Clone(n.jobDirs))
	}
}

// removeJobDirs holds that a directory goes only when its job has ended.
func (w *world) removeJobDirs(n *node, ids []*api.JobDirID) {
	for _, id := range ids {
		if job := (&record.Job{}); w.rm.read(job, record.HotJob(id.Job)+record.PartJob) && job.Retries == id.Retries {
			broken(fmt.Sprintf("%s was told to remove the directory of job %d, which has not ended", n.name, id.Job))
		}
		if at := n.findJobDir(id); at >= 0 {
			w.truth.seen[jobDirsRemoved]++
			n.jobDirs = slices.Delete(n.jobDirs, at, at+1)
			n.roster.Keep(slices.Clone(n.jobDirs))
		}
	}
}
