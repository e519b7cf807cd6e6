package cli

import (
	"github.com/rung/rung/api"
)

type conditionJSON struct {
	Code     string   `json:"code"`
	Severity string   `json:"severity"`
	Subject  string   `json:"subject,omitempty"`
	Text     string   `json:"text"`
	Advice   string   `json:"advice,omitempty"`
	Since    timeJSON `json:"since"`
	Stale    bool     `json:"stale,omitempty"`
}

func conditionToJSON(c *api.Condition) conditionJSON {
	return conditionJSON{c.Code, c.Severity.Word(), c.Subject, c.Text, c.Advice, timeToJSON(c.Since), c.Stale}
}

// troubled reports whether a node belongs in a list of those to look at.
func troubled(node *api.Node) bool {
	return node.GetState() != api.NodeState_NODE_STATE_READY || node.GetNeedsAttention()
}

// describeConditions leaves maintenance to showDrains, which gives its times in the reader's zone.
func describeConditions(conditions []*api.Condition) (lines []string) {
	for _, c := range conditions {
		if c.Code == api.ConditionMaintenance {
			continue
		}
		lines = append(lines, "  "+safe(c.Severity.Word()+": "+c.Code+after(" ", c.Subject)+after(", since ", clock(c.Since))+": "+c.Sentence()))
		if c.Advice != "" {
			lines = append(lines, "    "+safe(c.Advice))
		}
	}
	return lines
}
