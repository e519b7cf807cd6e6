package resource

import (
	"fmt"
	"slices"
	"strings"
)

// Dimension is one resource.
type Dimension struct {
	// Key is its name in files and flags, and Noun its name in a sentence.
	Key, Noun string
}

// The resources that have a field in Room.
var (
	CPU    = Dimension{"cpu", "CPU"}
	Memory = Dimension{"memory", "memory"}
	GPU    = Dimension{"gpus", "GPUs"}
)

// Counted is the resource of a name in Counts.
func Counted(name string) Dimension { return Dimension{name, name} }

// IsCounted reports whether the resource is one in Counts.
func (d Dimension) IsCounted() bool { return d != CPU && d != Memory && d != GPU }

// Words gives an amount with its unit.
func (d Dimension) Words(amount int64) string {
	switch {
	case d == CPU:
		return Millicores(amount).String() + " CPU"
	case d == Memory:
		return Bytes(amount).String()
	case d == GPU && amount == 1:
		return "1 GPU"
	}
	return fmt.Sprint(amount, " ", d.Noun)
}

// Dimensions lists the resources of which r has an amount.
func (r Room) Dimensions() []Dimension {
	all := slices.DeleteFunc([]Dimension{CPU, Memory, GPU}, func(d Dimension) bool { return r.Amount(d) == 0 })
	for name := range r.Counts.All() {
		all = append(all, Counted(name))
	}
	return all
}

// Amount is how much r has of one resource.
func (r Room) Amount(d Dimension) int64 {
	switch d {
	case CPU:
		return int64(r.CPU)
	case Memory:
		return int64(r.Memory)
	case GPU:
		return int64(r.GPUs)
	}
	return r.Counts.Of(d.Key)
}

// With returns r with another amount of one resource.
func (r Room) With(d Dimension, amount int64) Room {
	switch d {
	case CPU:
		r.CPU = Millicores(amount)
	case Memory:
		r.Memory = Bytes(amount)
	case GPU:
		r.GPUs = GPUs(amount)
	default:
		r.Counts = r.Counts.plus(pack(appendEntry(nil, d.Key, amount-r.Counts.Of(d.Key))), 1)
	}
	return r
}

// Only returns r without its other resources.
func (r Room) Only(d Dimension) Room { return Room{}.With(d, r.Amount(d)) }

// Beyond lists the resources that keep r from fitting in room.
func (r Room) Beyond(room Room) []Dimension {
	return slices.DeleteFunc(r.Dimensions(), func(d Dimension) bool { return r.Only(d).Fits(room.Only(d)) })
}

// String always has CPU and memory, and the other resources where r has any.
func (r Room) String() string {
	return r.words(append([]Dimension{CPU, Memory}, r.Extra().Dimensions()...))
}

func (r Room) words(dimensions []Dimension) string {
	words := make([]string, len(dimensions))
	for i, d := range dimensions {
		words[i] = d.Words(r.Amount(d))
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}
