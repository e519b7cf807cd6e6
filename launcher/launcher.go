// Package launcher decides which of a node's attempts starts next, and in which room.
//
// An attempt waits in its lane until it is given room, in order. It then launches as soon as it is prepared and
// one of its lane's workers is free, so a slow fetch holds up nothing but the room that it was given. Cleanups
// have a reserve that nothing else takes, and are first in line for the ordinary room too.
//
// The package does no I/O and reads no clock. A Launcher is not safe for concurrent use.
package launcher

import (
	"slices"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// Request is what the launcher needs to know of an attempt.
type Request struct {
	Lane      lane.Lane
	User      string
	Size      resource.Room
	TimeLimit time.Duration
	// Reserved says that the RM counted this cleanup in the reserve, so that is tried first.
	Reserved bool
}

// Launch tells the caller to start an attempt, and then to call Launched or Remove.
type Launch[ID comparable] struct {
	ID        ID
	InReserve bool
	Waited    time.Duration
}

type phase int

const (
	waiting phase = iota
	admitted
	launching
	running
)

type entry[ID comparable] struct {
	Request
	id        ID
	added     time.Time
	phase     phase
	prepared  bool
	inReserve bool
}

type queue[ID comparable] struct {
	// Both are in order of arrival. The admitted have room, and lack their files or a worker.
	waiting, admitted  []*entry[ID]
	launching, running int
}

// Launcher holds a node's lanes and rooms. The caller names attempts by any comparable ID.
type Launcher[ID comparable] struct {
	rooms   rooms
	workers int
	lanes   [lane.Count]queue[ID]
	entries map[ID]*entry[ID]
}

// New returns an empty launcher in which each lane may have as many launches under way as workers.
func New[ID comparable](room, reserve resource.Room, workers int) *Launcher[ID] {
	return &Launcher[ID]{rooms: newRooms(room, reserve), workers: workers, entries: map[ID]*entry[ID]{}}
}

// Resize changes the ordinary room, as when a device is taken out. The caller removes what it could then never hold.
func (l *Launcher[ID]) Resize(room resource.Room) { l.rooms.room = room }

// Add puts a new attempt at the end of its lane. It reports false, and keeps nothing, if no room could ever hold it.
func (l *Launcher[ID]) Add(id ID, request Request, now time.Time) bool {
	if !l.rooms.couldHold(request) {
		return false
	}
	e := &entry[ID]{Request: request, id: id, added: now}
	l.entries[id] = e
	l.lanes[e.Lane].waiting = append(l.lanes[e.Lane].waiting, e)
	return true
}

// Adopt counts an attempt that is already running, whether or not there is room for it.
func (l *Launcher[ID]) Adopt(id ID, request Request, inReserve bool) {
	l.entries[id] = &entry[ID]{Request: request, id: id, phase: running, inReserve: inReserve}
	l.rooms.take(request, inReserve)
	l.lanes[request.Lane].running++
}

// Prepared says that the attempt has all that it needs to launch.
func (l *Launcher[ID]) Prepared(id ID) {
	if e := l.entries[id]; e != nil {
		e.prepared = true
	}
}

// Next returns an attempt to launch now. Call it after every change, until it reports false.
func (l *Launcher[ID]) Next(now time.Time) (Launch[ID], bool) {
	l.admit()
	for i := range l.lanes {
		q := &l.lanes[i]
		if q.launching >= l.workers {
			continue
		}
		if at := slices.IndexFunc(q.admitted, func(e *entry[ID]) bool { return e.prepared }); at >= 0 {
			e := q.admitted[at]
			q.admitted = without(q.admitted, e)
			e.phase = launching
			q.launching++
			return Launch[ID]{ID: e.id, InReserve: e.inReserve, Waited: now.Sub(e.added)}, true
		}
	}
	return Launch[ID]{}, false
}

// Launched frees the worker that launched the attempt, which keeps its room.
func (l *Launcher[ID]) Launched(id ID) {
	if e := l.entries[id]; e != nil && e.phase == launching {
		e.phase = running
		l.lanes[e.Lane].launching--
		l.lanes[e.Lane].running++
	}
}

// Remove frees whatever the attempt holds: its place in line, its worker or its room.
func (l *Launcher[ID]) Remove(id ID) {
	e := l.entries[id]
	if e == nil {
		return
	}
	delete(l.entries, id)
	q := &l.lanes[e.Lane]
	switch e.phase {
	case waiting:
		q.waiting = without(q.waiting, e)
		return
	case admitted:
		q.admitted = without(q.admitted, e)
	case launching:
		q.launching--
	case running:
		q.running--
	}
	l.rooms.free(e.Request, e.inReserve)
}

// admit gives out room. Nothing overtakes an attempt that waits for ordinary room, so a large one cannot starve.
func (l *Launcher[ID]) admit() {
	if !l.admitCleanups() {
		return
	}
	for _, q := range []*queue[ID]{&l.lanes[lane.Control], &l.lanes[lane.Work]} {
		for len(q.waiting) > 0 {
			if !l.rooms.roomAdmits(q.waiting[0].Request) {
				return
			}
			l.give(q.waiting[0], false)
		}
	}
}

// admitCleanups reports whether the line for ordinary room is clear. The reserve has no line, so that a user who
// holds a full share of it delays nobody else.
func (l *Launcher[ID]) admitCleanups() (lineClear bool) {
	lineClear = true
	for _, e := range slices.Clone(l.lanes[lane.Cleanup].waiting) {
		room := lineClear && l.rooms.roomAdmits(e.Request)
		switch {
		case l.rooms.reserveAdmits(e.Request) && (e.Reserved || !room):
			l.give(e, true)
		case room:
			l.give(e, false)
		case e.Size.Fits(l.rooms.room):
			lineClear = false
		}
	}
	return lineClear
}

func (l *Launcher[ID]) give(e *entry[ID], inReserve bool) {
	q := &l.lanes[e.Lane]
	q.waiting, q.admitted = without(q.waiting, e), append(q.admitted, e)
	e.phase, e.inReserve = admitted, inReserve
	l.rooms.take(e.Request, inReserve)
}

// without takes constant time for the head of a line, which is the usual case.
func without[ID comparable](line []*entry[ID], e *entry[ID]) []*entry[ID] {
	at := slices.Index(line, e)
	if at == 0 {
		line[0] = nil
		return line[1:]
	}
	return slices.Delete(line, at, at+1)
}

// Stats describes one lane.
type Stats struct {
	// Queued counts the attempts that are not running yet, and Oldest is the longest that one has waited to launch.
	Queued  int
	Oldest  time.Duration
	Running int
}

// Stats describes each lane.
func (l *Launcher[ID]) Stats(now time.Time) [lane.Count]Stats {
	var all [lane.Count]Stats
	for i, q := range l.lanes {
		all[i] = Stats{Queued: len(q.waiting) + len(q.admitted) + q.launching, Running: q.running}
		for _, e := range slices.Concat(q.admitted, q.waiting[:min(1, len(q.waiting))]) {
			all[i].Oldest = max(all[i].Oldest, now.Sub(e.added))
		}
	}
	return all
}
