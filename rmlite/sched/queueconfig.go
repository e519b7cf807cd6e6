package sched

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/yamlfile"
)

// QueueConfig describes one queue. What it sets also holds for the queues beneath it. Only a queue with none beneath
// it takes jobs.
type QueueConfig struct {
	// Name is its own. Its full name has those of the queues above it in front, joined with dots.
	Name string `yaml:"name"`
	// Weight is 1 if it is left out. It counts among the queues of one parent.
	Weight float64 `yaml:"weight"`
	// In Guarantee, a resource that is zero is not stated.
	Guarantee resource.Room `yaml:"guarantee"`
	Cap       resource.Cap  `yaml:"cap"`
	// UserCap bounds what each user holds in the queue and those beneath it together.
	UserCap resource.Cap `yaml:"user_cap"`
	// Each of these stands in place of the amount of the same name, as a fraction of the whole cluster. Zero is none.
	GuaranteeShare float64 `yaml:"guarantee_share"`
	CapShare       float64 `yaml:"cap_share"`
	UserCapShare   float64 `yaml:"user_cap_share"`
	// Users may submit to the queue. If it is nil anyone may, and if it is empty nobody.
	Users []string `yaml:"users" people:"users"`
	// DefaultTime is the time limit of a task that states none, and MaxTime the longest that one may state.
	DefaultTime time.Duration `yaml:"default_time"`
	MaxTime     time.Duration `yaml:"max_time"`
	// Its tasks run only on nodes that one of Nodes names, if there are any, and that have the labels in Constraints.
	Nodes       []string          `yaml:"nodes"`
	Constraints map[string]string `yaml:"constraints"`
	State       State             `yaml:"state"`
	// PreemptUsersAfter takes the place of the setting of that name for the whole cluster.
	PreemptUsersAfter *Wait         `yaml:"preempt_users_after"`
	Queues            []QueueConfig `yaml:"queues"`
}

// DefaultQueueRule gives some users the queue for their jobs that name none.
type DefaultQueueRule struct {
	Users []string `yaml:"users" people:"users"`
	Queue string   `yaml:"queue"`
}

// State says whether a queue takes jobs and starts tasks. The zero State is Open.
type State int

// The states of a queue.
const (
	Open State = iota
	// Paused takes jobs, and starts none of their tasks but cleanups.
	Paused
	// Closed takes no job, and runs those that it has.
	Closed
)

var stateNames = []string{Open: "open", Paused: "paused", Closed: "closed"}

func (s State) String() string { return stateNames[s] }

// UnmarshalText reads a state by its name.
func (s *State) UnmarshalText(text []byte) error {
	at := slices.Index(stateNames, strings.ToLower(string(text)))
	if at < 0 {
		return fmt.Errorf("%.40q is not a state; write open, paused (takes jobs, starts no task) or closed (takes no job, runs those it has)", text)
	}
	*s = State(at)
	return nil
}

// Wait is a duration that may be Never.
type Wait time.Duration

// Never is a wait that does not end.
const Never Wait = math.MaxInt64

func (w Wait) String() string {
	if w == Never {
		return "never"
	}
	return time.Duration(w).String()
}

// UnmarshalText reads a duration, or "never" or "off".
func (w *Wait) UnmarshalText(text []byte) error {
	if word := strings.ToLower(string(text)); word == "never" || word == "off" {
		*w = Never
		return nil
	}
	wait, err := yamlfile.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%w, or never", err)
	}
	*w = Wait(wait)
	return nil
}

// QueueEntry is a queue's configuration with its place in the file.
type QueueEntry struct {
	QueueConfig
	// FullName is what jobs call it, and Key where it stands, such as "queues.1.queues.0".
	FullName, Key string
	Parent        *QueueEntry
}

// AllQueues yields every queue, each before those beneath it.
func (c Config) AllQueues() iter.Seq[*QueueEntry] {
	return func(yield func(*QueueEntry) bool) { yieldQueues(c.Queues, nil, yield) }
}

func yieldQueues(queues []QueueConfig, parent *QueueEntry, yield func(*QueueEntry) bool) bool {
	for i, q := range queues {
		entry := &QueueEntry{q, q.Name, fmt.Sprint("queues.", i), parent}
		if parent != nil {
			entry.FullName, entry.Key = parent.FullName+"."+q.Name, parent.Key+"."+entry.Key
		}
		if !yield(entry) || !yieldQueues(q.Queues, entry, yield) {
			return false
		}
	}
	return true
}

