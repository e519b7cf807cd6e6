package blacklist

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

const formatVersion = 1

// saved is a node's stored form. A throttle is not in it: a few failures bring that back.
type saved struct {
	Version  int                  `json:"version"`
	Standing Standing             `json:"standing,omitzero"`
	Bars     int                  `json:"bars,omitzero"`
	Since    time.Time            `json:"since,omitzero"`
	Until    time.Time            `json:"until,omitzero"`
	Rate     float64              `json:"rate,omitzero"`
	Grounds  string               `json:"grounds,omitzero"`
	Evidence []Evidence           `json:"evidence,omitempty"`
	Passes   int                  `json:"passes,omitzero"`
	Faults   []savedFault         `json:"faults,omitempty"`
	JobBars  map[uint64]time.Time `json:"job_bars,omitempty"`
	Vouchers []savedVoucher       `json:"vouchers,omitempty"`
}

type savedFault struct {
	Evidence
	Kind           Kind    `json:"kind"`
	Echo           int     `json:"echo,omitzero"`
	Chance         float64 `json:"chance"`
	SuccessesSince int     `json:"successes_since,omitzero"`
}

type savedVoucher struct {
	User string    `json:"user"`
	At   time.Time `json:"at"`
}

// Save returns what should outlive the RM for a node, or nil if there is nothing.
func (l *List) Save(name string) []byte {
	n := l.nodes[name]
	if n == nil || n.standing == Clear && n.sentence.bars+len(n.charge.faults)+len(n.jobBars) == 0 {
		return nil
	}
	s := saved{
		Version: formatVersion, Standing: n.standing, Bars: n.sentence.bars, Since: n.sentence.since, Until: n.sentence.until,
		Rate: n.sentence.rate, Grounds: n.sentence.grounds, Evidence: n.sentence.evidence, Passes: n.passes, JobBars: n.jobBars,
	}
	for _, f := range n.charge.faults {
		s.Faults = append(s.Faults, savedFault{f.Evidence, f.kind, f.echo, f.chance(), nodeSuccessesSince(f)})
	}
	for _, v := range n.vouchers {
		s.Vouchers = append(s.Vouchers, savedVoucher{v.user, v.at})
	}
	data, err := json.Marshal(s)
	if err != nil {
		panic(err) // Only a time past the year 9999 or a NaN could do it.
	}
	return data
}

// Load restores what Save returned, and adds the node if need be. On an error the node is left as it was.
// Add every node before the next Tick, which holds the bars to the cap.
func (l *List) Load(name string, data []byte) error {
	l.AddNode(name)
	if len(data) == 0 || l.config.Mode == Off {
		return nil
	}
	s, err := decode(data)
	if err != nil {
		return fmt.Errorf("the blacklist's record of node %s %w", name, err)
	}
	n := l.nodes[name]
	l.clear(n)
	l.alter(n, func() { n.standing = s.Standing })
	n.passes = s.Passes
	n.sentence = sentence{bars: s.Bars, since: s.Since, until: s.Until, rate: s.Rate, grounds: s.Grounds, evidence: s.Evidence}
	n.sentence.successes = n.successes - s.Passes
	for _, f := range s.Faults {
		n.failures = append(n.failures, &failure{
			Evidence: f.Evidence, kind: f.Kind, node: n, echo: f.Echo, savedChance: f.Chance,
			successes: n.successes - f.SuccessesSince,
		})
	}
	n.charge.faults = slices.Clone(n.failures)
	for i, v := range s.Vouchers {
		n.vouchers[i] = voucher{v.User, v.At}
	}
	for id, until := range s.JobBars {
		l.addJobBar(n, id, until)
	}
	return nil
}

func decode(data []byte) (saved, error) {
	var s saved
	err := json.Unmarshal(data, &s)
	if s.Version > formatVersion {
		return s, fmt.Errorf("has format %d, and this version of Rung reads only %d; run the newer one", s.Version, formatVersion)
	}
	if err != nil {
		return s, fmt.Errorf("is damaged: %w", err)
	}
	badChance := slices.ContainsFunc(s.Faults, func(f savedFault) bool { return f.Chance < leastChance || f.Chance > 1 })
	if s.Version < 1 || badChance || len(s.Vouchers) > 2 || !slices.Contains([]Standing{Clear, Probation, Barred}, s.Standing) {
		return s, errors.New("is damaged: a value is out of range")
	}
	return s, nil
}
