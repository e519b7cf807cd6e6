package blacklist

import (
	"fmt"
	"time"

	"github.com/rung/rung/internal/yamlfile"
)

// Mode says what is done with a verdict.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce"
	Observe Mode = "observe" // verdicts are reached and shown, but keep no work off a node
	Off     Mode = "off"
)

// Config holds every threshold of the blacklist.
type Config struct {
	Mode Mode `yaml:"mode"`

	// Faults is the least number of faults that bars a node, for a job or for everyone.
	Faults int `yaml:"faults"`
	// Odds against chance that the faults must reach, multiplied by the number of nodes: a larger
	// cluster gives chance more tries.
	Odds float64 `yaml:"odds"`
	// HalfLife is the age at which a fault has lost half of its weight.
	HalfLife time.Duration `yaml:"half_life"`
	// Vouch is how long a user's success on a node stops any other one user from barring or throttling it.
	Vouch time.Duration `yaml:"vouch"`

	// ClusterCap is the largest share of the nodes that is barred for everyone.
	ClusterCap float64 `yaml:"cluster_cap"`
	// JobCap is the largest share of the nodes that is barred for one job, but at least one of two or more.
	JobCap float64 `yaml:"job_cap"`

	// JobBar is the length of a bar for one job.
	JobBar time.Duration `yaml:"job_bar"`
	// FirstBar is the length of a node's first bar for everyone.
	FirstBar time.Duration `yaml:"first_bar"`
	// BarGrowth multiplies the length of each further bar, up to LongestBar.
	BarGrowth  float64       `yaml:"bar_growth"`
	LongestBar time.Duration `yaml:"longest_bar"`
	// Forgive is how long a node must stay clear for one of its earlier bars to be forgotten.
	Forgive time.Duration `yaml:"forgive"`

	// ProbationTasks is how many attempts a node on probation runs at once. Each success allows one more.
	ProbationTasks int `yaml:"probation_tasks"`
	// ProbationSuccesses in a row end a probation.
	ProbationSuccesses int `yaml:"probation_successes"`
	// ProbationOdds against chance bar a node on probation again.
	ProbationOdds float64 `yaml:"probation_odds"`

	// ThrottleAfter quick failures in a row pause a node.
	ThrottleAfter int `yaml:"throttle_after"`
	// Quick is the longest that a quick failure runs, and the longest gap after one whose task is not retried.
	Quick time.Duration `yaml:"quick"`
	// FirstPause grows fourfold with each further failure, up to LongestPause.
	FirstPause   time.Duration `yaml:"first_pause"`
	LongestPause time.Duration `yaml:"longest_pause"`
}

// DefaultConfig returns the settings that apply where the admin gives none.
func DefaultConfig() Config {
	return Config{
		Mode:   Enforce,
		Faults: 4, Odds: 1e6, HalfLife: 6 * time.Hour, Vouch: 24 * time.Hour,
		ClusterCap: 0.5, JobCap: 0.25,
		JobBar: 10 * time.Minute, FirstBar: time.Hour, BarGrowth: 24, LongestBar: 7 * 24 * time.Hour, Forgive: 24 * time.Hour,
		ProbationTasks: 1, ProbationSuccesses: 20, ProbationOdds: 20,
		ThrottleAfter: 4, Quick: 10 * time.Second, FirstPause: time.Second, LongestPause: 5 * time.Minute,
	}
}

// Validate names the first setting that is out of range.
func (c Config) Validate() error {
	const positive, share = "must be longer than 0s", "must be a share of the nodes from 0 to 0.9, such as 0.25"
	count := fmt.Sprintf("must be from 1 to %d", keptFailures)
	for _, rule := range []struct {
		key    string
		holds  bool
		reason string
	}{
		{"mode", c.Mode == Enforce || c.Mode == Observe || c.Mode == Off, fmt.Sprintf("%q is not enforce, observe or off", c.Mode)},
		{"faults", c.Faults >= 1 && c.Faults <= keptFailures, count},
		{"odds", c.Odds >= 10, "must be at least 10"},
		{"half_life", c.HalfLife > 0, positive},
		{"vouch", c.Vouch > 0, positive},
		{"cluster_cap", c.ClusterCap >= 0 && c.ClusterCap <= 0.9, share},
		{"job_cap", c.JobCap >= 0 && c.JobCap <= 0.9, share},
		{"job_bar", c.JobBar > 0, positive},
		{"first_bar", c.FirstBar > 0, positive},
		{"bar_growth", c.BarGrowth >= 1, "must be at least 1"},
		{"longest_bar", c.LongestBar >= c.FirstBar, fmt.Sprintf("must be at least first_bar, which is %s", c.FirstBar)},
		{"forgive", c.Forgive > 0, positive},
		{"probation_tasks", c.ProbationTasks >= 1, "must be at least 1"},
		{"probation_successes", c.ProbationSuccesses >= 1, "must be at least 1"},
		{"probation_odds", c.ProbationOdds >= 10, "must be at least 10"},
		{"throttle_after", c.ThrottleAfter >= 1 && c.ThrottleAfter <= keptFailures, count},
		{"quick", c.Quick > 0, positive},
		{"first_pause", c.FirstPause > 0, positive},
		{"longest_pause", c.LongestPause >= c.FirstPause, fmt.Sprintf("must be at least first_pause, which is %s", c.FirstPause)},
	} {
		if !rule.holds {
			return &yamlfile.Invalid{Path: rule.key, Reason: rule.reason}
		}
	}
	return nil
}
