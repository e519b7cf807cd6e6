package isolation

import (
	"cmp"
	"fmt"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation/internal/wire"
	"github.com/rung/rung/isolation/quota"
)

// HasQuotas reports whether Spec.DiskLimit holds on a work disk, or with none in the Host's own directory.
func (h *Host) HasQuotas(disk string) bool { return quota.Usable(cmp.Or(disk, h.cfg.Dir)) }

// limitDisk returns the limit that now holds, which is zero where there are no quotas.
func (sb *sandbox) limitDisk(limit resource.Bytes) (resource.Bytes, error) {
	if !sb.hasQuota || sb.limit == limit {
		return sb.limit, nil
	}
	scratch := sb.host.dirs.scratch(sb.id)
	project, ok := quota.Of(scratch)
	if !ok {
		return 0, fmt.Errorf("cannot find the project of %s; look for a failing disk (dmesg)", scratch)
	}
	sb.limit = limit
	return limit, project.Limit(limit)
}

func (a *Attempt) project() (quota.Project, bool) {
	if a.record.Quota == 0 {
		return quota.Project{}, false
	}
	return quota.Of(a.host.dirs.scratch(a.record.Sandbox))
}

func (a *Attempt) metQuota(failed bool) bool {
	project, ok := a.project()
	return ok && a.host.refusals.Met(project, resource.Bytes(a.record.Quota), a.record.Launched, failed)
}

// KillAtQuota ends a running attempt that has run into its hard disk limit.
func (a *Attempt) KillAtQuota() {
	if a.metQuota(false) {
		a.KillForDisk(a.quotaReason())
	}
}

// judgeQuota notes whether the attempt ended at its hard limit. It comes before the end is made known, since the files
// go soon after that.
func (a *Attempt) judgeQuota(result wire.Result) {
	if !a.overQuota && a.metQuota(result.Status != 0 || result.Failure != nil) {
		a.overQuota = true
		_ = wire.Append(a.host.dirs.record(a.Key), wire.Entry{OverQuota: true}) // Without it, a restart judges again.
	}
}

func (a *Attempt) quotaReason() string {
	return fmt.Sprintf("the task's files reached its disk limit of %s, so a write was refused; raise `disk:`, or write to a mount",
		resource.Bytes(a.record.Quota))
}
