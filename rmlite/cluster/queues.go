package cluster

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/sched"
)

// Queues returns each queue with its users, and before the queues beneath it.
func (c *Cluster) Queues() []*api.Queue {
	var views []*api.Queue
	for _, q := range c.sched.Queues() {
		view := &api.Queue{
			Name: q.Name, Parent: q.Parent, HasChildren: q.HasChildren, Weight: q.Weight, Closed: q.Closed, Paused: q.Paused,
			Guarantee: api.NewRoom(q.Guarantee), Cap: api.NewRoom(q.Cap.Room()), UserCap: api.NewRoom(q.UserCap.Room()),
			DefaultTime: durationOrNil(q.DefaultTime), MaxTime: durationOrNil(q.MaxTime), Nodes: q.Nodes, Constraints: q.Constraints,
			Share: shareView(q.Use), Users: make(map[string]*api.Share, len(q.Users)),
		}
		for _, d := range q.Cap.Dimensions() {
			if q.Cap.Room().Amount(d) == 0 && !q.Closed {
				view.Forbids = append(view.Forbids, d.Key)
			}
		}
		for _, u := range q.Users {
			view.Users[u.Name] = shareView(u.Use)
		}
		views = append(views, view)
	}
	return views
}

func shareView(use sched.Use) *api.Share {
	return &api.Share{
		Used: api.NewRoom(use.Used), Fraction: use.Share, PastFraction: use.Past,
		Running: uint64(use.Running), Waiting: uint64(use.Waiting), Wait: durationOrNil(use.Wait),
	}
}

func durationOrNil(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}
