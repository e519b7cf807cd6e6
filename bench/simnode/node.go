package simnode

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/version"
)

// node is one simulated agent. Its link and its timer share it under mu.
type node struct {
	fleet      *Fleet
	name, boot string
	offer      *api.Offer
	hasNews    chan struct{}

	mu      sync.Mutex
	free    resource.Room
	held    map[key]*attempt
	backlog []*attempt
	news    *api.Report
	// delay runs while news is nothing but starts, which the RM lets wait.
	delay *time.Timer
	// running is in the order in which they will end, and timer is set for the first.
	running []*attempt
	timer   *time.Timer
}

type key struct {
	cluster uint32
	serial  uint64
}

func keyOf(id *api.AttemptID) key { return key{id.Cluster, id.Serial} }

type attempt struct {
	newLimit   *durationpb.Duration
	assignment *api.Assignment
	order      *api.Order
	startedAt  *timestamppb.Timestamp
	// Unless it is stopped, it ends at due, with cause and code.
	due   time.Time
	cause api.Cause
	code  int32
	end   *api.Ended
}

// size is what the attempt takes of the room for work. The RM keeps count of the reserve.
func (a *attempt) size() resource.Room {
	if a.order.Reserved {
		return resource.Room{}
	}
	return a.assignment.Stage.Size.Value()
}

func newNode(f *Fleet, number int, boot string) *node {
	n := &node{
		fleet: f, name: f.config.Name(number), boot: boot, hasNews: make(chan struct{}, 1), free: f.config.Room, held: map[key]*attempt{},
		offer: &api.Offer{Room: api.NewRoom(f.config.Room), Reserve: api.NewRoom(resource.Room{CPU: 500, Memory: 512 * resource.MiB})},
	}
	n.timer, n.delay = time.AfterFunc(time.Hour, n.endDue), time.AfterFunc(time.Hour, n.wakeSender)
	if f.config.Labels != nil {
		n.offer.Labels = f.config.Labels(number)
	}
	return n
}

// nobody is the uid that a simulated node says its tasks run under.
const nobody = 65534

// hello lists all that the node holds, and readies its results to be sent again after the welcome.
func (n *node) hello() *api.Hello {
	n.mu.Lock()
	defer n.mu.Unlock()
	hello := &api.Hello{
		Features: api.Features(),
		Node:     n.name, Instance: n.name, BootId: n.boot, Process: n.boot, Version: version.String(), Address: "127.0.0.1",
		AccountUid: nobody, Offer: n.offer,
	}
	n.news = nil
	for _, a := range n.held {
		hello.Held = append(hello.Held, &api.Held{Id: a.order.Id, StartedAt: a.startedAt})
		if a.end != nil {
			n.tellEnd(a.end)
		}
	}
	return hello
}

func (n *node) tellStart(a *attempt) {
	if a.order.StartDelayMillis == 0 {
		n.wakeSender()
	} else if n.news == nil {
		n.delay.Reset(time.Duration(a.order.StartDelayMillis) * time.Millisecond)
	}
	n.news = cmp.Or(n.news, &api.Report{})
	n.news.Started = append(n.news.Started, &api.Held{Id: a.order.Id, StartedAt: a.startedAt})
}

func (n *node) tellEnd(end *api.Ended) {
	n.news = cmp.Or(n.news, &api.Report{})
	n.news.Ended = append(n.news.Ended, end)
	n.delay.Stop()
	n.wakeSender()
}

func (n *node) wakeSender() {
	select {
	case n.hasNews <- struct{}{}:
	default:
	}
}

func (n *node) takeNews() (news *api.Report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	news, n.news = n.news, nil
	return news
}

func (n *node) obey(orders *api.Orders) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, id := range orders.Acknowledged {
		if a := n.held[keyOf(id)]; a != nil && a.end != nil {
			delete(n.held, keyOf(id))
			if a.end.Result.Succeeded() {
				n.fleet.Succeeded.Add(1)
			}
		}
	}
	for _, assignment := range orders.Assignments {
		for _, order := range assignment.Attempts {
			a := &attempt{assignment: assignment, order: order}
			n.held[keyOf(order.Id)] = a
			if assignment.Kind == api.StageKind_STAGE_KIND_CLEANUP {
				n.backlog = slices.Insert(n.backlog, 0, a)
			} else {
				n.backlog = append(n.backlog, a)
			}
		}
	}
	n.halt(orders.Recall, 0)
	n.halt(orders.Stop, syscall.SIGTERM)
	n.halt(orders.Kill, syscall.SIGKILL)
	for _, limit := range orders.TimeLimits {
		n.retime(n.held[keyOf(limit.Id)], limit.Length)
	}
	n.fleet.Killed.Add(int64(len(orders.Kill)))
	n.startWhatFits()
}

