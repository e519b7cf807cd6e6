package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/agent"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

var nodeRoom = resource.Room{CPU: 3 * resource.Core, Memory: 8 * resource.GiB}

// node is a host around the real loop of an agent.
type node struct {
	name                   string
	agent                  *agent.Simulated
	boots, process         int
	partitioned, unhealthy bool
	// skew is how far its clock is from the RM's.
	skew     time.Duration
	link     *link
	welcomed bool
	// records are the launched attempts that are on its disk.
	records []*attempt
}

// attempt is what really happened to one that was launched.
type attempt struct {
	id               *api.AttemptID
	assignment       *api.Assignment
	note             []byte
	startedAt        time.Time
	running, halting bool
	// result is how its command ended. saved is what its record says, which a reboot voids.
	result, saved *api.Result
}

func newNode(name string) *node {
	n := &node{name: name, agent: agent.NewSimulated(name, nodeRoom, lane.DefaultReserve)}
	n.agent.Start("0", "0", false)
	return n
}

func (n *node) record(id *api.AttemptID) *attempt {
	if at := slices.IndexFunc(n.records, func(a *attempt) bool { return a.id.Serial == id.Serial }); at >= 0 {
		return n.records[at]
	}
	return nil
}

// bySerial orders what the agent lists from a map, so that a seed replays.
func bySerial[T interface{ GetId() *api.AttemptID }](list []T) {
	slices.SortFunc(list, func(a, b T) int { return cmp.Compare(a.GetId().Serial, b.GetId().Serial) })
}

// send puts the agent's reports on the link.
func (n *node) send() {
	for report := n.agent.Report(); report != nil; report = n.agent.Report() {
		bySerial(report.Ended)
		n.link.reports = append(n.link.reports, report)
	}
}

// keepLinked sends a heartbeat, or replaces a dead link. Until then the node obeys what that link still brings.
func (w *world) keepLinked(n *node) {
	switch {
	case n.partitioned:
	case n.link == nil || n.link.cut:
		hello := n.agent.Hello()
		bySerial(hello.Held)
		w.rm.lastLink++
		n.link, n.welcomed = &link{id: w.rm.lastLink, reports: []*api.Report{{Hello: hello}}}, false
		w.rm.links[n.link.id] = n.link
	case n.welcomed:
		n.link.reports = append(n.link.reports, &api.Report{})
	}
}

func (w *world) deliverOrders(n *node) bool {
	if n.link == nil || n.partitioned || len(n.link.orders) == 0 {
		return false
	}
	orders := n.link.orders[0]
	n.link.orders = n.link.orders[1:]
	if !w.calm && w.chance(5) {
		// All but an assignment may be said again, and late.
		again := &api.Orders{Acknowledged: orders.Acknowledged, Recall: orders.Recall, Stop: orders.Stop, Kill: orders.Kill}
		n.link.orders = append(n.link.orders, again)
	}
	w.logMessage(n.name+" <-", orders)
	w.checkAssigned(orders)
	must(n.agent.Obey(orders))
	for _, held := range n.agent.Attempts() {
		if a := n.record(held.ID); a != nil && a.running && held.Halted && !a.halting {
			w.checkHalt(a)
			a.halting = true
		}
	}
	if orders.Welcome != nil {
		if n.welcomed = true; !n.link.cut {
			w.checkFenced(n)
		}
	}
	return true
}

// launch does what the attempts' goroutines do up to the start of the command.
func (w *world) launch(n *node) {
	for _, held := range n.agent.Attempts() {
		switch {
		case !held.HasTurn:
			n.agent.Prepared(held.ID)
		case held.Halted && w.chance(50): // Otherwise the halt comes just too late.
			n.agent.Finish(&api.Ended{Id: held.ID, Result: w.result(n, api.Cause_CAUSE_NOT_STARTED, api.NoExitCode)})
		case !w.gentle && !w.calm && w.chance(2):
			n.agent.Finish(&api.Ended{Id: held.ID, Result: w.result(n, api.Cause_CAUSE_NODE_FAULT, api.NoExitCode)})
		default:
			w.log(n.name + " starts " + held.ID.Key())
			a := &attempt{id: held.ID, assignment: held.Assignment, startedAt: w.now.Add(n.skew), halting: held.Halted}
			w.checkStart(a)
			var err error
			a.note, err = n.agent.Launched(a.id, a.startedAt)
			must(err)
			a.running, n.records = true, append(n.records, a)
		}
	}
}

func (w *world) result(n *node, cause api.Cause, code int32) *api.Result {
	return &api.Result{Cause: cause, ExitCode: code, EndedAt: timestamppb.New(w.now.Add(n.skew))}
}

// endSome ends commands, tells the agent of ends, and removes the records of what has been acknowledged.
// Each may lag behind the one before, so that a restart can fall between them.
func (w *world) endSome(n *node) {
	held := n.agent.Attempts()
	n.records = slices.DeleteFunc(n.records, func(a *attempt) bool {
		return !slices.ContainsFunc(held, func(h agent.SimulatedAttempt) bool { return h.ID.Serial == a.id.Serial })
	})
	for _, a := range n.records {
		if a.running && (w.calm || w.chance(50)) {
			a.running, a.result = false, w.ending(n, a)
			a.saved = a.result
		}
		if a.saved != nil && (w.calm || w.chance(80)) {
			n.agent.Finish(&api.Ended{Id: a.id, StartedAt: timestamppb.New(a.startedAt), Result: a.saved})
		}
	}
}

func (w *world) ending(n *node, a *attempt) *api.Result {
	switch {
	case a.halting:
		return w.result(n, api.Cause_CAUSE_STOPPED, 143)
	case !w.calm && w.chance(15):
		return w.result(n, api.Cause_CAUSE_EXITED, 1+w.rng.Int32N(100))
	default:
		return w.result(n, api.Cause_CAUSE_EXITED, 0)
	}
}

func (w *world) setHealth(n *node, unhealthy bool) {
	w.log(fmt.Sprint(n.name, " unhealthy: ", unhealthy))
	fitness := &api.Offer{}
	if n.unhealthy = unhealthy; unhealthy {
		fitness.Unhealthy, fitness.NoCleanups = "a check fails", w.chance(30)
	}
	n.agent.Checked(fitness)
}

// restartAgent keeps what has a record, and forgets what had not been launched.
func (w *world) restartAgent(n *node, recordsLost bool) {
	w.log("the agent of " + n.name + " restarts")
	w.cutLink(n)
	n.process++
	n.link, n.welcomed, n.unhealthy = nil, false, false
	n.agent.Start(fmt.Sprint(n.process), fmt.Sprint(n.boots), recordsLost)
	for _, a := range n.records {
		must(n.agent.Adopt(a.id, a.note, a.startedAt))
	}
}

// reboot ends every command. No record was synced, so each may be gone, and none of their outcomes counts.
func (w *world) reboot(n *node) {
	w.log(n.name + " reboots")
	n.records = slices.DeleteFunc(n.records, func(a *attempt) bool {
		a.running, a.saved = false, w.result(n, api.Cause_CAUSE_LOST, api.NoExitCode)
		return w.chance(50)
	})
	n.boots++
	w.restartAgent(n, false)
}

// damageRecord loses one attempt's record. The agent kills a container that it cannot account for.
func (w *world) damageRecord(n *node) {
	if len(n.records) > 0 {
		w.log(n.name + " loses its record of " + n.records[0].id.Key())
		n.records[0].running, n.records = false, n.records[1:]
		w.restartAgent(n, true)
	}
}
