package blacklist

import (
	"cmp"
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

// Config holds the blacklist's settings.
type Config struct {
	Mode Mode `yaml:"mode"`
	// Odds against chance that a bar needs, multiplied by the number of nodes: a larger cluster gives chance more tries.
	Odds float64 `yaml:"odds"`
	// ClusterCap is the largest share of the nodes that is barred.
	ClusterCap float64 `yaml:"cluster_cap"`
	// FirstBar grows with each further bar, up to LongestBar.
	FirstBar   time.Duration `yaml:"first_bar"`
	LongestBar time.Duration `yaml:"longest_bar"`
	// FirstPause grows with each further failure, up to LongestPause.
	FirstPause   time.Duration `yaml:"first_pause"`
	LongestPause time.Duration `yaml:"longest_pause"`
}

// RetiredKeys are the first release's settings that no longer mean anything.
func (Config) RetiredKeys() []string {
	return []string{
		"faults", "half_life", "vouch", "job_cap", "job_bar", "bar_growth", "forgive",
		"probation_tasks", "probation_successes", "probation_odds", "throttle_after", "quick",
	}
}

// DefaultConfig returns the settings that apply where the admin gives none.
func DefaultConfig() Config {
	return Config{
		Mode: Enforce, Odds: 1e6, ClusterCap: 0.5,
		FirstBar: time.Hour, LongestBar: 7 * 24 * time.Hour, FirstPause: time.Second, LongestPause: 5 * time.Minute,
	}
}

// Validate names the first setting that is out of range.
func (c Config) Validate() error {
	return cmp.Or(
		yamlfile.Require(c.Mode == Enforce || c.Mode == Observe || c.Mode == Off, "mode", fmt.Sprintf("%q is not enforce, observe or off", c.Mode)),
		yamlfile.Require(c.Odds >= 10, "odds", "must be at least 10"),
		yamlfile.Require(c.ClusterCap >= 0 && c.ClusterCap <= 0.9, "cluster_cap", "must be a share of the nodes from 0 to 0.9, such as 0.25"),
		yamlfile.Require(c.FirstBar > 0, "first_bar", "must be longer than 0s"),
		yamlfile.Require(c.LongestBar >= c.FirstBar, "longest_bar", fmt.Sprintf("must be at least first_bar, which is %s", c.FirstBar)),
		yamlfile.Require(c.FirstPause > 0, "first_pause", "must be longer than 0s"),
		yamlfile.Require(c.LongestPause >= c.FirstPause, "longest_pause", fmt.Sprintf("must be at least first_pause, which is %s", c.FirstPause)),
	)
}
