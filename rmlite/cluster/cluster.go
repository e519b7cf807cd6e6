// Package cluster is the RM's deciding code: the state of every unfinished job and every node, and the rules that
// change it. It does no I/O and reads no clock. Events go in through methods, and Flush gives out what must be stored
// and, once that is durable, sent. One goroutine owns a Cluster.
//
// A task's way through it: submit.go, job.go, stage.go, place.go, then report.go and settle.go on the way back.
package cluster

import (
	"time"

	"github.com/google/btree"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/rmlite/blacklist"
	"github.com/rung/rung/rmlite/forecast"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/sched"
)

// Config holds the settings that decisions depend on.
type Config struct {
	// NodeExpiry is the silence after which a node is lost.
	NodeExpiry time.Duration
	// TaskLease is how long the RM waits for a silent node where giving up sooner would do harm: see outage.go.
	TaskLease time.Duration
	// MaxQueuedJobs is the most unfinished jobs that one user may have.
	MaxQueuedJobs int
	// NamesGroups is set if some setting depends on which groups a user is in.
	NamesGroups bool
	Keys        Keys
	// FirstPort and LastPort bound the ports that tasks are allotted.
	FirstPort, LastPort uint32
	Scheduling          sched.Config
	Blacklist           blacklist.Config
}

// DefaultConfig returns the settings of a cluster that states none.
func DefaultConfig() Config {
	return Config{
		NodeExpiry:    30 * time.Second,
		TaskLease:     10 * time.Minute,
		MaxQueuedJobs: 100_000,
		FirstPort:     20000,
		LastPort:      29999,
		Scheduling:    sched.DefaultConfig(),
		Blacklist:     blacklist.DefaultConfig(),
	}
}

// Cluster is the state that one leader holds in memory. The code calls a job or task hot while it is there.
type Cluster struct {
	config   Config
	epoch    uint64
	identity *record.Identity
	counters counters
	usage    usage

	jobs       *btree.BTreeG[*job]
	byID       map[uint64]*job
	users      map[string]*user
	people     map[string]*api.Account
	dependents dependents
	attached   map[uint64]*job
	demands    map[*sched.Demand]*stage
	slots      map[*sched.Slot]*task
	delays     *btree.BTreeG[delay]

	nodes    map[string]*node
	lost     map[string]bool // The names of the nodes that are.
	links    map[LinkID]*link
	accounts map[uint32]int
	hearing  hearing

	sched     *sched.Scheduler
	blacklist *blacklist.List
	recent    forecast.Recent

	// now is the time of the event in hand.
	now      time.Time
	lastTick time.Time
	delayed  uint64
	more     bool
	waits    [lane.Count]time.Duration
	// queueWaits has the waits of this term's starts, by queue.
	queueWaits map[string]Waits
	out        outbox
	// assigned counts the assignments since the last tick, and assignedBefore those of the tick before.
	assigned, assignedBefore int
}

// user counts what one user has unfinished.
type user struct {
	jobs, specBytes int
	names           map[string]int
}

func newCluster(config Config, epoch uint64, now time.Time) *Cluster {
	c := &Cluster{
		config:     config,
		epoch:      epoch,
		counters:   counters{&record.Counters{}},
		jobs:       btree.NewG(32, func(a, b *job) bool { return a.id < b.id }),
		byID:       map[uint64]*job{},
		users:      map[string]*user{},
		people:     map[string]*api.Account{},
		dependents: newDependents(),
		attached:   map[uint64]*job{},
		demands:    map[*sched.Demand]*stage{},
		slots:      map[*sched.Slot]*task{},
		delays:     btree.NewG(32, delay.before),
		nodes:      map[string]*node{},
		lost:       map[string]bool{},
		links:      map[LinkID]*link{},
		accounts:   map[uint32]int{},
		sched:      sched.New(config.Scheduling),
		blacklist:  blacklist.New(config.Blacklist),
		now:        now,
		lastTick:   now,
		out:        outbox{isDirty: map[stored]bool{}},
	}
	c.sched.SetPorts(config.FirstPort, config.LastPort)
	return c
}

// Configure puts new settings in force.
func (c *Cluster) Configure(config Config) {
	c.config = config
	c.sched.Configure(config.Scheduling)
	c.sched.SetPorts(config.FirstPort, config.LastPort)
	c.blacklist.Configure(config.Blacklist)
	c.unlock()
}

func (c *Cluster) job(id uint64) *job { return c.byID[id] }
