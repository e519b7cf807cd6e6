package simulation

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/launcher"
)

var nodeRoom = resource.Room{CPU: 3 * resource.Core, Memory: 8 * resource.GiB}

// node is an agent that keeps to the contract in link.proto, around the real launcher.
type node struct {
	name           string
	boots, process int
	damaged        bool
	partitioned    bool
	link           *link
	welcomed       bool
	lanes          *launcher.Launcher[*attempt]
	held           map[string]*attempt
}

// attempt is what really happened to one.
type attempt struct {
	id         *api.AttemptID
	assignment *api.Assignment
	reserved   bool
	startedAt  *timestamppb.Timestamp
	running    bool
	halting    bool
	result     *api.Result
}

func newNode(name string) *node {
	return &node{name: name, held: map[string]*attempt{}, lanes: newLanes()}
}

func newLanes() *launcher.Launcher[*attempt] {
	return launcher.New[*attempt](nodeRoom, lane.DefaultReserve, 2)
}

func (n *node) attempts() []*attempt {
	var all []*attempt
	for _, key := range slices.Sorted(maps.Keys(n.held)) {
		all = append(all, n.held[key])
	}
	return all
}

func (a *attempt) request() launcher.Request {
	stage := a.assignment.Stage
	return launcher.Request{
		Lane: api.LaneOf(a.assignment.Kind, stage), User: a.assignment.User, Size: stage.Size.Value(),
		TimeLimit: stage.TimeLimit.AsDuration(), Reserved: a.reserved,
	}
}

func (a *attempt) ended() *api.Ended {
	return &api.Ended{Id: a.id, StartedAt: a.startedAt, Result: a.result}
}

// say reports on the link. What is lost is said again after the next welcome.
func (n *node) say(report *api.Report) {
	if n.welcomed {
		n.link.reports = append(n.link.reports, report)
	}
}

// keepLinked sends a heartbeat, or replaces a dead link. Until then the node obeys what that link still brings.
func (w *world) keepLinked(n *node) {
	switch {
	case n.partitioned:
	case n.link != nil && !n.link.cut:
		n.say(&api.Report{})
	default:
		hello := &api.Hello{
			Node: n.name, Instance: n.name, BootId: fmt.Sprint(n.boots), Process: fmt.Sprint(n.process), RecordsDamaged: n.damaged,
			Offer: &api.Offer{Room: api.NewRoom(nodeRoom), Reserve: api.NewRoom(lane.DefaultReserve)},
		}
		for _, a := range n.attempts() {
			hello.Held = append(hello.Held, &api.Held{Id: a.id, StartedAt: a.startedAt})
		}
		w.rm.lastLink++
		n.link, n.welcomed = &link{id: w.rm.lastLink, reports: []*api.Report{{Hello: hello}}}, false
		w.rm.links[n.link.id] = n.link
	}
}

func (w *world) deliverOrders(n *node) bool {
	if n.link == nil || n.partitioned || len(n.link.orders) == 0 {
		return false
	}
	orders := n.link.orders[0]
	n.link.orders = n.link.orders[1:]
	w.log(fmt.Sprint(n.name, " <- ", orders))
	if orders.Welcome != nil {
		n.welcomed, n.damaged = true, false
		for _, a := range n.attempts() {
			if a.result != nil {
				n.say(&api.Report{Ended: []*api.Ended{a.ended()}})
			} else if a.running {
				n.say(&api.Report{Started: []*api.Held{{Id: a.id, StartedAt: a.startedAt}}})
			}
		}
	}
	for _, id := range orders.Acknowledged {
		if a := n.held[id.Key()]; a != nil && a.result != nil {
			delete(n.held, id.Key())
		}
	}
	for _, assignment := range orders.Assignments {
		w.accept(n, assignment)
	}
	for i, id := range slices.Concat(orders.Recall, orders.Stop, orders.Kill) {
		switch a := n.held[id.Key()]; {
		case a == nil || a.result != nil:
		case !a.running:
			w.end(n, a, api.Cause_CAUSE_NOT_STARTED, api.NoExitCode)
		case i >= len(orders.Recall):
			w.checkHalt(a)
			a.halting = true
		}
	}
	return true
}

func (w *world) accept(n *node, assignment *api.Assignment) {
	for _, order := range assignment.Attempts {
		a := &attempt{id: order.Id, assignment: assignment, reserved: order.Reserved}
		w.checkAssigned(a)
		n.held[a.id.Key()] = a
		if assignment.BootId != fmt.Sprint(n.boots) || !n.lanes.Add(a, a.request(), w.now) {
			w.end(n, a, api.Cause_CAUSE_NOT_STARTED, api.NoExitCode)
			continue
		}
		n.lanes.Prepared(a)
	}
}

func (w *world) launch(n *node) {
	for next, ok := n.lanes.Next(w.now); ok; next, ok = n.lanes.Next(w.now) {
		a := next.ID
		if !w.gentle && !w.calm && w.chance(2) {
			w.end(n, a, api.Cause_CAUSE_NODE_FAULT, api.NoExitCode)
			continue
		}
		w.log(n.name + " starts " + a.id.Key())
		w.checkStart(a)
		a.running, a.startedAt, a.reserved = true, timestamppb.New(w.now), next.InReserve
		n.lanes.Launched(a)
		n.say(&api.Report{Started: []*api.Held{{Id: a.id, StartedAt: a.startedAt}}})
	}
}

func (w *world) endSome(n *node) {
	for _, a := range n.attempts() {
		switch {
		case !a.running || (!w.calm && w.chance(50)):
		case a.halting:
			w.end(n, a, api.Cause_CAUSE_STOPPED, 143)
		case !w.calm && w.chance(15):
			w.end(n, a, api.Cause_CAUSE_EXITED, 1+w.rng.Int32N(100))
		default:
			w.end(n, a, api.Cause_CAUSE_EXITED, 0)
		}
	}
}

func (w *world) end(n *node, a *attempt, cause api.Cause, code int32) {
	a.running, a.result = false, &api.Result{Cause: cause, ExitCode: code, EndedAt: timestamppb.New(w.now)}
	n.lanes.Remove(a)
	n.say(&api.Report{Ended: []*api.Ended{a.ended()}})
}

// restartAgent keeps what had started, and forgets what had not.
func (w *world) restartAgent(n *node) {
	w.log("the agent of " + n.name + " restarts")
	w.cutLink(n)
	n.process++
	n.link, n.welcomed, n.lanes = nil, false, newLanes()
	for _, a := range n.attempts() {
		if a.startedAt == nil {
			delete(n.held, a.id.Key())
		} else if a.running {
			n.lanes.Adopt(a, a.request(), a.reserved)
		}
	}
}

func (w *world) reboot(n *node) {
	w.log(n.name + " reboots")
	for _, a := range n.held {
		a.running = false
	}
	clear(n.held)
	n.boots++
	w.restartAgent(n)
}

// damageRecord loses one attempt's record. The agent kills a container that it cannot account for.
func (w *world) damageRecord(n *node) {
	if held := n.attempts(); len(held) > 0 {
		w.log(n.name + " loses its record of " + held[0].id.Key())
		held[0].running, n.damaged = false, true
		delete(n.held, held[0].id.Key())
		w.restartAgent(n)
	}
}
