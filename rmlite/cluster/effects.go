package cluster

import (
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// Effects is what follows from the events since the last Flush. Ops must be committed, all or none,
// before anything else here, or any answer given since the last Flush, leaves the RM.
type Effects struct {
	Ops    []store.Op
	Orders []LinkOrders
	// Dropped are links that the RM has given up.
	Dropped []LinkID
	// Changed are the unfinished jobs whose progress changed.
	Changed []uint64
	Ended   []*api.Job
	Alerts  []Alert
}

// LinkOrders is a message for one link. It must never be sent on another.
type LinkOrders struct {
	Link   LinkID
	Orders *api.Orders
}

// Alert is a change that admins are told of. Whoever tells them deletes its record.
type Alert struct {
	Key string
	*record.Alert
}

// stored is anything that has a record.
type stored interface {
	appendOps([]store.Op) []store.Op
}

type lazilyStored interface {
	stored
	hot() bool
}

// outbox gathers the Effects. A record is marshalled once for each Flush, however often it changed.
type outbox struct {
	Effects
	dirty   []stored
	isDirty map[stored]bool
	// lazy records are stored at the next tick. After a crash before that, the nodes would report the change again.
	lazy    []lazilyStored
	changed []*job
}

// Flush places what can be placed, and returns the effects of everything since the last Flush.
func (c *Cluster) Flush(now time.Time) Effects {
	c.now = now
	c.tick()
	c.endDelays()
	c.applyVerdicts()
	c.place()
	c.out.Ops = slices.Grow(c.out.Ops, len(c.out.dirty)*5/4) // A record that moves to history takes two.
	for _, item := range c.out.dirty {
		c.out.Ops = item.appendOps(c.out.Ops)
		delete(c.out.isDirty, item)
	}
	c.out.Changed = slices.Grow(c.out.Changed, len(c.out.changed))
	for _, j := range c.out.changed {
		j.changed = false
		if !j.ended() {
			c.out.Changed = append(c.out.Changed, j.id)
		}
	}
	for _, sent := range c.out.Orders {
		if l := c.links[sent.Link]; l != nil {
			l.orders = nil
		}
	}
	effects := c.out.Effects
	clear(c.out.dirty)
	clear(c.out.changed)
	c.out = outbox{dirty: c.out.dirty[:0], isDirty: c.out.isDirty, lazy: c.out.lazy, changed: c.out.changed[:0]}
	return effects
}

func (c *Cluster) write(ops ...store.Op) { c.out.Ops = append(c.out.Ops, ops...) }

func (c *Cluster) save(item stored) {
	if !c.out.isDirty[item] {
		c.out.isDirty[item] = true
		c.out.dirty = append(c.out.dirty, item)
	}
}

// orders returns the message that will next go on a link.
func (c *Cluster) orders(l *link) *api.Orders {
	if l.orders == nil {
		l.orders = &api.Orders{}
		c.out.Orders = append(c.out.Orders, LinkOrders{l.id, l.orders})
	}
	return l.orders
}

func (c *Cluster) alert(alert *record.Alert) {
	key := record.AlertKey(c.now, len(c.out.Alerts))
	c.write(record.Put(key, alert))
	c.out.Alerts = append(c.out.Alerts, Alert{key, alert})
}

type counters struct{ *record.Counters }

func (c counters) appendOps(ops []store.Op) []store.Op {
	return append(ops, record.Put(record.CountersKey, c.Counters))
}
