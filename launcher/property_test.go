package launcher

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// model keeps its own books, from nothing but what the launcher tells its caller.
type model struct {
	*Launcher[int]
	next     int
	queued   map[int]Request
	underWay map[int]Request
	holding  map[int]held
}

type held struct {
	Request
	inReserve bool
}

const modelWorkers = 2

var modelRoom = cores(3)

var requests = rapid.Custom(func(t *rapid.T) Request {
	return Request{
		Lane: lane.Lane(rapid.IntRange(0, lane.Count-1).Draw(t, "lane")),
		User: rapid.SampledFrom([]string{"ann", "bob", "cy"}).Draw(t, "user"),
		Size: resource.Room{
			CPU:    rapid.SampledFrom([]resource.Millicores{100, 250, 1000, 3000}).Draw(t, "cpu"),
			Memory: rapid.SampledFrom([]resource.Bytes{64, 256, 2048}).Draw(t, "memory") * resource.MiB,
		},
		TimeLimit: rapid.SampledFrom([]time.Duration{time.Minute, time.Hour, 0}).Draw(t, "limit"),
		Reserved:  rapid.Bool().Draw(t, "reserved"),
	}
})

func pick(t *rapid.T, ids []int) int {
	if len(ids) == 0 {
		t.Skip()
	}
	return rapid.SampledFrom(ids).Draw(t, "id")
}

func (m *model) remove(id int) {
	m.Remove(id)
	delete(m.queued, id)
	delete(m.underWay, id)
	delete(m.holding, id)
}

func (m *model) launch(t *rapid.T) {
	for launch, ok := m.Next(time.Time{}); ok; launch, ok = m.Next(time.Time{}) {
		request, queued := m.queued[launch.ID]
		if !queued {
			t.Fatalf("launched %d, which was launched or removed before", launch.ID)
		}
		if launch.InReserve && (request.Lane != lane.Cleanup || !lane.SuitsReserve(request.Size, request.TimeLimit, lane.DefaultReserve)) {
			t.Fatalf("%+v is in the reserve", request)
		}
		delete(m.queued, launch.ID)
		m.underWay[launch.ID], m.holding[launch.ID] = request, held{request, launch.InReserve}
	}
}

func (m *model) check(t *rapid.T) {
	m.launch(t)
	var room, reserve resource.Room
	shares := map[string]resource.Room{}
	for _, h := range m.holding {
		if h.inReserve {
			reserve, shares[h.User] = reserve.Add(h.Size), shares[h.User].Add(h.Size)
		} else {
			room = room.Add(h.Size)
		}
		if !room.Fits(modelRoom) || !reserve.Fits(lane.DefaultReserve) || !shares[h.User].Fits(lane.UserShare(lane.DefaultReserve)) {
			t.Fatalf("overcommitted: room %s, reserve %s, shares %v", room, reserve, shares)
		}
	}
	var workers [lane.Count]int
	for _, request := range m.underWay {
		if workers[request.Lane]++; workers[request.Lane] > modelWorkers {
			t.Fatalf("the %s lane has too many launches under way", request.Lane)
		}
	}
	if workers[lane.Cleanup] == modelWorkers {
		return
	}
	for id, r := range m.queued {
		if r.Lane == lane.Cleanup && lane.SuitsReserve(r.Size, r.TimeLimit, lane.DefaultReserve) && reserve == (resource.Room{}) {
			t.Fatalf("cleanup %d waits beside an empty reserve", id)
		}
	}
}

func TestRoomsHoldAndEverythingLaunchesOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{
			Launcher: New[int](modelRoom, lane.DefaultReserve, modelWorkers),
			queued:   map[int]Request{}, underWay: map[int]Request{}, holding: map[int]held{},
		}
		t.Repeat(map[string]func(*rapid.T){
			"": m.check,
			"add": func(t *rapid.T) {
				for _, request := range rapid.SliceOfN(requests, 1, 4).Draw(t, "requests") {
					m.next++
					m.queued[m.next] = request
					m.Add(m.next, request, time.Time{})
					m.Prepared(m.next)
				}
			},
			"launched": func(t *rapid.T) {
				id := pick(t, slices.Sorted(maps.Keys(m.underWay)))
				m.Launched(id)
				delete(m.underWay, id)
			},
			"end":    func(t *rapid.T) { m.remove(pick(t, slices.Sorted(maps.Keys(m.holding)))) },
			"recall": func(t *rapid.T) { m.remove(pick(t, slices.Sorted(maps.Keys(m.queued)))) },
		})
		for len(m.holding) > 0 {
			m.remove(slices.Min(slices.Collect(maps.Keys(m.holding))))
			m.check(t)
		}
		if len(m.queued) > 0 || m.Stats(time.Time{}) != [lane.Count]Stats{} || len(m.rooms.shares) > 0 {
			t.Fatalf("an idle node still has %v queued, with %+v", m.queued, m.rooms)
		}
	})
}

func TestOrdinaryRoomGoesByLaneAndThenByArrival(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOf(requests).Draw(t, "requests")
		l := New[int](modelRoom, resource.Room{}, len(all))
		var want, got []int
		for id, request := range all {
			l.Add(id, request, time.Time{})
			l.Prepared(id)
			want = append(want, id)
		}
		slices.SortStableFunc(want, func(a, b int) int { return int(all[a].Lane - all[b].Lane) })
		for ended := range all {
			for launch, ok := l.Next(time.Time{}); ok; launch, ok = l.Next(time.Time{}) {
				got = append(got, launch.ID)
			}
			if ended == len(got) {
				break
			}
			l.Remove(got[ended])
		}
		if !slices.Equal(got, want) {
			t.Fatalf("launched %v, want %v", got, want)
		}
	})
}
