package simulation

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/agent/allot"
	"github.com/rung/rung/agent/roster"
	"github.com/rung/rung/api"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

var nodeRoom = resource.Room{CPU: 3 * resource.Core, Memory: 8 * resource.GiB}

const sharedMount = "/data"

// node is a host around the real deciding code of an agent.
type node struct {
	name                   string
	boots, process         int
	partitioned, unhealthy bool
	// skew is how far its clock is from the RM's. bootedAt and heardAt are on the world's steady clock.
	skew, bootedAt, heardAt time.Duration
	link                    *link
	welcomed                bool

	gpus      []*allot.Device
	brokenGPU *allot.Device
	cores     []allot.Core
	disks     []report.Disk

	roster *roster.Roster
	// held are the attempts that this process of the agent works on, oldest first.
	held []*attempt

	// The rest is on its disk. records are the attempts that were launched.
	records     []*attempt
	epochs      roster.Epochs
	recordsLost bool
	jobDirs     []*api.KeptDir
}

// attempt is what really happens to one.
type attempt struct {
	id         *api.AttemptID
	assignment *api.Assignment
	order      *api.Order
	node       *node
	// process is that of the agent which took it.
	process   int
	claim     *allot.Claim
	disk      int
	timeLimit time.Duration
	// master is nil unless it is an application's master.
	master *master
	// hasTurn lasts until it is launched or ends.
	hasTurn, inReserve       bool
	startedAt                time.Time
	running, halting, killed bool
	// leaseFrom is what its init knows.
	leaseFrom time.Duration
	// result is how its command ended. saved is what its record says, which a reboot voids.
	result, saved *api.Result
}

func (w *world) newNode(name string) *node {
	n := &node{name: name, epochs: roster.Epochs{}, bootedAt: -time.Duration(1+w.rng.IntN(1000)) * time.Second}
	n.disks = slices.Repeat([]report.Disk{soundDisk}, 1+w.rng.IntN(3))
	w.newHardware(n)
	w.startAgent(n)
	return n
}

// startAgent keeps what has a record, and forgets what had not been launched.
func (w *world) startAgent(n *node) {
	n.process++
	n.link, n.welcomed, n.unhealthy = nil, false, false
	n.roster = roster.New(roster.Config{Room: nodeRoom, Reserve: lane.DefaultReserve, Workers: 2, BootID: fmt.Sprint(n.boots), Cores: n.cores})
	n.roster.Configure(roster.Site{Mounts: []string{sharedMount}})
	n.roster.Keep(slices.Clone(n.jobDirs))
	w.surveyGPUs(n)
	n.held = slices.Clone(n.records)
	for _, a := range n.records {
		n.roster.Adopt(roster.Adopted{
			ID: a.id, Request: roster.RequestOf(a.assignment), InReserve: a.inReserve, Leased: a.assignment.Lease != nil, Launched: a.startedAt,
			Claim: a.claim,
		})
	}
}

func (w *world) uptime(n *node) time.Duration { return w.elapsed - n.bootedAt }

// paused is init's part, which needs no agent.
func (w *world) paused(a *attempt) bool {
	lease := a.assignment.Lease
	return lease != nil && w.uptime(a.node) >= a.leaseFrom+lease.Length.AsDuration()
}

// carryOut does what the roster has decided.
func (w *world) carryOut(n *node) {
	for _, effect := range n.roster.Effects() {
		if begin, ok := effect.Do.(roster.Begin); ok {
			from := time.Duration(begin.Assignment.GetLease().GetFrom())
			n.held = append(n.held, &attempt{
				id: effect.ID, assignment: begin.Assignment, order: begin.Order, node: n, process: n.process,
				leaseFrom: from, timeLimit: begin.Assignment.Stage.TimeLimit.AsDuration(),
			})
			continue
		}
		at := slices.IndexFunc(n.held, func(a *attempt) bool { return a.id.Serial == effect.ID.Serial })
		switch a := n.held[at]; do := effect.Do.(type) {
		case roster.Launch:
			a.hasTurn, a.inReserve, a.claim = true, do.InReserve, do.Claim
			w.checkTurn(a)
			w.checkNotHeld(a)
		case roster.Retime:
			if a.running && a.timeLimit != do.Limit {
				w.truth.seen[retimed]++
			}
			a.timeLimit = do.Limit
		case roster.Halt:
			w.halt(a, do)
		case roster.Renew:
			w.renew(a, do.From)
		case roster.End:
			a.hasTurn = false
		case roster.Forget:
			n.held = slices.Delete(n.held, at, at+1)
		}
	}
}

func (w *world) halt(a *attempt, how roster.Halt) {
	if a.running && !a.halting {
		w.checkHalt(a, how)
	}
	a.halting, a.killed = true, a.killed || how == roster.Kill
}

func (w *world) renew(a *attempt, from time.Duration) {
	wasPaused := w.paused(a)
	if a.leaseFrom = max(a.leaseFrom, from); a.running && wasPaused && !w.paused(a) {
		w.log(a.node.name + " lets " + a.id.Key() + " go on")
		w.truth.seen[wentOn]++
		w.checkNotReplaced(a)
	}
}

// send puts the agent's reports on the link. News that may wait does so until the next call.
func (w *world) send(n *node) {
	for report := n.roster.Report(); report != nil; report = n.roster.Report() {
		n.roster.Sent()
		report.Uptime = int64(w.uptime(n))
		n.link.reports = append(n.link.reports, report)
	}
	n.roster.StopGathering()
}

