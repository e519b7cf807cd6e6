package importer

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	everyone = "*"
	// maxDepth bounds how deep queues nest.
	maxDepth = 16
	// leastWeight is for a queue that YARN gives nothing until the others are satisfied. In Rung a weight of 0 means 1.
	leastWeight = 0.001
)

// queue is one of Rung's. Its unexported fields are what YARN says of it.
type queue struct {
	Name           string        `yaml:"name"`
	Weight         float64       `yaml:"weight,omitempty"`
	Guarantee      room          `yaml:"guarantee,omitempty,flow"`
	GuaranteeShare float64       `yaml:"guarantee_share,omitempty"`
	Cap            room          `yaml:"cap,omitempty,flow"`
	CapShare       float64       `yaml:"cap_share,omitempty"`
	UserCap        room          `yaml:"user_cap,omitempty,flow"`
	UserCapShare   float64       `yaml:"user_cap_share,omitempty"`
	Users          *[]string     `yaml:"users,omitempty,flow"`
	DefaultTime    time.Duration `yaml:"default_time,omitempty"`
	MaxTime        time.Duration `yaml:"max_time,omitempty"`
	State          string        `yaml:"state,omitempty"`
	Queues         []*queue      `yaml:"queues,omitempty"`

	// path begins with "root".
	path string
	// restricted is set if it says who may submit. Those who may administer it may submit too.
	restricted bool
	admitted   []string
}

// room leaves unstated what is zero.
type room struct {
	CPU    float64   `yaml:"cpu,omitempty"`
	Memory megabytes `yaml:"memory,omitempty"`
	GPUs   int       `yaml:"gpus,omitempty"`
}

type defaultQueue struct {
	Users []string `yaml:"users,flow"`
	Queue string   `yaml:"queue"`
}

func (q *queue) child(name string) (*queue, error) {
	if strings.Count(q.path, ".") >= maxDepth {
		return nil, fmt.Errorf("queues nest more than %d deep at %s", maxDepth, q.path)
	}
	if name == "" || strings.Contains(name, ".") {
		return nil, fmt.Errorf("%s has a queue named %.40q; a name is not empty, and has no dot", q.path, name)
	}
	child := &queue{Name: name, path: q.path + "." + name}
	q.Queues = append(q.Queues, child)
	return child, nil
}

// accessList reads Hadoop's "user,user group,group".
func accessList(text string) []string {
	if strings.TrimSpace(text) == everyone {
		return []string{everyone}
	}
	users, groups, _ := strings.Cut(text, " ")
	list := commaList(users)
	for _, group := range commaList(groups) {
		list = append(list, "@"+group)
	}
	return list
}

func (q *queue) maySubmit(list string) {
	q.restricted, q.admitted = true, append(q.admitted, accessList(list)...)
}

func (q *queue) mayAdminister(list string) {
	q.admitted = append(q.admitted, slices.DeleteFunc(accessList(list), func(name string) bool { return name == everyone })...)
}

// admit gives each leaf all whom it or a queue above it admits, since YARN asks for any level and Rung for every one.
// It reports whether some queue is not open to all.
func (q *queue) admit(restricted bool, above []string) (some bool) {
	restricted, admitted := restricted || q.restricted, append(slices.Clone(above), q.admitted...)
	for _, child := range q.Queues {
		some = child.admit(restricted, admitted) || some
	}
	if len(q.Queues) == 0 && restricted && !slices.Contains(admitted, everyone) {
		slices.Sort(admitted)
		q.Users = new(append([]string{}, slices.Compact(admitted)...))
		return true
	}
	return some
}

// finishQueues takes the queues beneath YARN's root.
func (im *importer) finishQueues(root *queue, site *settings, file string) {
	enforced := strings.EqualFold(site.text("yarn.acl.enable"), "true") && root.restricted
	if root.admit(false, nil) && !enforced {
		im.leave(file, "access lists", "Rung enforces them as they are written, though YARN does so only with yarn.acl.enable and lists on the root queue")
	}
	for _, q := range root.Queues {
		q.State = cmp.Or(root.State, q.State)
	}
	im.rm.Scheduling.Queues = root.Queues
}

// leaf finds a queue that takes jobs, by its path or by a last name that no other has, and returns its name in Rung.
func (q *queue) leaf(name string) (full string, found bool) {
	var matches []string
	var visit func(*queue)
	visit = func(q *queue) {
		if len(q.Queues) == 0 && (q.path == name || q.path == "root."+name || q.Name == name) {
			matches = append(matches, strings.TrimPrefix(q.path, "root."))
		}
		for _, child := range q.Queues {
			visit(child)
		}
	}
	visit(q)
	if slices.Contains(matches, name) {
		return name, true
	} else if len(matches) == 1 {
		return matches[0], true
	}
	return "", false
}

// share rounds a fraction down, so that children's shares stay within their parent's.
func share(fraction float64) float64 { return math.Floor(fraction*1e6+1e-6) / 1e6 }
