package roster

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rung/rung/agent/allot"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/launcher"
)

// claimWorld is a node with four GPUs and four cores, whose RM sends tasks without regard to its offer.
type claimWorld struct {
	roster  *Roster
	working []*allot.Device
	serial  uint64
	sizes   map[uint64]resource.Room
	// running holds each claim as its record has it.
	running map[uint64][]byte
}

func (w *claimWorld) claimOf(t *rapid.T, serial uint64) (claim *allot.Claim) {
	if err := json.Unmarshal(w.running[serial], &claim); err != nil {
		t.Fatal(err)
	}
	return claim
}

func (w *claimWorld) restart(t *rapid.T) {
	w.roster = New(Config{Room: resource.Room{CPU: 4000, Memory: resource.GiB}, Workers: 2, Cores: []allot.Core{{ID: 0}, {ID: 1}, {ID: 2, NUMA: 1}, {ID: 3, NUMA: 1}}})
	w.roster.SetDevices(w.working, nil, time.Time{})
	for _, serial := range slices.Sorted(maps.Keys(w.running)) {
		claim := w.claimOf(t, serial)
		if rapid.IntRange(0, 9).Draw(t, "damage") == 0 {
			claim = &allot.Claim{Unknown: true, Cores: claim.Cores}
		}
		w.roster.Adopt(Adopted{ID: &api.AttemptID{Serial: serial}, Request: launcher.Request{Lane: lane.Work, Size: w.sizes[serial]}, Claim: claim})
	}
}

func (w *claimWorld) assign(t *rapid.T) {
	w.serial++
	w.sizes[w.serial] = resource.Room{
		CPU: rapid.SampledFrom([]resource.Millicores{500, 1000, 2000}).Draw(t, "cpu"), Memory: 1, GPUs: resource.GPUs(rapid.IntRange(0, 3).Draw(t, "gpus")),
	}
	w.roster.Obey(&api.Orders{Assignments: []*api.Assignment{{
		Stage: &api.StageSpec{Size: api.NewRoom(w.sizes[w.serial])}, Attempts: []*api.Order{{Id: &api.AttemptID{Serial: w.serial}}},
	}}}, time.Time{})
	w.roster.Prepared(&api.AttemptID{Serial: w.serial})
}

func (w *claimWorld) end(t *rapid.T) {
	if len(w.running) > 0 {
		serial := rapid.SampledFrom(slices.Sorted(maps.Keys(w.running))).Draw(t, "ends")
		delete(w.running, serial)
		w.roster.Finish(&api.Ended{Id: &api.AttemptID{Serial: serial}, Result: &api.Result{}})
	}
}

// survey finds some of the GPUs, under names that follow their order.
func (w *claimWorld) survey(t *rapid.T) {
	w.working = nil
	for name, number := range rapid.SliceOfDistinct(rapid.IntRange(0, 3), rapid.ID).Draw(t, "working") {
		w.working = append(w.working, &allot.Device{
			Name: fmt.Sprint(name), Resource: resource.GPU, Own: []string{fmt.Sprint("gpu", number)}, Shared: []string{"kfd"}, NUMA: number / 2,
		})
	}
	w.roster.SetDevices(w.working, nil, time.Time{})
}

func (w *claimWorld) check(t *rapid.T) {
	w.roster.GiveTurns(time.Time{}, 0)
	for effects := w.roster.Effects(); len(effects) > 0; effects = w.roster.Effects() {
		for _, effect := range effects {
			launch, launched := effect.Do.(Launch)
			if !launched {
				continue
			}
			size, claim := w.sizes[effect.ID.Serial], launch.Claim
			if len(claim.Devices) != int(size.GPUs) || len(claim.Cores) != int(size.CPU/resource.Core) ||
				slices.ContainsFunc(claim.Devices, func(d *allot.Device) bool { return !slices.Contains(w.working, d) }) {
				t.Fatalf("%v was given %+v", size, claim)
			}
			w.running[effect.ID.Serial], _ = json.Marshal(claim)
			w.roster.Started(effect.ID, time.Time{})
		}
		w.roster.GiveTurns(time.Time{}, 0)
	}
	var held []string
	for serial := range w.running {
		claim := w.claimOf(t, serial)
		for _, d := range claim.Devices {
			held = append(held, d.Own[0])
		}
		for _, core := range claim.Cores {
			held = append(held, fmt.Sprint("core", core))
		}
	}
	if slices.Sort(held); len(slices.Compact(slices.Clone(held))) != len(held) {
		t.Fatalf("something is held twice: %v", held)
	}
	if offered := w.roster.offered.Room.Gpus; len(w.running) == 0 && int(offered) != len(w.working) {
		t.Fatalf("an idle node with %d GPUs offers %d", len(w.working), offered)
	}
}

func TestNoDeviceOrCoreIsEverGivenTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &claimWorld{sizes: map[uint64]resource.Room{}, running: map[uint64][]byte{}}
		w.restart(t)
		w.survey(t)
		t.Repeat(map[string]func(*rapid.T){"assign": w.assign, "again": w.assign, "end": w.end, "survey": w.survey, "restart": w.restart, "": w.check})
	})
}
