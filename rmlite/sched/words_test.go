package sched

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/internal/resource"
)

func says(t *testing.T, got, words string) {
	t.Helper()
	if !strings.Contains(got, words) {
		t.Errorf("got %q, want it to say %q", got, words)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for words, edit := range map[string]func(*Config){
		"<nil>":                     func(*Config) {},
		"gather_after: is -1s":      func(c *Config) { c.GatherAfter = -time.Second },
		"master_share: is 1":        func(c *Config) { c.MasterShare = 1 },
		"backlog: is -1":            func(c *Config) { c.Backlog = -1 },
		"queues.0.name: is missing": func(c *Config) { c.Queues[0].Name = " " },
		"queues.0.weight: is NaN":   func(c *Config) { c.Queues[0].Weight = math.NaN() },
		"queues.1.name: two queues": func(c *Config) { c.Queues = append(c.Queues, c.Queues[0]) },
		"but capped at 1 CPU;":      func(c *Config) { c.Queues[0].Guarantee, c.Queues[0].Cap.CPU = cores(2), new(resource.Core) },
	} {
		config := DefaultConfig()
		edit(&config)
		says(t, fmt.Sprint(config.Validate()), words)
	}
}

func TestAQueueIsChosenOrRefusedWithTheAlternatives(t *testing.T) {
	s := New(withQueues(
		QueueConfig{Name: "prod", Users: []string{"ann", "cy"}}, QueueConfig{Name: DefaultQueue, Users: []string{"ann", "bob"}},
	))
	for _, c := range [][3]string{
		{"ann", "", "default<nil>"},
		{"cy", "", "prod<nil>"},
		{"ann", "prod", "prod<nil>"},
		{"bob", "prod", `may not submit to queue "prod"; use one of: default`},
		{"ann", "nope", `there is no queue "nope"; use one of: prod, default`},
		{"eve", "", "may not submit to any queue"},
	} {
		queue, err := s.QueueFor(c[0], nil, c[1])
		says(t, fmt.Sprint(queue, err), c[2])
	}
}

func TestWhatCanNeverRunIsRefusedInNumbers(t *testing.T) {
	config := withQueues(QueueConfig{Name: DefaultQueue}, QueueConfig{Name: "tiny", Cap: capAt(resource.Room{CPU: 2000})})
	want(t, "with no node", New(config).CouldFit(work("ann", 999)), nil)
	w := newWorld(t, config, 1, cores(22))
	w.change(0, func(n *Node) { n.Mounts, n.Accepts = []string{"/data/"}, AcceptsNothing })
	for words, edit := range map[string]func(*Ask){
		"<nil>": func(a *Ask) { a.Mounts = []string{"/data", "/data/sets"} },
		"asks for 64GiB; the largest node offers 22GiB": func(a *Ask) { a.Size.Memory = 64 * resource.GiB },
		"asks for 23 CPU; the largest node offers 22":   func(a *Ask) { a.Size.CPU = 23000 },
		`node "n9", which is not in the cluster`:        func(a *Ask) { a.Node = "n9" },
		`the labels "disk=ssd"`:                         func(a *Ask) { a.Labels = map[string]string{"disk": "ssd"} },
		`mounts "/database"`:                            func(a *Ask) { a.Mounts = []string{"/database"} },
		`mounts "/data/../etc"`:                         func(a *Ask) { a.Mounts = []string{"/data/../etc"} },
		"have room for 22":                              func(a *Ask) { a.Gang = 23 },
		`1GiB; queue "tiny" is capped at 2 CPU`:         func(a *Ask) { a.Gang, a.Queue = 3, "tiny" },
		`3GiB; queue "tiny" is capped at 2 CPU`:         func(a *Ask) { a.Size, a.Queue = cores(3), "tiny" },
		"leaves its tasks none":                         func(a *Ask) { *a = master("ann", 22) },
		"leaves its tasks nothing under":                func(a *Ask) { *a = master("ann", 2); a.Queue = "tiny" },
	} {
		ask := work("ann", 1)
		edit(&ask)
		says(t, fmt.Sprint(w.CouldFit(ask)), words)
	}
}

func TestACleanupTooLargeOrLongForTheReserveIsKnown(t *testing.T) {
	large, long := cleanup("ann"), cleanup("ann")
	large.Size, long.TimeLimit = cores(1), time.Hour
	for nodes := range 2 {
		w := newWorld(t, DefaultConfig(), nodes, cores(2))
		got := [3]bool{w.NeedsOrdinaryRoom(cleanup("ann")), w.NeedsOrdinaryRoom(large), w.NeedsOrdinaryRoom(long)}
		want(t, "default, large, long", got, [3]bool{false, true, true})
	}
}

func TestAWaitIsExplainedInNumbers(t *testing.T) {
	w := newWorld(t, withQueues(
		QueueConfig{Name: DefaultQueue}, QueueConfig{Name: "tiny", Cap: capAt(cores(1))}, QueueConfig{Name: "prod", Guarantee: cores(2)},
	), 3, cores(2))
	w.change(2, func(n *Node) { n.Accepts = AcceptsCleanup })
	explain := func(ask Ask, count int) string { return w.Explain(w.submit(ask, count, forever).Demand, w.now) }
	few := work("ann", 1)
	few.MaxRunning = 1
	says(t, explain(movable("cy", 1.5), 2), "application masters hold 1.5 CPU and 1.5GiB and may hold 50% of the cluster's 4 CPU")
	says(t, explain(inQueue("tiny", 1), 2), `queue "tiny" is capped at 1 CPU and 1GiB and uses 1 CPU and 1GiB`)
	says(t, explain(few, 2), "it has 1 task running and may run 1 at once")
	says(t, explain(gang("bob", 2, 0.5), 2), "for each of 2 members at once, and there is room for 1")
	says(t, explain(inQueue("prod", 2), 1), "below its guarantee of 2 CPU and 2GiB and takes room back in 15s")
	says(t, explain(work("ann", 1), 5), "of 3 nodes: 1 too small beside the application masters there, 1 short of CPU and memory, 1 not taking work")
	says(t, explain(work("ann", 1), 1), `user "ann" holds 16.7% of the cluster and queue "default" holds 41.7%; `+
		"ahead of it in the queue: 1 user holding no more, with past use counted; ahead of it from the same user: 5 tasks of older")
}
