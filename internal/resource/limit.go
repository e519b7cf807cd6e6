package resource

// Cap is a limit as a configuration file has it, where a resource that is left out differs from one that is zero.
type Cap struct {
	CPU    *Millicores
	Memory *Bytes
	GPUs   *GPUs
	Counts map[string]int64 `yaml:"resources"`
}

// Limit bounds the resources that it states, and leaves the others open. The zero Limit states none.
type Limit struct {
	most Room
	// stated is not zero in each resource that is stated.
	stated Room
}

// AsLimit states the resources that r has, and leaves open those that are zero.
func (r Room) AsLimit() Limit { return Limit{most: r, stated: r} }

// Limit states the resources that the cap names.
func (c Cap) Limit() Limit {
	var l Limit
	state := func(d Dimension, amount *int64) {
		if amount != nil {
			l.most, l.stated = l.most.With(d, *amount), l.stated.With(d, 1)
		}
	}
	state(CPU, (*int64)(c.CPU))
	state(Memory, (*int64)(c.Memory))
	state(GPU, (*int64)(c.GPUs))
	for name, amount := range c.Counts {
		state(Counted(name), &amount)
	}
	return l
}

// Room gives the stated amounts, and zero for the others.
func (l Limit) Room() Room { return l.most }

// Dimensions lists the stated resources.
func (l Limit) Dimensions() []Dimension { return l.stated.Dimensions() }

// Basic leaves open all but CPU and memory.
func (l Limit) Basic() Limit { return Limit{l.most.Basic(), l.stated.Basic()} }

// Part is a fraction of the limit, rounded down.
func (l Limit) Part(fraction float64) Limit { return Limit{l.most.Part(fraction), l.stated} }

// Trim lowers each resource of room to the limit.
func (l Limit) Trim(room Room) Room {
	for _, d := range l.Dimensions() {
		room = room.With(d, min(room.Amount(d), l.most.Amount(d)))
	}
	return room
}

// Allows reports whether used keeps to the limit.
func (l Limit) Allows(used Room) bool { return l.spares(used, 0) }

// Admits reports whether more may be added to used. A resource that more does not ask for is no obstacle, even where
// used is past the limit.
func (l Limit) Admits(used, more Room) bool {
	if l.stated == (Room{}) {
		return true
	}
	l.stated.GPUs, l.stated.Counts = min(l.stated.GPUs, more.GPUs), l.stated.Counts.Among(more.Counts)
	return l.Allows(used.Add(more))
}

// LeavesRoom reports whether used leaves some of each resource that the limit states.
func (l Limit) LeavesRoom(used Room) bool { return l.spares(used, 1) }

// Closed reports whether the limit allows not even the smallest task.
func (l Limit) Closed() bool { return !l.Basic().LeavesRoom(Room{}) }

func (l Limit) spares(used Room, least int64) bool {
	switch {
	case l.stated.CPU != 0 && int64(l.most.CPU-used.CPU) < least,
		l.stated.Memory != 0 && int64(l.most.Memory-used.Memory) < least,
		l.stated.GPUs != 0 && int64(l.most.GPUs-used.GPUs) < least:
		return false
	case l.stated.Counts.IsZero():
		return true
	}
	for name := range l.stated.Counts.All() {
		if l.most.Counts.Of(name)-used.Counts.Of(name) < least {
			return false
		}
	}
	return true
}

// Holds reports whether so many tasks of a size keep to the limit. Their sum may be too large to compute.
func (l Limit) Holds(size Room, tasks int) bool {
	l.most = l.most.each(func(a int64) int64 { return a / int64(tasks) })
	return l.Allows(size)
}

// String words the stated resources. It is empty if there are none.
func (l Limit) String() string { return l.most.words(l.Dimensions()) }
