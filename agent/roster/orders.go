package roster

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/launcher"
)

// StoppedEarly is the reason of an attempt that was halted before its command began.
const StoppedEarly = "it was stopped before it started"

// Obey takes the RM's orders, in the order that the contract gives. Calls are the agent's to answer.
func (r *Roster) Obey(orders *api.Orders, now time.Time) {
	if welcome := orders.GetWelcome(); welcome != nil {
		r.welcome, r.linked = welcome, true
	}
	for _, t := range r.held(orders.GetAcknowledged()) {
		// An id may be listed twice.
		if key := KeyOf(t.id); t.phase == ended && r.attempts[key] != nil {
			delete(r.attempts, key)
			r.do(t, Forget{t.end})
		}
	}
	for _, assignment := range orders.GetAssignments() {
		for _, order := range assignment.GetAttempts() {
			r.accept(assignment, order, now)
		}
	}
	for _, t := range r.held(orders.GetRecall()) {
		if t.phase == queued {
			r.giveBack(t, "the RM took it back before it started", now)
		}
	}
	dismissed := r.held(orders.GetDismiss())
	for _, t := range r.held(orders.GetStop()) {
		if slices.Contains(dismissed, t) {
			r.halt(t, Dismiss, now)
		} else {
			r.halt(t, Stop, now)
		}
	}
	for _, t := range r.held(orders.GetKill()) {
		t.killed = true
		r.halt(t, Kill, now)
	}
	if from := orders.GetRenewFrom(); from != 0 {
		r.renew(time.Duration(from))
	}
	for _, limit := range orders.GetTimeLimits() {
		if t := r.attempts[KeyOf(limit.GetId())]; t != nil && t.phase != ended {
			r.do(t, Retime{limit.GetLength().AsDuration()})
		}
	}
}

func (r *Roster) held(ids []*api.AttemptID) []*attempt {
	var found []*attempt
	for _, id := range ids {
		if t := r.attempts[KeyOf(id)]; t != nil {
			found = append(found, t)
		}
	}
	return found
}

// RequestOf is what the launcher is to know of an assignment's attempts.
func RequestOf(assignment *api.Assignment) launcher.Request {
	stage := assignment.GetStage()
	return launcher.Request{
		Lane: api.LaneOf(assignment.GetKind(), stage), User: assignment.GetUser(), Size: stage.GetSize().Value(),
		TimeLimit: stage.GetTimeLimit().AsDuration(),
	}
}

func (r *Roster) accept(assignment *api.Assignment, order *api.Order, now time.Time) {
	key, lease := KeyOf(order.GetId()), assignment.GetLease()
	if r.attempts[key] != nil {
		return
	}
	t := &attempt{
		id: order.GetId(), assignment: assignment, request: RequestOf(assignment),
		startDelay: time.Duration(order.GetStartDelayMillis()) * time.Millisecond,
		leased:     lease != nil, leaseFrom: time.Duration(lease.GetFrom()),
	}
	t.request.Size, t.request.Reserved = r.ownPart(t.request.Size), order.GetReserved()
	r.attempts[key] = t
	r.backlog.add(t.id, 1)
	r.do(t, Begin{assignment, order})
	if reason := r.admit(t, now); reason != "" {
		r.giveBack(t, reason, now)
	}
}

// admit puts an attempt in its lane, or says why it cannot run here.
func (r *Roster) admit(t *attempt, now time.Time) string {
	switch {
	case t.assignment.GetBootId() != r.config.BootID:
		return "it was assigned before the node rebooted"
	case t.assignment.GetEpoch() < r.welcome.GetEpoch() || t.id.GetCluster() != r.welcome.GetCluster():
		return "it was assigned by an RM that has been replaced"
	}
	if reason := r.unfitFor(t); reason != "" {
		return reason
	}
	if !r.lanes.Add(t, t.request, now) {
		return fmt.Sprintf("it asks for %s, and the node has %s", t.request.Size, r.room)
	}
	return ""
}

func (r *Roster) giveBack(t *attempt, reason string, now time.Time) {
	r.Finish(&api.Ended{Id: t.id, Result: &api.Result{
		Cause: api.Cause_CAUSE_NOT_STARTED, ExitCode: api.NoExitCode, Reason: reason, EndedAt: timestamppb.New(now),
	}})
}

func (r *Roster) halt(t *attempt, how Halt, now time.Time) {
	switch t.phase {
	case queued:
		r.giveBack(t, StoppedEarly, now)
	case ended:
	default:
		r.do(t, how)
	}
}

// renew extends the leases, except that of an attempt that was killed. That one has been replaced, so if it is paused
// it must not run again even for a moment.
func (r *Roster) renew(from time.Duration) {
	for _, t := range r.where(func(t *attempt) bool { return t.leased && !t.killed && t.phase <= running && from > t.leaseFrom }) {
		t.leaseFrom = from
		r.do(t, Renew{from})
	}
}

// Epochs holds the highest epoch that a node has seen in each cluster. The agent keeps it on disk.
type Epochs map[uint32]uint64

// Accept refuses the welcome of a deposed RM. It reports whether the epoch is new.
func (e Epochs) Accept(welcome *api.Welcome) (isNew bool, err error) {
	epoch, highest := welcome.GetEpoch(), e[welcome.GetCluster()]
	if epoch < highest {
		return false, fmt.Errorf("the RM leads epoch %d, and this node has seen epoch %d, so it has been replaced; "+
			"if its store was put back from a copy or a snapshot, move that to a new one with `rung backup` and `rungd restore`", epoch, highest)
	}
	e[welcome.GetCluster()] = epoch
	return epoch > highest, nil
}
