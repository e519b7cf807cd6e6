package isolation

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/rung/rung/isolation/internal/wire"
)

// Start saves the attempt's record and hands it to a sandbox. It does not wait for the command to start:
// one that cannot is an Outcome. After an error nothing has run, and nothing is kept.
func (h *Host) Start(spec Spec) (a *Attempt, err error) {
	if !h.whileOpen(func() { a, err = h.start(spec) }) {
		err = ErrClosed
	}
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", spec.Key, err)
	}
	return a, nil
}

func (h *Host) start(spec Spec) (*Attempt, error) {
	request, err := h.request(spec)
	if err != nil {
		return nil, err
	}
	a := h.newAttempt(spec.Key, wire.Record{
		Boot: h.boot, Reserve: spec.Reserve, Note: spec.Note, Launched: time.Now(), Disk: spec.Disk,
		Limits: request.Limits, TimeLimit: spec.TimeLimit, Grace: spec.Grace, Leased: spec.Lease != nil,
	})
	fit := spec.fit()
	sb := h.pool.take(fit)
	if sb == nil {
		if sb, err = h.newSandboxAs(spec.As, spec.Disk); err != nil {
			return nil, err
		}
	}
	// Sandboxes for later attempts are made only once this one is on its way.
	if sb.fit.unused() {
		defer h.refill(spec.Disk)
	}
	if sb.fit.view != "" {
		request.View = nil // The job's last attempt has left the same files and mounts in place.
	} else {
		defer h.rebuildStale(fit)
		sb.fit, sb.files = fit, map[string]bool{}
		for _, file := range spec.Files {
			sb.files[file.Name] = true
		}
	}
	sb.regular = h.pool.regulars.arrive(fit.owner, a.record.Launched)
	if spec.Last {
		sb.fit.view = ""
	}
	a.sandbox, a.record.Sandbox, request.Record = sb, sb.id, h.dirs.record(a.Key)
	sb.group = a.group()
	request.Cgroup, request.Again = sb.group, sb.fit.view != "" || sb.regular
	if err := h.handOver(a, spec); err != nil {
		sb.process.kill()
		a.finish(wire.Result{}) // This frees its cores.
		return nil, err
	}
	a.watchTimeLimit()
	sb.send(wire.Request{Key: a.Key, Start: request})
	return a, nil
}

// handOver sets the limits that init cannot, saves the attempt's record, and gives the attempt its sandbox.
func (h *Host) handOver(a *Attempt, spec Spec) error {
	hardLimit, err := a.sandbox.limitDisk(spec.DiskLimit)
	if err != nil {
		return err
	}
	a.record.Quota = int64(hardLimit)
	if err := h.fence(a, spec.Fence); err != nil {
		return err
	}
	if err := h.guardPorts(a, spec.Gang); err != nil {
		return fmt.Errorf("guard its gang's ports: %w", err)
	}
	if err := wire.CreateRecord(h.dirs.record(a.Key), h.drafts.take(), a.record); err != nil {
		return fmt.Errorf("save its record: %w", err)
	}
	if !a.sandbox.assign(a) {
		return errors.Join(errors.New(h.initDied()), a.removeRecord())
	}
	return nil
}

func (h *Host) request(spec Spec) (*wire.Start, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	view, err := spec.view()
	if err != nil {
		return nil, err
	}
	if err := openJobDirTo(spec.As, spec.JobDir); err != nil {
		return nil, fmt.Errorf("open the job's directory to its user: %w", err)
	}
	if spec.Image != nil {
		if err := h.supplyBase(*view.Image, h.accountFor(spec.As)); err != nil {
			return nil, fmt.Errorf("prepare its image: %w", err)
		}
	}
	return &wire.Start{
		Argv: spec.Argv, Env: spec.Env, Dir: spec.dir(), Limits: spec.limits(), View: view,
		TimeLimit: spec.TimeLimit, Grace: spec.Grace, Attached: spec.Attached, Lease: spec.Lease,
		LogDir: filepath.Join(h.cfg.LogDir, spec.Key), LogCap: int64(cmp.Or(spec.LogCap, DefaultLogCap)),
	}, nil
}

func (h *Host) initDied() string {
	return "its init process was killed; if nobody did that, see " + h.dirs.initLog()
}
