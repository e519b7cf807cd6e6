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
// The keys are the first release's, so some differ from the fields' names.
type saved struct {
	Version   int                  `json:"version"`
	State     State                `json:"standing,omitzero"`
	Bars      int                  `json:"bars,omitzero"`
	Since     time.Time            `json:"since,omitzero"`
	Until     time.Time            `json:"until,omitzero"`
	Grounds   string               `json:"grounds,omitzero"`
	Evidence  []Evidence           `json:"evidence,omitempty"`
	Passes    int                  `json:"passes,omitzero"`
	Successes int                  `json:"probation_successes,omitzero"` // the first release stored only Passes
	Faults    []savedFault         `json:"faults,omitempty"`
	Jobs      map[uint64]time.Time `json:"job_bars,omitempty"`
	Users     map[string]time.Time `json:"user_bars,omitempty"`
	Active    []lastSuccess        `json:"vouchers,omitempty"`
}

type savedFault struct {
	Evidence
	Chance         float64 `json:"chance"`
	SuccessesSince int     `json:"successes_since,omitzero"`
}

// Save returns what should outlive the RM for a node, or nil if there is nothing.
func (l *List) Save(name string) []byte {
	n := l.nodes[name]
	if n == nil || n.state == Clear && n.bar.count+len(n.charge.faults)+len(n.held) == 0 {
		return nil
	}
	s := saved{
		Version: formatVersion, State: n.state, Bars: n.bar.count, Since: n.bar.since, Until: n.bar.until,
		Grounds: n.bar.grounds, Evidence: n.bar.evidence, Passes: n.passes, Successes: n.bar.successes, Active: l.users[:],
		Faults: make([]savedFault, len(n.charge.faults)), Jobs: map[uint64]time.Time{}, Users: map[string]time.Time{},
	}
	successes := 0
	for i, f := range slices.Backward(n.charge.faults) {
		successes += f.successes
		s.Faults[i] = savedFault{f.Evidence, f.chance, successes}
	}
	for w, until := range n.held {
		if w.User != "" {
			s.Users[w.User] = until
		} else {
			s.Jobs[w.Job] = until
		}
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
	if len(data) == 0 {
		return nil
	}
	n := l.nodes[name]
	if l.config.Mode == Off {
		l.touch(n) // so that the stored record is erased
		return nil
	}
	s, err := decode(data)
	if err != nil {
		return fmt.Errorf("the blacklist's record of node %s %w", name, err)
	}
	l.reset(n, s.State, bar{
		count: s.Bars, since: s.Since, until: s.Until, grounds: s.Grounds, evidence: s.Evidence, successes: max(s.Successes, s.Passes),
	})
	n.passes, n.failures = s.Passes, make([]*failure, len(s.Faults))
	later := 0
	for i, f := range slices.Backward(s.Faults) {
		n.failures[i] = &failure{Evidence: f.Evidence, estimate: estimate{chance: f.Chance}, started: f.At, successes: max(0, f.SuccessesSince-later)}
		later = f.SuccessesSince
	}
	n.charge.faults = slices.Clone(n.failures)
	active := slices.Concat(s.Active, l.users[:]) // Each node's record was saved at a time of its own.
	slices.SortStableFunc(active, func(a, b lastSuccess) int { return a.At.Compare(b.At) })
	l.users = [2]lastSuccess{}
	for _, success := range active {
		l.noteUser(success)
	}
	for job, until := range s.Jobs {
		l.hold(n, Witness{Job: job}, until)
	}
	for user, until := range s.Users {
		l.hold(n, Witness{User: user}, until)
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
	if s.Version < 1 || badChance || !slices.Contains([]State{Clear, Probation, Barred}, s.State) {
		return s, errors.New("is damaged: a value is out of range")
	}
	return s, nil
}
