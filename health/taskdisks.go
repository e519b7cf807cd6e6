package health

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/health/report"
)

// workDirsCode is the check that fails when too few of the disks that may be left out remain.
const workDirsCode = "work_dirs"

// Traits are what a disk does for the tasks on it.
type Traits struct{ HardLimit, FairBandwidth bool }

// TaskDisks gives the latest state of the disks that tasks write to. It does no I/O.
func (m *Monitor) TaskDisks() []report.Disk {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.taskDisks()
}

func (m *Monitor) taskDisks() (disks []report.Disk) {
	for _, d := range m.disks {
		if d.ready == nil {
			continue
		}
		state := report.Disk{Dir: d.dir, Writable: true}
		if usage := d.latest.Load(); usage != nil {
			state.SizeBytes, state.FreeBytes = usage.space.total, usage.space.free
		}
		if traits := d.traits.Load(); traits != nil {
			state.HardLimit, state.FairBandwidth = traits.HardLimit, traits.FairBandwidth
		}
		for _, r := range m.runners {
			if r.check.disk != d {
				continue
			}
			state.Slow = state.Slow || !r.began.IsZero() && time.Since(r.began) > m.config.Interval
			if r.latest.State == report.Failing {
				state.Writable = state.Writable && r.check.code != d.code("write")
				if state.LeftOut == "" {
					state.LeftOut = r.latest.Message
				}
			}
		}
		disks = append(disks, state)
	}
	return disks
}

// checkResults are those of the runners and, on a node with disks that may be left out, the one on how many remain.
func (m *Monitor) checkResults() []report.Check {
	checks := make([]report.Check, len(m.runners), len(m.runners)+1)
	for i, r := range m.runners {
		checks[i] = r.latest.Check
	}
	if m.enoughDisks.Code != "" {
		checks = append(checks, m.enoughDisks.Check)
	}
	return checks
}

// countDisks needs the lock.
func (m *Monitor) countDisks() {
	if !slices.ContainsFunc(m.disks, func(d *disk) bool { return d.optional }) {
		return
	}
	m.enoughDisks.Code = workDirsCode
	m.enoughDisks = m.enoughDisks.after(m.config.Disk.judgeCount(m.taskDisks()), 1, time.Now())
}

func (l DiskLimits) judgeCount(disks []report.Disk) reading {
	var faults []string
	for _, d := range disks {
		if d.LeftOut != "" {
			faults = append(faults, d.LeftOut)
		}
	}
	usable, least := len(disks)-len(faults), max(1, int(math.Ceil(float64(len(disks))*float64(l.MinUsable)/100)))
	r := passed(fmt.Sprintf("%d of %d usable", usable, len(disks)), fmt.Sprintf("under %d usable", least))
	if usable >= least {
		return r
	}
	return r.fail(fmt.Sprintf("%d of its %d work_dirs can be used, and it needs %d: %s", usable, len(disks), least, strings.Join(slices.Compact(faults), "; ")),
		"Mend the disks that are left out. Each comes back by itself.")
}

// prepare lets the owner ready a disk for tasks, and notes what it found.
func (d *disk) prepare() error {
	if d.ready == nil {
		return nil
	}
	traits, err := d.ready()
	if err != nil {
		return err
	}
	if before := d.traits.Swap(&traits); before == nil || *before != traits {
		poke(d.tellOwner)
	}
	return nil
}
