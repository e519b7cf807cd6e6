package master

import (
	"cmp"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
)

const (
	// stopsAtOnce keeps a request to the RM within its size.
	stopsAtOnce = 20_000
	// keptEnds is how many finished containers a master can still ask about.
	keptEnds = 1000
)

// A ledger is what an attempt wants and holds. It does no I/O.
//
// The RM repeats a grant or an end until a request says that it has been seen. Only deliver marks news as seen, so
// a reply that is dropped before that loses nothing.
type ledger struct {
	attempt ids.Attempt
	*asks
	// known is the index after that of the last container that the master was given.
	known  uint32
	grants map[uint32]*grant
	// stops are the containers to stop, and forgets those whose ends the master has heard. The RM has yet to be told
	// of both. ended has the containers that ended most recently, oldest first.
	stops, forgets, ended []uint32
}

// A grant is a container that the master has been given.
type grant struct {
	index uint32
	shape shape
	size  *api.Room
	// host is what the master calls its node.
	node, address, host string
	// password is that of its token.
	password []byte
	// stopStatus is the exit status that it is to have if the master has asked for its end.
	stopStatus int32
	result     *api.Result
	// heard says that a heartbeat has told the master of the result.
	heard bool
}

func newLedger(attempt ids.Attempt) *ledger {
	return &ledger{attempt: attempt, asks: newAsks(), grants: map[uint32]*grant{}}
}

// find returns one of the attempt's containers. One that ended long ago was granted, but has no grant any more.
func (l *ledger) find(id ids.Container) (g *grant, granted bool) {
	index, ok := app.Index(id)
	if !ok || id.Attempt != l.attempt || index >= l.known {
		return nil, false
	}
	return l.grants[index], true
}

func (l *ledger) stop(g *grant, status int32) {
	if g != nil && g.result == nil && g.stopStatus == 0 {
		g.stopStatus, l.stops = status, append(l.stops, g.index)
	}
}

// update takes what a master's heartbeat changes.
func (l *ledger) update(request *hadooppb.AllocateRequest) error {
	for _, id := range request.Release {
		g, _ := l.find(ids.ContainerOf(id))
		l.stop(g, app.ExitAborted)
	}
	return cmp.Or(l.updateBlacklist(request.BlacklistRequest), l.asks.update(request.Ask))
}

func (l *ledger) request() *api.AllocateRequest {
	return &api.AllocateRequest{
		Job: app.Job(l.attempt.Application), Stage: app.ContainerStage(l.attempt.Number), Wants: l.wants(), Avoid: l.avoided(),
		Known: l.known, Stop: l.stops[:min(len(l.stops), stopsAtOnce)], Forget: l.forgets,
	}
}

// answered notes that the RM has taken a request.
func (l *ledger) answered(request *api.AllocateRequest, reply *api.AllocateReply) {
	l.stops, l.forgets = l.stops[len(request.Stop):], l.forgets[len(request.Forget):]
	for _, end := range reply.Ended {
		if g := l.grants[end.Index]; g != nil {
			g.result = end.Result
		}
	}
}

// refusal withdraws the wants that no node could serve, and returns the reason for one of them.
func (l *ledger) refusal(reply *api.AllocateReply) (s shape, reason string) {
	for key, why := range reply.Refused {
		s, _ = parseShape(key) // The RM echoes the key.
		l.remove(s, anywhere)
		reason = why
	}
	return s, reason
}

// deliver marks a reply's news as seen, and returns the containers that the master must now be told of.
func (l *ledger) deliver(reply *api.AllocateReply) (granted, ended []*grant) {
	var s shape
	for i, allocation := range reply.Allocations {
		if i == 0 || allocation.Key != reply.Allocations[i-1].Key {
			s, _ = parseShape(allocation.Key) // The RM echoes the key.
		}
		g := &grant{index: allocation.Index, shape: s, size: allocation.Size, node: allocation.Node, address: cmp.Or(allocation.Address, allocation.Node)}
		l.granted(s, g.node, g.address)
		g.host = l.nameOf(g.node, g.address)
		l.grants[g.index], granted = g, append(granted, g)
	}
	l.known = reply.Known
	for _, end := range reply.Ended {
		l.forgets = append(l.forgets, end.Index)
		if g := l.grants[end.Index]; g != nil {
			g.result, g.heard = end.Result, true
			l.ended, ended = append(l.ended, g.index), append(ended, g)
		}
	}
	for ; len(l.ended) > keptEnds; l.ended = l.ended[1:] {
		delete(l.grants, l.ended[0])
	}
	return granted, ended
}

func (l *ledger) status(g *grant) *hadooppb.ContainerStatus {
	status := &hadooppb.ContainerStatus{
		ContainerId: app.Container(l.attempt, g.index).Proto(), State: hadooppb.ContainerState_C_RUNNING.Enum(),
		Capability: app.Resource(g.size), Diagnostics: new(""),
	}
	if g.result == nil {
		return status
	}
	exit, diagnostics := app.ExitStatus(g.result), g.result.Reason
	switch {
	case exit == app.ExitPreempted && g.stopStatus == app.ExitAborted:
		exit, diagnostics = g.stopStatus, "Container released by application"
	case exit == app.ExitPreempted && g.stopStatus != 0:
		exit, diagnostics = g.stopStatus, "Container killed by the ApplicationMaster"
	}
	status.State, status.ExitStatus, status.Diagnostics = hadooppb.ContainerState_C_COMPLETE.Enum(), &exit, &diagnostics
	return status
}