func (c Config) validateQueues() error {
	seen := map[string]*QueueEntry{}
	for q := range c.AllQueues() {
		if seen[q.FullName] != nil {
			return invalid(q.Key+".name", "two queues are named %q; rename or remove one", q.FullName)
		}
		seen[q.FullName] = q
		if err := cmp.Or(q.validateValues(), q.validateTimes(), q.validateRoom()); err != nil {
			return yamlfile.Under(q.Key, err)
		}
	}
	if len(seen) == 0 {
		seen[DefaultQueue] = &QueueEntry{}
	}
	for i, rule := range c.DefaultQueues {
		switch key, q := fmt.Sprint("default_queues.", i), seen[rule.Queue]; {
		case len(rule.Users) == 0:
			return invalid(key+".users", `lists nobody; name users or @groups, or "*" for everyone`)
		case q == nil:
			return invalid(key+".queue", "there is no queue %q; give a queue's full name, such as parent.child", rule.Queue)
		case len(q.Queues) > 0:
			return invalid(key+".queue", "queue %q has queues beneath it, so it takes no jobs; name one of those", rule.Queue)
		}
	}
	return nil
}

func (q *QueueEntry) validateValues() error {
	const negative = "is negative; leave out what you do not limit"
	switch {
	case strings.TrimSpace(q.Name) == "":
		return invalid("name", "is missing; give each queue a name")
	case !(q.Weight >= 0) || math.IsInf(q.Weight, 0):
		return invalid("weight", "is %v; write a number above 0", q.Weight)
	case q.Nodes != nil && len(q.Nodes) == 0:
		return invalid("nodes", "lists no node; remove the key to use all, or write `state: paused` to use none")
	}
	if _, err := readNodeNames(q.Nodes); err != nil {
		return invalid("nodes", "%v", err)
	}
	for _, amount := range []struct {
		key   string
		limit resource.Limit
		share float64
	}{
		{"guarantee", q.Guarantee.AsLimit(), q.GuaranteeShare}, {"cap", q.Cap.Limit(), q.CapShare}, {"user_cap", q.UserCap.Limit(), q.UserCapShare},
	} {
		switch {
		case amount.limit.Room().Negative():
			return invalid(amount.key, negative)
		case !(amount.share >= 0 && amount.share <= 1):
			return invalid(amount.key+"_share", "is %v; write a fraction of the cluster from 0 to 1, such as 0.25", amount.share)
		case amount.share > 0 && amount.limit != resource.Limit{}:
			return invalid(amount.key+"_share", "stands in place of `%s`; keep one of the two", amount.key)
		}
	}
	return nil
}

func (q *QueueEntry) validateTimes() error {
	for above := q; above != nil; above = above.Parent {
		switch longest := above.MaxTime; {
		case longest > 0 && q.DefaultTime > longest:
			return invalid("default_time", "is %s, above the max_time of %s of queue %q; lower it or raise that", q.DefaultTime, longest, above.FullName)
		case longest > 0 && q.MaxTime > longest:
			return invalid("max_time", "is %s, above the %s of queue %q; lower it or raise that", q.MaxTime, longest, above.FullName)
		}
	}
	return nil
}

// promised is what the queues are guaranteed together, in amounts and in shares.
func promised(queues []QueueConfig) (room resource.Room, share float64) {
	for _, q := range queues {
		roomBeneath, shareBeneath := promised(q.Queues)
		room, share = room.Add(q.Guarantee.Max(roomBeneath)), share+max(q.GuaranteeShare, shareBeneath)
	}
	return room, share
}

// exceeds compares two shares, of which one is a sum of decimal fractions. A limit of zero is none.
func exceeds(share, limit float64) bool { return limit > 0 && share > limit+1e-9 }

func (q *QueueEntry) validateRoom() error {
	const tooMuch = "the queues beneath %q are guaranteed %s together, but it %s %s; lower theirs or raise its own"
	switch room, share := promised(q.Queues); {
	case !q.Cap.Limit().Allows(q.Guarantee):
		return invalid("guarantee", "queue %q is guaranteed %s but capped at %s; lower the guarantee or raise the cap",
			q.FullName, q.Guarantee.AsLimit(), q.Cap.Limit())
	case exceeds(q.GuaranteeShare, q.CapShare):
		return invalid("guarantee_share", "queue %q is guaranteed %s but capped at %s; lower the guarantee or raise the cap",
			q.FullName, percent(q.GuaranteeShare), percent(q.CapShare))
	case !q.Guarantee.AsLimit().Allows(room):
		return invalid("guarantee", tooMuch, q.FullName, room.AsLimit(), "is guaranteed", q.Guarantee.AsLimit())
	case !q.Cap.Limit().Allows(room):
		return invalid("cap", tooMuch, q.FullName, room.AsLimit(), "is capped at", q.Cap.Limit())
	case exceeds(share, q.GuaranteeShare):
		return invalid("guarantee_share", tooMuch, q.FullName, percent(share), "is guaranteed", percent(q.GuaranteeShare))
	case exceeds(share, q.CapShare):
		return invalid("cap_share", tooMuch, q.FullName, percent(share), "is capped at", percent(q.CapShare))
	}
	return nil
}
