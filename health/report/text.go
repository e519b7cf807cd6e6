package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// WriteText prints the report for a terminal: whether it is healthy, what is wrong and what to do, the checks, the disks and the lanes.
func (r Report) WriteText(w io.Writer, now time.Time) error {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = Printable(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row(fmt.Sprintf("%s %s has been %s for %s", r.Daemon, r.Name, r.Word(), Age(r.Since, now)))
	for _, restriction := range r.Restrictions {
		row()
		row("The RM says: " + restriction.Text)
		row("  " + restriction.Advice)
	}
	for _, check := range r.Troubles() {
		row()
		row(fmt.Sprintf("%s (%s): %s", check.Title(), check.State, check.Message))
		row("  What to do: " + check.Advice)
	}
	row()
	row("CHECK", "STATE", "FOR", "VALUE", "FAILS WHEN")
	for _, check := range r.Checks {
		row(check.Title(), string(check.State), Age(check.Since, now), check.Value, check.Threshold)
	}
	if len(r.Disks) > 0 {
		row()
		row("DISK", "STATE", "DISK LIMITS", "BANDWIDTH")
	}
	for _, disk := range r.Disks {
		row(disk.Dir, disk.State(), disk.Limit(), disk.Bandwidth())
	}
	if len(r.Lanes) > 0 {
		row()
		row("LANE", "RUNNING", "WAITING", "LONGEST WAIT")
	}
	for _, lane := range r.Lanes {
		row(lane.Name, fmt.Sprint(lane.Running), fmt.Sprint(lane.Depth), lane.Wait().String())
	}
	_ = table.Flush() // A buffer takes every write.
	_, err := text.WriteTo(w)
	return err
}

// Word is "healthy" or "unhealthy".
func (r Report) Word() string {
	if r.Healthy {
		return "healthy"
	}
	return "unhealthy"
}

// Withheld is "drained" or "blacklisted" if the RM gives the node no work whatever its health, and else empty.
func (r Report) Withheld() string {
	for _, restriction := range r.Restrictions {
		if restriction.Code == "drained" || restriction.Code == "blacklisted" {
			return restriction.Code
		}
	}
	return ""
}

// Troubles returns the checks that fail, and then those that warn. Checks that say the same,
// as those of directories on one disk do, become one with all their codes.
func (r Report) Troubles() []Check {
	var troubles []Check
	for _, state := range []State{Failing, Warning} {
		for _, check := range r.Checks {
			if check.State != state {
				continue
			}
			if at := slices.IndexFunc(troubles, func(c Check) bool { return c.State == state && c.Message == check.Message }); at >= 0 {
				troubles[at].Code += ", " + check.Code
			} else {
				troubles = append(troubles, check)
			}
		}
	}
	return troubles
}

// Title is the check's code, with the mount or the disk if it has one.
func (c Check) Title() string { return strings.TrimSpace(c.Code + " " + c.Mount + c.Disk) }

// Partial reports whether the check is about a part that the daemon can do without.
func (c Check) Partial() bool { return c.Mount != "" || c.Disk != "" || c.Devices }

// Wait is WaitSeconds to the millisecond.
func (l Lane) Wait() time.Duration {
	return time.Duration(l.WaitSeconds * float64(time.Second)).Round(time.Millisecond)
}

// Age is the time from since to now in its largest unit, such as "3m".
func Age(since, now time.Time) string {
	switch age := max(now.Sub(since), 0); {
	case age < 2*time.Minute:
		return fmt.Sprintf("%ds", age/time.Second)
	case age < 2*time.Hour:
		return fmt.Sprintf("%dm", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%dh", age/time.Hour)
	default:
		return fmt.Sprintf("%dd", age/(24*time.Hour))
	}
}

// Printable makes text one line of valid UTF-8 that cannot steer a terminal or add a header to a mail.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