// keepLinked sends a heartbeat, or replaces a dead link. Until then the node obeys what that link still brings.
func (w *world) keepLinked(n *node) {
	switch {
	case n.partitioned:
	case n.link == nil || n.link.cut:
		hello := n.roster.Hello(w.uptime(n))
		hello.Node, hello.Instance, hello.Process, hello.RecordsDamaged = n.name, n.name, fmt.Sprint(n.process), n.recordsLost
		w.rm.lastLink++
		n.link, n.welcomed = &link{id: w.rm.lastLink, reports: []*api.Report{{Hello: hello}}}, false
		w.rm.links[n.link.id] = n.link
	case n.welcomed:
		n.link.reports = append(n.link.reports, &api.Report{Uptime: int64(w.uptime(n))})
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
		again := &api.Orders{Acknowledged: orders.Acknowledged, Recall: orders.Recall, Stop: orders.Stop, Kill: orders.Kill, RenewFrom: orders.RenewFrom}
		n.link.orders = append(n.link.orders, again)
	}
	w.logMessage(n.name+" <-", orders)
	w.checkAssigned(orders)
	if orders.Welcome != nil {
		_, err := n.epochs.Accept(orders.Welcome)
		must(err)
		n.welcomed, n.recordsLost = true, false
	}
	n.roster.Obey(orders, w.now.Add(n.skew))
	w.carryOut(n)
	w.removeJobDirs(n, orders.RemoveJobDirs)
	if orders.Welcome != nil && !n.link.cut {
		w.checkFenced(n)
	}
	return true
}

// launch does what the attempts' goroutines do up to the start of the command.
func (w *world) launch(n *node) {
	n.roster.GiveTurns(w.now.Add(n.skew), w.uptime(n))
	w.carryOut(n)
	for _, a := range n.held {
		switch {
		case !a.hasTurn:
			n.roster.Prepared(a.id)
		case a.halting && w.chance(50): // Otherwise the halt comes just too late.
			n.roster.Finish(&api.Ended{Id: a.id, Result: w.result(n, api.Cause_CAUSE_NOT_STARTED, api.NoExitCode)})
		case w.paused(a): // Init refuses it.
			n.roster.Finish(&api.Ended{Id: a.id, Result: w.result(n, api.Cause_CAUSE_LOST, api.NoExitCode)})
		case !w.gentle && !w.calm && w.chance(2):
			n.roster.Finish(&api.Ended{Id: a.id, Result: w.result(n, api.Cause_CAUSE_NODE_FAULT, api.NoExitCode)})
		case !w.chooseDisk(a):
			n.roster.Finish(&api.Ended{Id: a.id, Result: w.result(n, api.Cause_CAUSE_NO_SPACE, api.NoExitCode)})
		default:
			w.log(n.name + " starts " + a.id.Key())
			w.checkStart(a)
			a.hasTurn, a.running, a.startedAt = false, true, w.now.Add(n.skew)
			n.records = append(n.records, a)
			n.openJobDir(a)
			n.roster.Started(a.id, a.startedAt)
			w.startMaster(a)
		}
	}
	w.carryOut(n)
}

func (w *world) result(n *node, cause api.Cause, code int32) *api.Result {
	return &api.Result{Cause: cause, ExitCode: code, EndedAt: timestamppb.New(w.now.Add(n.skew))}
}

// endSome ends commands, tells the agent of ends, and removes the records of what has been acknowledged.
// Each may lag behind the one before, so that a restart can fall between them.
func (w *world) endSome(n *node) {
	n.records = slices.DeleteFunc(n.records, func(a *attempt) bool { return !slices.Contains(n.held, a) })
	for _, a := range n.records {
		if a.running && (a.killed || !w.paused(a)) && w.ends(a) {
			a.running, a.result = false, w.ending(n, a)
			a.saved = a.result
		}
		if a.saved != nil && (w.calm || w.chance(80)) {
			n.roster.Finish(&api.Ended{Id: a.id, StartedAt: timestamppb.New(a.startedAt), Result: a.saved})
		}
	}
	w.carryOut(n)
}

// ends says whether a command ends now. A master goes on until it is done, unless it is stopped or crashes.
func (w *world) ends(a *attempt) bool {
	if a.master != nil && !a.halting && !a.master.done() {
		return !w.calm && w.chance(3)
	}
	return w.calm || w.chance(50)
}

func (w *world) ending(n *node, a *attempt) *api.Result {
	switch {
	case a.halting:
		return w.result(n, api.Cause_CAUSE_STOPPED, 143)
	case !n.disks[a.disk].Writable:
		w.truth.seen[lostWithDisk]++
		return w.result(n, api.Cause_CAUSE_LOST, 1)
	case a.master != nil && a.master.done():
		w.truth.seen[mastersDone]++
		return w.result(n, api.Cause_CAUSE_EXITED, 0)
	case a.master != nil, !w.calm && w.chance(15):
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
	n.roster.Checked(fitness, w.now.Add(n.skew))
	w.carryOut(n)
}

func (w *world) restartAgent(n *node) {
	w.log("the agent of " + n.name + " restarts")
	w.cutLink(n)
	w.startAgent(n)
}

// reboot ends every command. No record was synced, so each may be gone, and none of their outcomes counts.
func (w *world) reboot(n *node) {
	w.log(n.name + " reboots")
	n.records = slices.DeleteFunc(n.records, func(a *attempt) bool {
		a.running, a.saved = false, w.result(n, api.Cause_CAUSE_LOST, api.NoExitCode)
		return w.chance(50)
	})
	n.boots++
	n.bootedAt = w.elapsed - time.Second
	w.restartAgent(n)
}

// damageRecord loses one attempt's record. The agent kills a container that it cannot account for.
func (w *world) damageRecord(n *node) {
	if len(n.records) > 0 {
		w.log(n.name + " loses its record of " + n.records[0].id.Key())
		n.records[0].running, n.records, n.recordsLost = false, n.records[1:], true
		w.restartAgent(n)
	}
}
