package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/health/alert"
	"github.com/rung/rung/health/report"
)

// follow calls tell whenever the gist of the status differs from that which it last told,
// once it has had the time to change again.
func (m *Monitor) follow(wake <-chan struct{}, delay time.Duration, gist func(Status) []string, tell func(Status)) {
	var told []string
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-wake:
		}
		select {
		case <-m.ctx.Done():
			return
		case <-time.After(delay):
		}
		if status := m.Status(); !slices.Equal(gist(status), told) {
			told = gist(status)
			tell(status)
		}
	}
}

func (m *Monitor) callOwner() {
	if m.options.OnChange != nil {
		m.follow(m.tellOwner, 0, ownersGist, m.options.OnChange)
	}
}

func ownersGist(status Status) []string {
	gist := status.titles()
	for _, check := range status.Failing {
		if check.Devices {
			gist = append(gist, check.Message) // It names the devices.
		}
	}
	for _, check := range status.Warnings {
		gist = append(gist, "warning "+check.Title())
	}
	for _, d := range status.Disks {
		gist = append(gist, d.Limit(), d.Bandwidth())
	}
	return gist
}

// alertPeople waits a moment, because one full disk fails several checks in a round and is worth one mail.
func (m *Monitor) alertPeople() {
	const delay = 500 * time.Millisecond
	m.follow(m.tellPeople, delay, Status.titles, func(status Status) {
		a := alertFor(m.options, status)
		if len(status.Failing) == 0 {
			m.options.Log.Info(a.Summary)
		} else {
			m.options.Log.Warn(a.Summary, "details", strings.Join(a.Details, " "))
		}
		m.alerts.Send(a)
	})
}

func alertFor(options Options, status Status) alert.Alert {
	a := alert.Alert{Kind: alert.Health, Subject: options.Name, Codes: status.titles()}
	who := "node " + options.Name
	if options.Daemon == RM {
		who = "the RM " + options.Name
	}
	switch {
	case !status.Healthy():
		a.State, a.Summary = "unhealthy", fmt.Sprintf("%s is unhealthy: %s", who, status.Reason())
	case len(status.Failing) > 0:
		a.State, a.Summary = "degraded", who+" "+lacks(status)
	default:
		a.State, a.Summary = "healthy", who+" is healthy again"
	}
	for _, check := range (report.Report{Checks: status.Failing}).Troubles() {
		a.Details = append(a.Details, fmt.Sprintf("%s: %s. %s", check.Code, check.Message, check.Advice))
	}
	aboutDisk := func(check report.Check) bool { return strings.HasPrefix(check.Code, "disk.") }
	if options.LargestTasks != nil && slices.ContainsFunc(status.Failing, aboutDisk) {
		a.Details = append(a.Details, nameLargest(options.LargestTasks()))
	}
	return a
}

// lacks says what a healthy node does without.
func lacks(status Status) string {
	var parts []string
	if mounts := status.BadMounts(); len(mounts) > 0 {
		parts = append(parts, "takes no task that needs "+strings.Join(mounts, " or "))
	}
	var leftOut []string
	for _, d := range status.Disks {
		if d.LeftOut != "" {
			leftOut = append(leftOut, d.Dir)
		}
	}
	if len(leftOut) > 0 {
		parts = append(parts, "runs on without "+strings.Join(leftOut, " and "))
	}
	for _, check := range status.Failing {
		if check.Devices {
			parts = append(parts, "runs on without some of its devices")
		}
	}
	return strings.Join(parts, ", and ")
}

func nameLargest(tasks []TaskUsage) string {
	const most = 5
	if len(tasks) == 0 {
		return "No running task holds any disk."
	}
	tasks = slices.SortedFunc(slices.Values(tasks), func(a, b TaskUsage) int { return cmp.Compare(b.Bytes, a.Bytes) })
	var names []string
	for _, task := range tasks[:min(len(tasks), most)] {
		names = append(names, fmt.Sprintf("%s (%s)", task.Task, task.Bytes))
	}
	return "The largest tasks: " + strings.Join(names, ", ") + "."
}
