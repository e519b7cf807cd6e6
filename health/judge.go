package health

import (
	"fmt"
	"time"

	"github.com/rung/rung/health/janitor"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/resource"
)

// This file decides. It does no I/O and reads no clock.

// reading is what one probe found.
type reading struct {
	state            report.State
	value, threshold string
	message, advice  string
}

func passed(value, threshold string) reading {
	return reading{state: report.OK, value: value, threshold: threshold}
}

func (r reading) fail(message, advice string) reading {
	r.state, r.message, r.advice = report.Failing, message, advice
	return r
}

func (r reading) warn(message, advice string) reading {
	r.state, r.message, r.advice = report.Warning, message, advice
	return r
}

// checkState is one check's state over time. It fails at once, and recovers only after enough passes in a row.
type checkState struct {
	report.Check
	passes int
}

func (v checkState) after(r reading, passesNeeded int, now time.Time) checkState {
	v.passes++
	if r.state == report.Failing {
		v.passes = 0
	} else if v.State == report.Failing && v.passes < passesNeeded {
		return v
	}
	if v.State != r.state {
		v.State, v.Since = r.state, now
	}
	v.Value, v.Threshold = report.Printable(r.value), r.threshold
	v.Message, v.Advice = report.Printable(r.message), report.Printable(r.advice)
	return v
}

// band is a threshold with hysteresis on something that must not run out:
// a check fails with less than stop left, and recovers with resume.
type band struct{ stop, resume int64 }

func (b band) least(failing bool) int64 {
	if failing {
		return b.resume
	}
	return b.stop
}

// shortfall returns how much is worth freeing, and how much must be freed to stay or to become healthy.
func (b band) shortfall(free int64, failing bool) (want, need int64) {
	const earlyShare = 5 // The last fifth of the band counts as need, so that the janitor acts before the check fails.
	return b.resume - free, max(b.least(failing), b.stop+(b.resume-b.stop)/earlyShare) - free
}

// supply is bytes or inodes. As in df, what is reserved for root is no part of the total.
type supply struct{ total, free int64 }

func (s supply) used() Percent {
	return Percent(100 * float64(s.total-s.free) / float64(max(s.total, 1)))
}

// judgeSpace names the disk by where it is mounted, so that directories which share it give one sentence.
func (l DiskLimits) judgeSpace(disk string, space supply, failing bool) reading {
	if space.total == 0 {
		return passed("not counted", "")
	}
	limit, free := l.spaceBand(space.total), resource.Bytes(space.free)
	r := passed(fmt.Sprintf("%s used, %s free", space.used(), free), fmt.Sprintf("under %s free", resource.Bytes(limit.least(failing))))
	if space.free >= limit.least(failing) {
		return r
	}
	message := fmt.Sprintf("the disk at %s is %.0f%% full", disk, float64(space.used()))
	if space.used() < l.HealthyBelow {
		message = fmt.Sprintf("the disk at %s is too near or under its floor of %s free (health.disk.min_free)", disk, resource.Bytes(limit.stop))
	}
	return r.fail(message,
		fmt.Sprintf("Free space on it (du -xh %s | sort -h finds what is large). It counts as healthy again with %s free.",
			disk, resource.Bytes(limit.resume)))
}

func (l DiskLimits) judgeInodes(disk string, inodes supply, failing bool) reading {
	if inodes.total == 0 { // btrfs makes inodes as it needs them.
		return passed("not counted", "")
	}
	limit := l.inodeBand(inodes.total)
	r := passed(fmt.Sprintf("%s used, %d free", inodes.used(), inodes.free), fmt.Sprintf("under %d free", limit.least(failing)))
	if inodes.free >= limit.least(failing) {
		return r
	}
	return r.fail(fmt.Sprintf("the disk at %s has used %.0f%% of its inodes", disk, float64(inodes.used())),
		fmt.Sprintf("Remove files from it (du -x --inodes %s | sort -n finds them). It counts as healthy again with %d inodes free.",
			disk, limit.resume))
}

// judge heeds pressure only while memory is low, because a task that thrashes against its own limit
// raises the host's figure too, and that is no fault of the node.
func (l MemoryLimits) judge(memory supply, pressure Percent, failing bool) reading {
	const low Percent = 10
	floor, scarce, most := int64(l.MinAvailable), low.of(memory.total), l.MaxPressure
	if failing {
		floor, scarce, most = 2*floor, scarce+scarce/2, most/2
	}
	available := resource.Bytes(memory.free)
	r := passed(fmt.Sprintf("%s available, %s pressure", available, pressure),
		fmt.Sprintf("under %s, or under %s with over %s pressure", resource.Bytes(floor), resource.Bytes(scarce), most))
	if memory.free >= floor && (memory.free >= scarce || pressure <= most || l.MaxPressure == 100) {
		return r
	}
	return r.fail(fmt.Sprintf("the host is short of memory, with %s available and processes stalled %s of the time", available, pressure),
		"Stop what uses memory outside Rung, or lower the agent's --memory.")
}

func judgePids(pids supply, minFree int64, failing bool) reading {
	least := band{minFree, minFree + minFree/2}.least(failing)
	r := passed(fmt.Sprintf("%d of %d free", pids.free, pids.total), fmt.Sprintf("under %d free", least))
	if pids.free >= least {
		return r
	}
	return r.fail(fmt.Sprintf("the host has only %d of its %d pids left", pids.free, pids.total),
		"Stop what leaks processes or threads (ps -eo nlwp,pid,comm --sort -nlwp), or raise kernel.pid_max and kernel.threads-max.")
}

// judgeLogs fails only for what the janitor cannot mend: the rest is a backlog that it is still clearing.
func judgeLogs(usage janitor.Usage, over, runningOver bool, r reading, setting string) reading {
	switch {
	case over && usage.Fault != nil:
		return r.fail("the log directory is over its limit and cannot be pruned: "+usage.Fault.Error(),
			"Mend the disk, or remove that entry by hand.")
	case runningOver:
		return r.fail(fmt.Sprintf("the logs of the %d running tasks alone are over logs.%s", usage.Running, setting),
			fmt.Sprintf("Wait for them to end, or raise logs.%s.", setting))
	case over && usage.Stalled >= janitor.CopyPatience:
		return r.fail("the log directory is full of logs' only copies, and the RM takes none of them",
			fmt.Sprintf("Look at the RM's health, and give its blob store room; or raise logs.%s.", setting))
	}
	return r
}

func judgeLogEntries(usage janitor.Usage) reading {
	r := passed(fmt.Sprint(usage.Entries), fmt.Sprintf("over %d", usage.Limits.MaxEntries))
	return judgeLogs(usage, usage.Entries > usage.Limits.MaxEntries, usage.Running > usage.Limits.MaxEntries, r, "max_entries")
}

func judgeLogBytes(usage janitor.Usage) reading {
	r := passed(usage.Bytes.String(), fmt.Sprintf("over %s", usage.Limits.MaxBytes))
	return judgeLogs(usage, usage.Bytes > usage.Limits.MaxBytes, usage.RunningBytes > usage.Limits.MaxBytes, r, "max_bytes")
}
