// Package roster is the agent's deciding code: which attempts a node holds, which of them may start, and what the RM
// has yet to be told. It does no I/O and reads no clock. Orders and events go in through methods, Effects gives out
// what the agent must do, and Report what it must send. One goroutine owns a Roster.
//
// An attempt's way through it: orders.go takes it, and life.go follows it to its end.
package roster

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/agent/allot"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/launcher"
)

// Config is what stays the same for as long as an agent runs.
type Config struct {
	Room, Reserve resource.Room
	// Workers is how many launches each lane may have under way.
	Workers int
	BootID  string
	// Cores is empty unless tasks are pinned.
	Cores []allot.Core
	// Lacks lists the features that the host does not allow.
	Lacks []string
}

// Roster is the state of one node.
type Roster struct {
	config   Config
	attempts map[Key]*attempt
	lanes    *launcher.Launcher[*attempt]
	ledger   *allot.Ledger
	// room is the configured room, with the node's devices and counts.
	room    resource.Room
	backlog backlog
	effects []Effect

	welcome *api.Welcome
	// linked is false from a hello until its welcome.
	linked bool
	outbox outbox

	site    Site
	jobDirs []*api.KeptDir
	// fitness is the part of the offer that the health checks decide.
	fitness                 *api.Offer
	offered                 *api.Offer
	stuckRoom, stuckReserve resource.Room
}

// New returns a roster that holds nothing.
func New(config Config) *Roster {
	r := &Roster{
		config: config, attempts: map[Key]*attempt{}, backlog: backlog{}, fitness: &api.Offer{},
		lanes:  launcher.New[*attempt](config.Room, config.Reserve, config.Workers),
		ledger: allot.New(config.Cores), room: config.Room,
	}
	r.offer()
	return r
}

// Key is an attempt's id as a value for maps.
type Key struct {
	cluster uint32
	serial  uint64
}

// KeyOf returns an attempt's key.
func KeyOf(id *api.AttemptID) Key { return Key{id.GetCluster(), id.GetSerial()} }

type phase int

const (
	queued phase = iota
	launching
	running
	storing
	ended
)

type attempt struct {
	id      *api.AttemptID
	request launcher.Request
	// claim is held from its launch until its last process has ended. It is nil for a plain attempt.
	claim *allot.Claim
	// assignment is nil if the attempt was adopted.
	assignment *api.Assignment
	// startDelay is how long the news of its start may wait.
	startDelay time.Duration

	phase                    phase
	inReserve, stuck, killed bool
	// leaseFrom is the uptime from which its lease counts, if it is leased.
	leased    bool
	leaseFrom time.Duration
	startedAt *timestamppb.Timestamp
	end       *api.Ended
}

// where lists attempts, oldest first, so that the same events always have the same effects.
func (r *Roster) where(keep func(*attempt) bool) []*attempt {
	found := slices.DeleteFunc(slices.Collect(maps.Values(r.attempts)), func(t *attempt) bool { return !keep(t) })
	slices.SortFunc(found, func(a, b *attempt) int {
		return cmp.Or(cmp.Compare(a.id.GetSerial(), b.id.GetSerial()), cmp.Compare(a.id.GetCluster(), b.id.GetCluster()))
	})
	return found
}

// Adopted is an attempt that an earlier agent launched.
type Adopted struct {
	ID                *api.AttemptID
	Request           launcher.Request
	InReserve, Leased bool
	Launched          time.Time
	Claim             *allot.Claim
}

// Adopt takes up such an attempt, whether or not there is room for it.
func (r *Roster) Adopt(a Adopted) {
	t := &attempt{id: a.ID, request: a.Request, phase: running, inReserve: a.InReserve, leased: a.Leased, startedAt: timestamppb.New(a.Launched)}
	r.attempts[KeyOf(a.ID)] = t
	t.request.Size, t.claim = r.ownPart(a.Request.Size), a.Claim
	r.lanes.Adopt(t, t.request, a.InReserve)
	r.ledger.Hold(t.claim)
	r.resize()
}

// Hello drops the old link, and lines up all that must be said again after the welcome. The caller adds who the node is.
func (r *Roster) Hello(uptime time.Duration) *api.Hello {
	r.linked, r.outbox = false, outbox{}
	features := slices.DeleteFunc(api.Features(), func(name string) bool { return slices.Contains(r.config.Lacks, name) })
	hello := &api.Hello{BootId: r.config.BootID, Offer: r.offered, Features: features, Uptime: int64(uptime)}
	for _, t := range r.where(func(*attempt) bool { return true }) {
		hello.Held = append(hello.Held, &api.Held{Id: t.id, StartedAt: t.startedAt})
		if t.stuck {
			r.outbox.stuck(t.id)
		}
		if t.phase == ended {
			r.outbox.ended(t.end, 0)
		}
	}
	return hello
}

// IsRunning reports whether an attempt has started and still has its room.
func (r *Roster) IsRunning(id *api.AttemptID) bool {
	t := r.attempts[KeyOf(id)]
	return t != nil && t.phase == running
}

// Lanes says how full each lane is.
func (r *Roster) Lanes(now time.Time) [lane.Count]launcher.Stats { return r.lanes.Stats(now) }