// halt gives back the attempts that have not started, and ends the others with a signal, unless it is 0.
func (n *node) halt(ids []*api.AttemptID, signal syscall.Signal) {
	for _, id := range ids {
		switch a := n.held[keyOf(id)]; {
		case a == nil || a.end != nil:
		case a.startedAt == nil:
			n.backlog = slices.DeleteFunc(n.backlog, func(other *attempt) bool { return other == a })
			n.finish(a, api.Cause_CAUSE_NOT_STARTED, api.NoExitCode)
		case signal != 0:
			n.finish(a, api.Cause_CAUSE_STOPPED, 128+int32(signal))
		}
	}
}

func (n *node) startWhatFits() {
	now := time.Now()
	for len(n.backlog) > 0 && n.backlog[0].size().Fits(n.free) {
		a := n.backlog[0]
		n.backlog = slices.Delete(n.backlog, 0, 1)
		n.start(a, now)
	}
	if len(n.running) > 0 {
		n.timer.Reset(n.running[0].due.Sub(now))
	}
}

func (n *node) start(a *attempt, now time.Time) {
	n.free, a.startedAt = n.free.Sub(a.size()), timestamppb.New(now)
	n.tellStart(a)
	n.fleet.Started.Add(1)
	if hook := n.fleet.config.OnStart; hook != nil {
		hook(n.name, a.assignment, a.order)
	}
	n.planEnd(a)
}

func (n *node) retime(a *attempt, limit *durationpb.Duration) {
	if a == nil || a.end != nil {
		return
	}
	a.newLimit = limit
	if a.startedAt != nil {
		n.running = slices.DeleteFunc(n.running, func(other *attempt) bool { return other == a })
		n.planEnd(a)
	}
}

func (n *node) planEnd(a *attempt) {
	stage := a.assignment.Stage
	takes := time.Duration(numberAfter("sleep", stage.Command) * float64(time.Second))
	cause, code := api.Cause_CAUSE_EXITED, int32(numberAfter("exit", stage.Command))
	if limit := cmp.Or(a.newLimit, stage.TimeLimit).AsDuration(); limit > 0 && limit < takes {
		takes, cause, code = limit, api.Cause_CAUSE_TIME_LIMIT, 128+int32(syscall.SIGTERM)
	}
	a.due, a.cause, a.code = a.startedAt.AsTime().Add(takes), cause, code
	at, _ := slices.BinarySearchFunc(n.running, a.due, func(other *attempt, due time.Time) int { return other.due.Compare(due) })
	n.running = slices.Insert(n.running, at, a)
}

func (n *node) endDue() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for len(n.running) > 0 && time.Until(n.running[0].due) <= 0 {
		n.finish(n.running[0], n.running[0].cause, n.running[0].code)
	}
	n.startWhatFits()
}

func (n *node) finish(a *attempt, cause api.Cause, code int32) {
	now := time.Now()
	result := &api.Result{Cause: cause, ExitCode: code, EndedAt: timestamppb.New(now)}
	if !result.Succeeded() {
		result.Reason = "the simulated task ended: " + cause.Word()
	}
	if transfer := n.fleet.config.Transfer; transfer != nil && result.Succeeded() {
		var err error
		if result.OutputBytes, err = transfer(n.name, a.assignment.Stage, a.order.Id); err != nil {
			result.Cause, result.Reason = api.Cause_CAUSE_BAD_JOB, err.Error()
		}
	}
	if a.startedAt != nil {
		n.running = slices.DeleteFunc(n.running, func(other *attempt) bool { return other == a })
		n.free = n.free.Add(a.size())
		took := durationpb.New(now.Sub(a.startedAt.AsTime()))
		result.Usage = &api.Usage{WallTime: took, CpuTime: took, PeakMemoryBytes: a.assignment.Stage.Size.GetMemoryBytes() / 2}
	}
	a.end = &api.Ended{Id: a.order.Id, StartedAt: a.startedAt, Result: result}
	n.tellEnd(a.end)
}

func (n *node) powerOff() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.backlog, n.running = nil, nil
	n.timer.Stop()
	n.delay.Stop()
}

// numberAfter finds the number that follows a word in a command, or 0.
func numberAfter(word string, command []string) float64 {
	found := false
	for _, argument := range command {
		for next := range strings.FieldsFuncSeq(argument, func(r rune) bool { return r == ' ' || r == ';' }) {
			if found {
				number, _ := strconv.ParseFloat(next, 64) // What is no number counts as 0.
				return number
			}
			found = next == word
		}
	}
	return 0
}
