package launcher

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// story drives a node with the default reserve and two workers to a lane.
type story struct {
	*Launcher[string]
	t   *testing.T
	now time.Time
}

func nodeWith(t *testing.T, n resource.Millicores) *story {
	return &story{Launcher: New[string](cores(n), lane.DefaultReserve, 2), t: t, now: time.Unix(0, 0)}
}

func cores(n resource.Millicores) resource.Room {
	return resource.Room{CPU: n * resource.Core, Memory: resource.Bytes(n) * resource.GiB}
}

func work(n resource.Millicores) Request { return Request{Lane: lane.Work, Size: cores(n)} }

func cleanupOf(user string) Request {
	return Request{Lane: lane.Cleanup, User: user, Size: lane.DefaultCleanup, TimeLimit: time.Minute, Reserved: true}
}

func (s *story) arrives(request Request, ids ...string) {
	for _, id := range ids {
		s.Add(id, request, s.now)
		s.Prepared(id)
	}
}

// launches checks what is told to launch now, and leaves those launches under way.
func (s *story) launches(want ...string) {
	s.t.Helper()
	var got []string
	for launch, ok := s.Next(s.now); ok; launch, ok = s.Next(s.now) {
		if launch.InReserve {
			launch.ID += " in the reserve"
		}
		got = append(got, launch.ID)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("launched %q, want %q", got, want)
	}
}

// starts is launches, after which all launches finish.
func (s *story) starts(want ...string) {
	s.t.Helper()
	s.launches(want...)
	for id := range s.entries {
		s.Launched(id)
	}
}

func TestACleanupPassesTenThousandQueuedTasks(t *testing.T) {
	s := nodeWith(t, 2)
	for i := range 10_000 {
		s.arrives(work(1), fmt.Sprint("map", i))
	}
	s.starts("map0", "map1")
	s.arrives(cleanupOf("ann"), "cleanup")
	s.starts("cleanup in the reserve")
	s.Remove("cleanup")
	s.starts()
	s.Remove("map1")
	s.starts("map2")
}

func TestOtherLanesLaunchWhileEveryWorkLaunchIsStuck(t *testing.T) {
	s := nodeWith(t, 8)
	s.arrives(work(1), "a", "b", "c")
	s.launches("a", "b")
	s.arrives(Request{Lane: lane.Control, Size: cores(1)}, "setup")
	s.arrives(cleanupOf("ann"), "cleanup")
	s.launches("cleanup in the reserve", "setup")
	s.Launched("a")
	s.launches("c")
}

func TestASlowFetchKeepsItsRoomAndHoldsUpNobody(t *testing.T) {
	s := nodeWith(t, 4)
	for _, id := range []string{"pull1", "pull2", "pull3"} {
		s.Add(id, work(1), s.now)
	}
	s.arrives(work(1), "quick", "backlog")
	s.starts("quick")
	s.Prepared("pull2")
	s.starts("pull2")
	s.Remove("pull1")
	s.starts("backlog")
}

func TestALargeCleanupIsFirstInLineForOrdinaryRoom(t *testing.T) {
	s := nodeWith(t, 2)
	s.arrives(work(1), "a", "b", "c")
	s.starts("a", "b")
	s.arrives(Request{Lane: lane.Control, Size: cores(1)}, "setup")
	s.arrives(Request{Lane: lane.Cleanup, Size: cores(2), TimeLimit: time.Minute}, "large")
	s.Remove("a")
	s.starts()
	s.Remove("b")
	s.starts("large")
	s.Remove("large")
	s.starts("setup", "c")
}

func TestOneUserHoldsAtMostHalfTheReserve(t *testing.T) {
	s := nodeWith(t, 1)
	s.arrives(work(1), "a", "b")
	s.starts("a")
	s.arrives(cleanupOf("ann"), "ann1", "ann2", "ann3")
	s.arrives(cleanupOf("bob"), "bob1")
	s.starts("ann1 in the reserve", "bob1 in the reserve")
	s.Remove("ann1")
	s.starts("ann2 in the reserve")
	s.Remove("a")
	s.starts("ann3")
}

func TestACleanupRunsWhereTheRMCountedItIfItCan(t *testing.T) {
	s := nodeWith(t, 1)
	ordinary := cleanupOf("ann")
	ordinary.Reserved = false
	s.arrives(ordinary, "first")
	s.starts("first")
	s.Remove("first")
	s.arrives(work(1), "backlog")
	s.starts("backlog")
	s.arrives(ordinary, "second")
	s.starts("second in the reserve")
}

func TestAdoptedAttemptsKeepTheirRoomOnASmallerNode(t *testing.T) {
	s := nodeWith(t, 1)
	s.Adopt("old1", work(1), false)
	s.Adopt("old2", work(1), false)
	if s.Add("large", work(2), s.now) {
		t.Error("took an attempt that can never fit")
	}
	s.arrives(work(1), "new")
	s.Remove("old1")
	s.starts()
	s.Remove("old2")
	s.starts("new")
}

func TestStatsGiveDepthsAndWaits(t *testing.T) {
	s := nodeWith(t, 1)
	s.arrives(work(1), "a", "b")
	s.starts("a")
	s.now = s.now.Add(time.Second)
	s.arrives(work(1), "c")
	s.now = s.now.Add(time.Second)
	want := [lane.Count]Stats{lane.Work: {Queued: 2, Oldest: 2 * time.Second, Running: 1}}
	if got := s.Stats(s.now); got != want {
		t.Errorf("stats are %+v, want %+v", got, want)
	}
	s.Remove("a")
	if launch, _ := s.Next(s.now); launch.Waited != 2*time.Second {
		t.Errorf("b waited %s, want 2s", launch.Waited)
	}
}
