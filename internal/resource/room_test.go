package resource

import (
	"testing"

	"pgregory.net/rapid"
)

var someDimensions = []Dimension{CPU, Memory, GPU, Counted("a"), Counted("ab"), Counted("b")}

func drawRoom(t *rapid.T, label string) (room Room) {
	for _, d := range someDimensions {
		room = room.With(d, max(0, rapid.Int64Range(-6, 12).Draw(t, label)))
	}
	return room
}

func TestArithmeticHoldsInEveryResource(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, room := drawRoom(t, "size"), drawRoom(t, "room")
		fits, allowed, share := true, true, 0.0
		for _, d := range someDimensions {
			a, b := size.Amount(d), room.Amount(d)
			if size.Add(room).Amount(d) != a+b || size.Sub(room).Amount(d) != a-b || size.Max(room).Amount(d) != max(a, b) || size.Times(-3).Amount(d) != -3*a {
				t.Fatalf("%s of %v and %v does not add up", d.Key, size, room)
			}
			if fits = fits && a <= b; b > 0 {
				allowed, share = allowed && a <= b, max(share, float64(a)/float64(b))
			}
		}
		if size.Fits(room) != fits || size.Sub(room).Negative() != !room.Fits(size) || room.AsLimit().Allows(size) != allowed || size.ShareOf(room) != share {
			t.Fatalf("%v and %v compare wrongly", size, room)
		}
		if size.Add(room).Sub(room) != size || NewCounts(size.Counts.Map()) != size.Counts {
			t.Fatalf("%v does not equal itself", size)
		}
		if size.Fits(room) != (len(size.Beyond(room)) == 0) {
			t.Fatalf("Fits and Beyond disagree on %v in %v", size, room)
		}
		if n := room.Holds(size); size != (Room{}) && (!size.Times(n).Fits(room) || size.Times(n+1).Fits(room)) {
			t.Fatalf("%v holds %d of %v", room, n, size)
		}
	})
}

func TestACapOfZeroAllowsNothingAndOneLeftOutAllowsAll(t *testing.T) {
	task := Room{CPU: Core, Memory: GiB}
	if limit := (Cap{CPU: new(Millicores(0))}).Limit(); limit.Allows(task) || limit.String() != "0 CPU" {
		t.Errorf("the cap %q allows %v", limit, task)
	}
	if limit := (Cap{Memory: new(2 * GiB)}).Limit(); !limit.Holds(task, 2) || limit.Holds(task, 3) || limit.String() != "2GiB" {
		t.Errorf("the cap %q does not hold just two of %v", limit, task)
	}
}

func TestWhatAsksForNoGPUIsNotHeldUpByThem(t *testing.T) {
	plain := Room{CPU: Core, Memory: GiB}
	extra := Room{GPUs: 1, Counts: NewCounts(map[string]int64{"matlab": 1})}
	if overdrawn := plain.Sub(extra); !plain.Fits(overdrawn) || overdrawn.Holds(plain) != 1 || extra.Fits(overdrawn) {
		t.Errorf("%v is judged wrongly", overdrawn)
	}
	limit := Cap{GPUs: new(GPUs(0)), Counts: map[string]int64{"matlab": 0}}.Limit()
	if limit.Closed() || !limit.Admits(extra, plain) || limit.Admits(plain, extra.Only(GPU)) || limit.Admits(plain, extra.Only(Counted("matlab"))) {
		t.Errorf("the cap %q is judged wrongly", limit)
	}
	if got := plain.Add(extra).String(); got != "1 CPU, 1GiB, 1 GPU and 1 matlab" {
		t.Errorf("got %q", got)
	}
}

func TestCountsAreReadAsAFlag(t *testing.T) {
	var counts Counts
	for _, text := range []string{"matlab=2", "ansys@db, fpga = 3"} {
		if err := counts.Set(text); err != nil {
			t.Fatal(err)
		}
	}
	for _, text := range []string{"", "=1", "x=-1", "x=1.5", "x=", "GPU=1", "a b=1", "x=1000000001", "x\x1b=1"} {
		if counts.Set(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
	if got := counts.String(); got != "ansys@db=1,fpga=3,matlab=2" {
		t.Errorf("got %q", got)
	}
}
