package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
)

const day = 24 * time.Hour

// parseLimit reads a time limit, and rounds it up to a minute. 0 is no limit.
func parseLimit(text string) (time.Duration, error) {
	if slices.Contains([]string{"-1", "INFINITE", "UNLIMITED"}, strings.ToUpper(text)) {
		return 0, nil
	}
	invalid := errors.New("write MINUTES, MINUTES:SECONDS, HOURS:MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]], up to 3650 days")
	days, clock, hasDays := strings.Cut(text, "-")
	parts, units := strings.Split(text, ":"), []time.Duration{time.Minute, time.Second}
	if hasDays {
		parts, units = append([]string{days}, strings.Split(clock, ":")...), []time.Duration{day, time.Hour, time.Minute, time.Second}
	} else if len(parts) == 3 {
		units = []time.Duration{time.Hour, time.Minute, time.Second}
	}
	var total time.Duration
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, 32)
		if err != nil || i >= len(units) || time.Duration(n) > (jobspec.MaxTimeLimit-total)/units[i] {
			return 0, invalid
		}
		total += time.Duration(n) * units[i]
	}
	return (total + time.Minute - 1).Truncate(time.Minute), nil
}

// parseSize reads a size, whose unit is MiB unless it has one, and rounds it up to a MiB.
func parseSize(text string) (resource.Bytes, error) {
	digits := strings.TrimRight(text, "KMGTBkmgtbIi")
	suffix := strings.ToUpper(text[len(digits):])
	unit := resource.MiB
	if suffix != "" {
		unit = 0
	}
	for power, letter := range []string{"K", "M", "G", "T"} {
		if suffix == letter || suffix == letter+"B" || suffix == letter+"IB" {
			unit = resource.KiB << (10 * power)
		}
	}
	n, err := strconv.ParseUint(digits, 10, 62)
	if err != nil || unit == 0 || resource.Bytes(n) > jobspec.MaxMemory/unit {
		return 0, errors.New("write a whole number of MiB, or one that ends in K, M, G or T, up to 1024T")
	}
	return (resource.Bytes(n)*unit + resource.MiB - 1) / resource.MiB * resource.MiB, nil
}

// mostCount keeps products of counts from overflowing.
const mostCount = 1_000_000

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > mostCount {
		return 0, fmt.Errorf("write a whole number from 1 to %d", mostCount)
	}
	return n, nil
}

func parseSignal(text string) (syscall.Signal, error) {
	const last = 64
	if n, err := strconv.Atoi(text); err == nil && n > 0 && n <= last {
		return syscall.Signal(n), nil
	}
	if n := slices.Index(linuxSignals, strings.TrimPrefix(strings.ToUpper(text), "SIG")); n > 0 {
		return syscall.Signal(n), nil
	}
	return 0, fmt.Errorf("%.30q is no signal; write a name such as USR1, or a number", text)
}

// A warning is the signal that a job gets before its time limit.
type warning struct {
	Signal syscall.Signal
	Before time.Duration
	// Batch sends it to the script, and not to the steps.
	Batch bool
}

func parseWarning(text string) (w warning, err error) {
	if flags, rest, found := strings.Cut(text, ":"); found {
		flags = strings.ToUpper(flags)
		if strings.Trim(flags, "BR") != "" {
			return w, errors.New("write [B:]SIGNAL[@SECONDS]")
		}
		w.Batch, text = strings.Contains(flags, "B"), rest
	}
	name, seconds, timed := strings.Cut(text, "@")
	w.Before = time.Minute
	if timed {
		n, err := strconv.ParseUint(seconds, 10, 16)
		if err != nil {
			return w, errors.New("the seconds after @ must be from 0 to 65535")
		}
		w.Before = time.Duration(n) * time.Second
	}
	w.Signal, err = parseSignal(name)
	return w, err
}

// due is how long after its start a job is warned. One that is due at once first gets time to set up its handler,
// as it does from Slurm, which looks every 30 s.
func (w warning) due(limit time.Duration) time.Duration {
	if w.Before >= limit {
		return 30 * time.Second
	}
	return limit - w.Before
}

// clock is a length of time as sacct and scontrol show it.
func clock(d time.Duration) string {
	s := int64(max(d, 0) / time.Second)
	text := fmt.Sprintf("%02d:%02d:%02d", s/3600%24, s/60%60, s%60)
	if d >= day {
		return fmt.Sprintf("%d-%s", d/day, text)
	}
	return text
}

// shortClock is a length of time as squeue shows it.
func shortClock(d time.Duration) string {
	if d < time.Second {
		return "0:00"
	}
	return strings.TrimPrefix(strings.TrimPrefix(clock(d), "00:"), "0")
}

// limitText shows a time limit in one of those forms.
func limitText(limit time.Duration, form func(time.Duration) string) string {
	if limit == 0 {
		return "UNLIMITED"
	}
	return form(limit)
}

const stampLayout = "2006-01-02T15:04:05"

func stamp(at time.Time, absent string) string {
	if at.IsZero() {
		return absent
	}
	return at.Local().Format(stampLayout)
}

// sizeText uses the largest unit that leaves a whole number.
func sizeText(size resource.Bytes) string {
	n, unit := (size+resource.MiB-1)/resource.MiB, 0
	for ; n > 0 && n%1024 == 0 && unit < 2; unit++ {
		n /= 1024
	}
	return fmt.Sprintf("%d%c", int64(n), "MGT"[unit])
}

// parseMoment reads the start or the end of sacct's window.
func parseMoment(text string, now time.Time) (time.Time, error) {
	year, month, date := now.Date()
	midnight := time.Date(year, month, date, 0, 0, 0, 0, now.Location())
	switch lower := strings.ToLower(text); {
	case lower == "now":
		return now, nil
	case lower == "today" || lower == "midnight":
		return midnight, nil
	case strings.HasPrefix(lower, "now"):
		digits := strings.TrimRight(lower[3:], "abcdefghijklmnopqrstuvwxyz")
		units := map[string]time.Duration{"": time.Second, "second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day, "week": 7 * day}
		unit := units[strings.TrimSuffix(lower[3+len(digits):], "s")]
		if n, err := strconv.ParseInt(digits, 10, 32); err == nil && unit != 0 && max(n, -n) <= int64(jobspec.MaxTimeLimit/unit) {
			return now.Add(time.Duration(n) * unit), nil
		}
	}
	for _, layout := range []string{stampLayout, "2006-01-02T15:04", time.DateOnly, "01/02/06-15:04:05", "01/02/06-15:04", "01/02/06", "010206"} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if at, err := time.Parse(layout, text); err == nil {
			return time.Date(year, month, date, at.Hour(), at.Minute(), at.Second(), 0, now.Location()), nil
		}
	}
	return time.Time{}, fmt.Errorf("invalid time specification %.40q; write YYYY-MM-DD[THH:MM[:SS]], HH:MM or now-2hours", text)
}
