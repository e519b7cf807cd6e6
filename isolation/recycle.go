package isolation

import (
	"crypto/rand"
	"errors"
	"os"
	"time"

	"github.com/rung/rung/isolation/internal/wire"
)

// recycle frees a sandbox whose attempt has ended. Only one that needs no scrubbing is ready on return.
func (sb *sandbox) recycle(result wire.Result) {
	again := result.Reusable && sb.fit.view != ""
	switch {
	case again && !result.Litter && !result.Output:
		if sb.vacate() {
			sb.host.pool.put(sb)
		}
	case again:
		sb.host.tasks.Go(func() { sb.recycle(wire.Result{Reusable: sb.scrub() == nil}) })
	case result.Rebuildable && sb.regular:
		sb.host.tasks.Go(sb.rebuild)
	default:
		sb.vacate()
		sb.process.kill()
	}
}

// scrub deletes an attempt's files, for the next attempt of the same job.
func (sb *sandbox) scrub() error {
	dir := sb.dir() + "/"
	return errors.Join(emptyDir(dir+wire.Out, nil), emptyDir(dir+wire.Temp, nil), emptyDir(dir+wire.VarTemp, nil),
		emptyDir(dir+wire.Work, sb.files))
}

// rebuild has init make a new sandbox, for any job of the same owner. The last job's directories and mounts are not
// used again, because a task may have passed a descriptor for one to a process outside. The sandbox goes back to the
// pool when init answers.
func (sb *sandbox) rebuild() {
	if sb.replaceDirs() != nil {
		sb.recycle(wire.Result{}) // The removal of the sandbox meets the same error, and reports it.
		return
	}
	sb.fit.view, sb.files = "", nil
	sb.expiry = time.AfterFunc(patience, sb.process.kill) // An unmount can hang on a dead server.
	if sb.vacate() {
		sb.send(wire.Request{Rebuild: true})
	}
}

// rebuildStale is called when an attempt needed a new sandbox. It gets one ready for the next such attempt.
func (h *Host) rebuildStale(like fit) {
	if sb := h.pool.takeStale(like); sb != nil && sb.claim() {
		h.tasks.Go(sb.rebuild)
	}
}

// replaceDirs gives the sandbox new directories and a new id, which is also the name of its cgroup.
func (sb *sandbox) replaceDirs() error {
	h, id := sb.host, rand.Text()
	if err := h.removeTaskTrees(sb.id); err != nil {
		return err
	}
	err := sb.group.RenameKept(id)
	if err == nil {
		err = os.Rename(sb.dir(), h.dirs.sandbox(id))
	}
	if err != nil {
		return errors.Join(err, h.clearGroups(id))
	}
	sb.id = id
	return sb.makeScratch()
}
