package api

import (
	"fmt"
	"slices"
	"strings"
)

// The codes of conditions.
const (
	ConditionLost         = "lost"
	ConditionDisconnected = "disconnected"
	ConditionDrained      = "drained"
	ConditionMaintenance  = "maintenance"
	ConditionCheck        = "check"
	ConditionMount        = "mount"
	ConditionDisk         = "disk"
	ConditionDevices      = "devices"
	ConditionWarning      = "warning"
	ConditionBlacklisted  = "blacklisted"
	ConditionProbation    = "probation"
	ConditionThrottled    = "throttled"
	ConditionAccount      = "account"
)

// The codes of waits.
const (
	WaitHeld         = "held"
	WaitJobs         = "jobs"
	WaitRoom         = "room"
	WaitBackoff      = "backoff"
	WaitDisconnected = "disconnected"
	WaitStorage      = "storage"
)

// NeedsAttention is the one rule for that: something is amiss that no admin asked for.
func NeedsAttention(conditions []*Condition) bool {
	return slices.ContainsFunc(conditions, func(c *Condition) bool { return c.Severity != Severity_SEVERITY_NOTICE })
}

// Word is the severity as people read it.
func (s Severity) Word() string { return strings.ToLower(strings.TrimPrefix(s.String(), "SEVERITY_")) }

// Sentence is the condition's text, which says so if it is stale.
func (c *Condition) Sentence() string {
	if c.Stale {
		return "when last heard, " + c.Text
	}
	return c.Text
}

// Condition is what a check that fails or warns means for a daemon, which may be unhealthy or not.
func (c *Check) Condition(unhealthy bool) *Condition {
	condition := &Condition{Code: ConditionCheck, Severity: Severity_SEVERITY_WARNING, Subject: c.Code, Text: c.Text, Advice: c.Advice, Since: c.Since}
	switch {
	case !c.Failing:
		condition.Code = ConditionWarning
	case c.Mount != "":
		condition.Code, condition.Subject = ConditionMount, c.Mount // The check's own text names the mount.
	case c.Disk != "":
		condition.Code, condition.Subject, condition.Text = ConditionDisk, c.Disk, fmt.Sprintf("%s is left out: %s", c.Disk, c.Text)
	case c.Devices:
		condition.Code = ConditionDevices
	case unhealthy:
		condition.Severity = Severity_SEVERITY_FAULT
	}
	return condition
}
