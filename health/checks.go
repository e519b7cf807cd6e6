package health

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rung/rung/health/janitor"
	"github.com/rung/rung/internal/resource"
)

const hungDiskAdvice = "Look for a dead file server or a failing disk (dmesg), and mend or unmount it."

// checks lists what the options and the configuration ask for. It is called with the lock, and does no I/O.
func (m *Monitor) checks() []check {
	var checks []check
	for _, d := range m.disks {
		checks = append(checks, d.checks(m.config)...)
	}
	if m.options.Janitor != nil {
		checks = append(checks, logChecks(m.options.Janitor)...)
	}
	for _, mount := range m.mounts {
		checks = append(checks, mount.check())
	}
	if m.options.Daemon == Agent {
		checks = append(checks, hostChecks(m.config)...)
	}
	for _, own := range m.options.Checks {
		checks = append(checks, own.check())
	}
	for _, script := range m.config.Scripts {
		checks = append(checks, script.check())
	}
	if m.endpoint.waitsForPort() {
		checks = append(checks, m.endpoint.check())
	}
	return checks
}

func (c Check) check() check {
	return check{
		code: c.Code, subject: "the " + c.Code + " check", hungAdvice: c.Advice,
		every: c.Every, deadline: c.Deadline, retry: 10 * time.Second, warnOnly: c.WarnOnly, devices: c.Devices,
		probe: func(ctx context.Context, _ bool) reading {
			if err := c.Probe(ctx); err != nil {
				return passed("fails", "").fail(err.Error(), c.Advice)
			}
			return passed("works", "")
		},
	}
}

// pruneTime bounds the pruning inside one probe, so that a backlog delays no result for long.
const pruneTime = 300 * time.Millisecond

func logChecks(logs *janitor.Janitor) []check {
	subject := "the log directory " + logs.Dir()
	sweep := func(judge func(janitor.Usage) reading) func(context.Context, bool) reading {
		return func(ctx context.Context, _ bool) reading {
			ctx, cancel := context.WithTimeout(ctx, pruneTime)
			defer cancel()
			logs.Sweep(ctx, time.Now())
			return judge(logs.Usage())
		}
	}
	return []check{
		{code: "logs.entries", subject: subject, hungAdvice: hungDiskAdvice, probe: sweep(judgeLogEntries)},
		{code: "logs.bytes", subject: subject, hungAdvice: hungDiskAdvice, probe: sweep(judgeLogBytes)},
	}
}

func hostChecks(config Config) []check {
	const advice = "See whether the host is overloaded, and that /proc is mounted."
	unreadable := func(err error) reading { return passed("unknown", "").warn(err.Error(), advice) }
	return []check{
		{code: "memory", subject: "/proc/meminfo", hungAdvice: advice, probe: func(_ context.Context, failing bool) reading {
			memory, pressure, err := readMemory()
			if err != nil {
				return unreadable(err)
			}
			return config.Memory.judge(memory, pressure, failing)
		}},
		{code: "pids", subject: "/proc/loadavg", hungAdvice: advice, probe: func(_ context.Context, failing bool) reading {
			pids, err := readPids()
			if err != nil {
				return unreadable(err)
			}
			return judgePids(pids, config.MinFreePids, failing)
		}},
	}
}

func readMemory() (supply, Percent, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return supply{}, 0, err
	}
	info, err := proc.Meminfo()
	if err != nil {
		return supply{}, 0, err
	}
	if info.MemTotal == nil || info.MemAvailable == nil {
		return supply{}, 0, errors.New("/proc/meminfo does not say how much memory is available")
	}
	memory := supply{int64(*info.MemTotal) * int64(resource.KiB), int64(*info.MemAvailable) * int64(resource.KiB)}
	var pressure Percent
	if stalls, err := proc.PSIStatsForResource("memory"); err == nil && stalls.Full != nil { // Not every kernel keeps it.
		pressure = Percent(stalls.Full.Avg10)
	}
	return memory, pressure, nil
}

// readPids counts threads, since each takes a pid.
func readPids() (supply, error) {
	var text []byte
	for _, path := range []string{"/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max", "/proc/loadavg"} {
		part, err := os.ReadFile(path)
		if err != nil {
			return supply{}, err
		}
		text = append(text, part...)
	}
	var pidMax, threadsMax, runnable, threads int64
	var load float64
	if _, err := fmt.Sscanf(string(text), "%d\n%d\n%f %f %f %d/%d", &pidMax, &threadsMax, &load, &load, &load, &runnable, &threads); err != nil {
		return supply{}, fmt.Errorf("reading the count of threads from /proc: %w", err)
	}
	total := min(pidMax, threadsMax)
	return supply{total, max(total-threads, 0)}, nil
}
