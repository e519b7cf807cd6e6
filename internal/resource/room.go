package resource

import (
	"cmp"
	"math"
)

// Room is what a task asks for and what a node offers. A new resource is a name in Counts, and not a further field:
// the compiler keeps a struct of up to four words in registers.
type Room struct {
	CPU    Millicores
	Memory Bytes
	GPUs   GPUs
	Counts Counts `yaml:"resources"`
}

// The scheduler calls Add, Sub, Fits, Times, Holds and ShareOf for every node that it looks at. So they are written
// out, and do not look into Counts for a task that asks for none.

// Add returns r and other together.
func (r Room) Add(other Room) Room {
	if !other.Counts.IsZero() {
		r.Counts = r.Counts.plus(other.Counts, 1)
	}
	return Room{r.CPU + other.CPU, r.Memory + other.Memory, r.GPUs + other.GPUs, r.Counts}
}

// Sub returns r less other. The result may be negative.
func (r Room) Sub(other Room) Room {
	if !other.Counts.IsZero() {
		r.Counts = r.Counts.plus(other.Counts, -1)
	}
	return Room{r.CPU - other.CPU, r.Memory - other.Memory, r.GPUs - other.GPUs, r.Counts}
}

// Fits reports whether r is no larger than room in any resource. A room that is overdrawn in GPUs or in a count, as
// when a device is taken out, still fits what asks for none.
func (r Room) Fits(room Room) bool {
	return r.CPU <= room.CPU && r.Memory <= room.Memory && r.GPUs <= max(room.GPUs, 0) && (r.Counts.IsZero() || r.Counts.fits(room.Counts))
}

// Times is the room of n tasks of size r.
func (r Room) Times(n int) Room {
	if n != 1 && !r.Counts.IsZero() {
		r.Counts = Counts{}.plus(r.Counts, int64(n))
	}
	return Room{r.CPU * Millicores(n), r.Memory * Bytes(n), r.GPUs * GPUs(n), r.Counts}
}

// Holds is the number of tasks of a size that fit in r.
func (r Room) Holds(size Room) int {
	if !size.Fits(r) {
		return 0
	}
	n := min(quotient(r.CPU, size.CPU), quotient(r.Memory, size.Memory), quotient(r.GPUs, size.GPUs), math.MaxInt32)
	if !size.Counts.IsZero() {
		for name, amount := range size.Counts.All() {
			n = min(n, quotient(r.Counts.Of(name), amount))
		}
	}
	return int(n)
}

func quotient[T ~int64](room, size T) int64 {
	if size <= 0 {
		return math.MaxInt64
	}
	return int64(room / size)
}

// ShareOf is the largest fraction that r is of any resource that whole has.
func (r Room) ShareOf(whole Room) float64 {
	share := raise(raise(raise(0, r.CPU, whole.CPU), r.Memory, whole.Memory), r.GPUs, whole.GPUs)
	if !r.Counts.IsZero() {
		for name, amount := range r.Counts.All() {
			share = raise(share, amount, whole.Counts.Of(name))
		}
	}
	return share
}

// raise returns the fraction that used is of whole, if that is more than share.
func raise[T ~int64](share float64, used, whole T) float64 {
	if whole > 0 {
		if fraction := float64(used) / float64(whole); fraction > share {
			return fraction
		}
	}
	return share
}

// with combines the two amounts of each resource. Two zeros must give zero.
func (r Room) with(other Room, combine func(own, others int64) int64) Room {
	return Room{
		Millicores(combine(int64(r.CPU), int64(other.CPU))), Bytes(combine(int64(r.Memory), int64(other.Memory))),
		GPUs(combine(int64(r.GPUs), int64(other.GPUs))), r.Counts.with(other.Counts, combine),
	}
}

func (r Room) each(change func(amount int64) int64) Room {
	return r.with(Room{}, func(amount, _ int64) int64 { return change(amount) })
}

// Part is a fraction of r, rounded down.
func (r Room) Part(fraction float64) Room {
	return r.each(func(a int64) int64 { return int64(float64(a) * fraction) })
}

// Max takes the larger amount of each resource.
func (r Room) Max(other Room) Room { return r.with(other, func(a, b int64) int64 { return max(a, b) }) }

// Or takes from defaults each resource that is zero in r.
func (r Room) Or(defaults Room) Room {
	return r.with(defaults, func(a, b int64) int64 { return cmp.Or(a, b) })
}

// Negative reports whether r has less than none of any resource.
func (r Room) Negative() bool { return r.Max(Room{}) != r }

// Basic is r's CPU and memory, which every task needs.
func (r Room) Basic() Room { return Room{CPU: r.CPU, Memory: r.Memory} }

// Extra is r's GPUs and counts, which only some tasks need.
func (r Room) Extra() Room { return Room{GPUs: r.GPUs, Counts: r.Counts} }
