package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/sched"
)

const expiry, lease = 5 * time.Second, 12 * time.Second

var queues = []sched.QueueConfig{{Name: sched.DefaultQueue, Weight: 1}, {Name: "other", Weight: 2}}

// rm is the leader's loop, with its commit as a separate step.
type rm struct {
	*cluster.Cluster
	store map[string][]byte
	epoch uint64
	links map[cluster.LinkID]*link
	// committing is the batch on its way to the store, and answers wait for the one after it.
	committing *cluster.Effects
	// decided has the tasks in that batch.
	decided   map[task]*record.Task
	answering []func()
	answers   []func()
	lastLink  cluster.LinkID
	// crashPoints counts the moments just before and just after a write.
	crashPoints int
}

// link is a stream: in order, and lost only by being cut.
type link struct {
	id      cluster.LinkID
	reports []*api.Report
	orders  []*api.Orders
	cut     bool
}

func (w *world) startRM() {
	config := cluster.DefaultConfig()
	config.NodeExpiry, config.TaskLease = expiry, lease
	config.Scheduling.Queues = queues
	if w.gentle {
		config.NodeExpiry = time.Hour
	}
	r := &w.rm
	r.epoch++
	r.links, r.committing, r.answering, r.answers = map[cluster.LinkID]*link{}, nil, nil, nil
	var err error
	r.Cluster, err = cluster.Load(config, r.epoch, &record.Identity{Cluster: w.rng.Uint32(), Secret: []byte("secret")},
		func(visit func(string, []byte) bool) error {
			for _, key := range r.keys(record.Hot) {
				visit(key, r.store[key])
			}
			return nil
		}, w.now)
	must(err)
}

func must(err error) {
	if err != nil {
		broken(err.Error())
	}
}

func (r *rm) keys(prefix string) []string {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(r.store)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
	slices.Sort(keys)
	return keys
}

// read decodes the first of the keys that is stored.
func (r *rm) read(into proto.Message, keys ...string) bool {
	for _, key := range keys {
		if value, found := r.store[key]; found {
			must(record.Decode(key, value, into))
			return true
		}
	}
	return false
}

func (w *world) flush() {
	if r := &w.rm; r.committing == nil {
		effects := r.Flush(w.now)
		r.decided = w.checkDecisions(effects.Ops)
		r.committing, r.answering, r.answers = &effects, r.answers, nil
	}
}

func (w *world) write() {
	if ops := w.rm.committing.Ops; len(ops) > 0 {
		w.log(fmt.Sprint("the RM writes ", len(ops), " records"))
	}
	for _, op := range w.rm.committing.Ops {
		if op.Value == nil {
			delete(w.rm.store, op.Key)
		} else {
			w.rm.store[op.Key] = op.Value
		}
	}
	w.checkCommit(w.rm.committing.Ops)
	w.checkPlacements(w.rm.decided)
}

func (w *world) commit() {
	r := &w.rm
	if r.committing == nil || w.diesHere() {
		return
	}
	if w.write(); w.diesHere() {
		return
	}
	for _, sent := range r.committing.Orders {
		if l := r.links[sent.Link]; l != nil {
			l.orders = append(l.orders, proto.CloneOf(sent.Orders))
		}
	}
	for _, id := range r.committing.Dropped {
		if l := r.links[id]; l != nil {
			l.cut = true
			delete(r.links, id)
		}
	}
	for _, answer := range r.answering {
		answer()
	}
	r.committing, r.answering = nil, nil
}

// diesHere kills the RM if this is the point that the plan names.
func (w *world) diesHere() bool {
	if len(w.rm.committing.Ops) == 0 {
		return false
	}
	if w.rm.crashPoints++; w.rm.crashPoints != w.crash {
		return false
	}
	w.crashRM()
	return true
}

// crashRM is a restart, or a failover to a host with another clock. Nobody hears of the commit under way.
// Orders that had left stay in the network, and may reach a node after the new leader has begun.
func (w *world) crashRM() {
	w.log("the RM dies")
	if w.chance(30) {
		w.now = w.now.Add(w.jump())
	}
	for _, l := range w.rm.links {
		l.cut = true
	}
	w.startRM()
	w.checkJobsSurvive()
	for id, terms := range w.truth.terms {
		if terms.held && w.rm.Summary(id).GetHold() != nil {
			w.truth.seen[holdOutlivedRM]++
		}
	}
}

func (w *world) deliverReport(n *node) bool {
	l, r := n.link, &w.rm
	if l == nil || n.partitioned || l.cut {
		return false
	}
	if w.send(n); len(l.reports) == 0 {
		return false
	}
	report := proto.CloneOf(l.reports[0])
	if report.Hello != nil || w.calm || !w.chance(5) { // Otherwise it arrives again.
		l.reports = l.reports[1:]
	}
	w.logMessage(n.name+" ->", report)
	if report.Hello != nil || r.links[l.id] != nil {
		n.heardAt = w.elapsed
	}
	switch {
	case report.Hello == nil:
		r.Report(l.id, report, w.now)
	case r.Connect(l.id, report.Hello, "/rack", w.now) != nil:
		l.cut = true
	}
	return true
}

// cutLink breaks a link. Each end may take a while to notice.
func (w *world) cutLink(n *node) {
	if n.link == nil {
		return
	}
	w.log("the link of " + n.name + " is cut")
	n.link.cut = true
	n.link.orders = n.link.orders[:w.rng.IntN(len(n.link.orders)+1)]
	if w.gentle || w.chance(70) {
		w.rm.Disconnect(n.link.id, w.now)
	}
}
