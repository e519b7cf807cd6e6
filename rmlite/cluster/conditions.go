package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/plural"
	"github.com/rung/rung/rmlite/blacklist"
)

const (
	notice  = api.Severity_SEVERITY_NOTICE
	warning = api.Severity_SEVERITY_WARNING
	fault   = api.Severity_SEVERITY_FAULT
)

// conditions lists all that is not as usual about a node, the gravest first.
func (c *Cluster) conditions(n *node) []*api.Condition {
	all := slices.Concat(c.contactConditions(n), n.healthConditions(), c.restrictions(n), c.accountConditions(n))
	for _, condition := range all {
		if condition.Code == api.ConditionDrained {
			condition.Text += "; " + n.remains()
		}
	}
	slices.SortStableFunc(all, func(a, b *api.Condition) int { return cmp.Compare(b.Severity, a.Severity) })
	return all
}

// reasonOf leaves out planned maintenance, whose times a client shows in its reader's time zone.
func reasonOf(conditions []*api.Condition) string {
	var texts []string
	for _, condition := range conditions {
		if condition.Code != api.ConditionMaintenance {
			texts = append(texts, condition.Sentence())
		}
	}
	return strings.Join(texts, "; ")
}

// lastHeard is nil for a node that was linked when an earlier RM stopped, and has been silent since.
func (n *node) lastHeard() *timestamppb.Timestamp {
	if n.link != nil {
		return timestamppb.New(n.link.spoke)
	}
	return n.LastHeard
}

func (c *Cluster) contactConditions(n *node) []*api.Condition {
	if n.link != nil {
		return nil
	}
	silent := &api.Condition{Code: api.ConditionDisconnected, Severity: fault, Since: n.LastHeard, Advice: "Check the host and its agent."}
	switch {
	case n.Lost:
		silent.Code, silent.Text = api.ConditionLost, fmt.Sprintf("silent for over %s", c.config.NodeExpiry)
		if len(n.tasks) > 0 {
			silent.Text += ", with " + plural.Count(len(n.tasks), "attempt") + " waiting for it"
		}
		silent.Advice = fmt.Sprintf("Check the host and its agent, or `rung forget %s` if it is off for good.", n.name)
		if c.drainOf(n) != nil {
			silent.Advice = "Start the host and its agent when the work on it is done. It will still be drained."
		}
	case c.suspectsItself():
		silent.Text, silent.Advice = c.doubtText(), ""
	default:
		silent.Text = fmt.Sprintf("its agent is not connected; its tasks run on, and it is lost after %s of silence", c.config.NodeExpiry)
	}
	return []*api.Condition{silent}
}

// healthConditions are what the node last said of itself. Checks that say the same, as those of one disk do, count once.
func (n *node) healthConditions() (all []*api.Condition) {
	add := func(condition *api.Condition) {
		if !slices.ContainsFunc(all, func(other *api.Condition) bool { return other.Text == condition.Text }) {
			condition.Stale = n.link == nil
			all = append(all, condition)
		}
	}
	unhealthy := n.Offer.GetUnhealthy()
	for _, check := range n.Checks {
		add(check.Condition(unhealthy != ""))
	}
	// The records of the first release have no checks, and its agents do not say which mount a check is about.
	if unhealthy != "" && !slices.ContainsFunc(all, func(other *api.Condition) bool { return other.Severity == fault }) {
		add(&api.Condition{Code: api.ConditionCheck, Severity: fault, Text: unhealthy})
	}
	for _, path := range n.Offer.GetFailingMounts() {
		if !slices.ContainsFunc(n.Checks, func(check *api.Check) bool { return check.Mount == path }) {
			add((&api.Check{Failing: true, Mount: path, Text: fmt.Sprintf("the mount %s is broken", path)}).Condition(false))
		}
	}
	return all
}

// restrictions are the conditions that the RM and its admins have decided.
func (c *Cluster) restrictions(n *node) (all []*api.Condition) {
	for _, drain := range c.drainsInForce(n) {
		all = append(all, &api.Condition{
			Code: api.ConditionDrained, Severity: notice, Since: drain.Start,
			Text:   fmt.Sprintf("drained by %s: %s", drain.By, cmp.Or(drain.Reason, "no reason given")),
			Advice: fmt.Sprintf("It takes no new work until `rung resume %s`.", n.name),
		})
	}
	for _, drain := range n.Maintenance {
		if !c.passed(drain.Start) {
			all = append(all, &api.Condition{
				Code: api.ConditionMaintenance, Severity: notice,
				Text: fmt.Sprintf("maintenance is planned from %s by %s: %s",
					drain.Start.AsTime().Format("2006-01-02 15:04 MST"), drain.By, cmp.Or(drain.Reason, "no reason given")),
				Advice: fmt.Sprintf("`rung resume --planned %s` cancels it.", n.name),
			})
		}
	}
	if code := verdictCodes[n.verdict.State]; code != "" {
		condition := &api.Condition{
			Code: code, Severity: warning, Text: n.verdict.Reason, Advice: fmt.Sprintf("`rung pardon %s` clears the evidence.", n.name),
		}
		if n.verdict.State == blacklist.Barred {
			condition.Severity = fault
		}
		all = append(all, condition)
	}
	return all
}

var verdictCodes = map[blacklist.State]string{
	blacklist.Barred: api.ConditionBlacklisted, blacklist.Probation: api.ConditionProbation, blacklist.Throttled: api.ConditionThrottled,
}

// tellRestrictions sends a node its restrictions if they have changed on its link.
func (c *Cluster) tellRestrictions(n *node) {
	if n.link == nil {
		return
	}
	equal := func(a, b *api.Condition) bool { return proto.Equal(a, b) }
	if restrictions := c.restrictions(n); !slices.EqualFunc(restrictions, n.link.restrictions, equal) {
		n.link.restrictions = restrictions
		c.orders(n.link).Restrictions = &api.Restrictions{Conditions: restrictions}
	}
}

func (n *node) remains() string {
	var left []string
	if len(n.tasks) > 0 {
		left = append(left, plural.Count(len(n.tasks), "attempt"))
	}
	if jobs := len(n.keptJobs()); jobs > 0 {
		left = append(left, "the directories of "+plural.Count(jobs, "job"))
	}
	if len(left) == 0 {
		return "it is empty"
	}
	return "it still holds " + strings.Join(left, " and ")
}

func (c *Cluster) accountConditions(n *node) []*api.Condition {
	usual := c.usualAccount()
	if usual == n.Hello.AccountUid {
		return nil
	}
	return []*api.Condition{{
		Code: api.ConditionAccount, Severity: warning, Advice: "Give the tasks' account one uid on all nodes.",
		Text: fmt.Sprintf("its tasks run as uid %d but most nodes' as %d, so their files on shared mounts have different owners", n.Hello.AccountUid, usual),
	}}
}

func (c *Cluster) usualAccount() (usual uint32) {
	most := 0
	for uid, count := range c.accounts {
		if count > most || (count == most && uid < usual) {
			usual, most = uid, count
		}
	}
	return usual
}
