package fairio

import (
	"maps"
	"testing"
	"time"
)

const mib = 1 << 20

// A disk that does 40MiB a second: with a long queue, and at half of that with none.
var (
	congested = load{elapsed: Tick, bytes: 20 * mib, requests: 40, waited: 10 * time.Second}
	calm      = load{elapsed: Tick, bytes: 10 * mib, requests: 200, waited: 400 * time.Millisecond}
	hog       = use{written: 19 * mib, waits: true}
	syncer    = use{written: 16 << 10, waits: true}
)

func TestWhoIsCappedAndWhen(t *testing.T) {
	type tasks = map[string]use
	type caps = map[string]uint64
	type phase struct {
		ticks int
		disk  load
		tasks tasks
		want  caps
	}
	capped := phase{1, congested, tasks{"hog": hog, "other": syncer}, caps{"hog": 16 * mib}}
	for name, phases := range map[string][]phase{
		"a writer alone has the whole disk":       {{9, congested, tasks{"hog": hog, "idle": {}}, nil}},
		"heavy writers are left to each other":    {{9, congested, tasks{"hog": hog, "other": hog}, nil}},
		"a disk that keeps up costs nobody":       {{9, calm, tasks{"hog": hog, "other": syncer}, nil}},
		"heavy writers divide one cap":            {{1, congested, tasks{"a": hog, "b": hog, "other": syncer}, caps{"a": 8 * mib, "b": 8 * mib}}},
		"the agent's own probe counts":            {{1, congested, tasks{"hog": hog, self: {waits: true}}, caps{"hog": 16 * mib}}},
		"the cap stays while the other works":     {capped, {99, calm, tasks{"hog": hog, "other": syncer}, capped.want}},
		"the cap stays while the other is stuck":  {capped, {99, congested, tasks{"hog": hog, "other": {}}, capped.want}},
		"the cap goes when the other falls quiet": {capped, {6, calm, tasks{"hog": hog, "other": {}}, nil}},
		"the cap goes when the other ends":        {capped, {1, calm, tasks{"hog": hog}, nil}},
		"a disk that completes nothing":           {{1, load{elapsed: Tick, queued: 9}, tasks{"hog": hog, "other": syncer}, caps{"hog": leastCap}}},
	} {
		s, now := newShare(), time.Unix(1e9, 0)
		for i, p := range phases {
			var got caps
			for range p.ticks {
				now = now.Add(Tick)
				got = s.step(now, p.disk, p.tasks)
			}
			if !maps.Equal(got, p.want) {
				t.Errorf("%s, phase %d: got %v, want %v", name, i, got, p.want)
			}
		}
	}
}
