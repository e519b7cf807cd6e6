// Package allot decides which devices and which cores each attempt gets. It does no I/O, and one goroutine owns a Ledger.
package allot

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation/device"
)

// Device and Core are plain values, which deciding code may hold.
type (
	Device = device.Device
	Core   = device.Core
)

// Claim is what one attempt has to itself. It is saved before the attempt starts, so that a restart finds it.
type Claim struct {
	Devices []*Device `json:",omitempty"`
	Cores   []int     `json:",omitempty"`
	// SharesCores keeps an attempt that has no cores of its own off those of others.
	SharesCores bool `json:",omitempty"`
	// Unknown stands for a claim that was lost, and so may be to any device.
	Unknown bool `json:"-"`
}

// HasDevices reports whether the claim bears on how many devices the node can offer.
func (c *Claim) HasDevices() bool { return c != nil && (c.Unknown || len(c.Devices) > 0) }

// Ledger holds the claims on one node.
type Ledger struct {
	cores []Core
	// devices are those that passed their checks. kinds has every resource that is served by devices, even if none did.
	devices []*Device
	kinds   []resource.Dimension
	claims  []*Claim
}

// New returns a ledger with no devices. Without cores it pins nothing.
func New(cores []Core) *Ledger {
	return &Ledger{cores: cores, kinds: []resource.Dimension{resource.GPU}}
}

// SetDevices replaces the devices that can be given out. `counted` names the counted resources that are devices.
func (l *Ledger) SetDevices(devices []*Device, counted []string) {
	l.devices, l.kinds = devices, l.kinds[:1]
	for _, name := range counted {
		l.kinds = append(l.kinds, resource.Counted(name))
	}
}

// IsDevice reports whether a task that asks for the resource must be given devices.
func (l *Ledger) IsDevice(kind resource.Dimension) bool { return slices.Contains(l.kinds, kind) }

// Room counts the devices that are free, and those that are held. One that fails or goes while it is held counts until
// it is released, or its holder would seem to hold one of the others.
func (l *Ledger) Room() (room resource.Room) {
	var counted []*Device
	for _, claim := range l.claims {
		for _, d := range claim.Devices {
			// After a restart, an attempt that has ended may claim a device that has gone on to another.
			if !slices.ContainsFunc(counted, d.Overlaps) {
				counted = append(counted, d)
			}
		}
	}
	for _, d := range append(counted, l.free()...) {
		room = room.With(d.Resource, room.Amount(d.Resource)+1)
	}
	return room
}

func (l *Ledger) free() []*Device {
	return slices.DeleteFunc(slices.Clone(l.devices), func(d *Device) bool {
		return slices.ContainsFunc(l.claims, func(c *Claim) bool { return c.Unknown || slices.ContainsFunc(c.Devices, d.Overlaps) })
	})
}

// Take claims what an attempt of a size needs. One that may use anyCore is not pinned. The claim is nil if it needs nothing.
func (l *Ledger) Take(size resource.Room, anyCore bool) (*Claim, error) {
	pinned := len(l.cores) > 0 && !anyCore
	if !pinned && size.Extra() == (resource.Room{}) {
		return nil, nil
	}
	claim := &Claim{}
	for _, kind := range l.kinds {
		wanted := int(size.Amount(kind))
		if wanted == 0 {
			continue
		}
		free := slices.DeleteFunc(l.free(), func(d *Device) bool { return d.Resource != kind })
		if len(free) < wanted {
			return nil, fmt.Errorf("it asks for %s, and the node has %d free that pass their checks", kind.Words(int64(wanted)), len(free))
		}
		claim.Devices = append(claim.Devices, together(free, wanted, claim.numa(), func(d *Device) int { return d.NUMA })...)
	}
	if pinned {
		claim.Cores = l.chooseCores(size.CPU, claim.numa())
		claim.SharesCores = claim.Cores == nil
	}
	l.Hold(claim)
	return claim, nil
}

// Hold records a claim, such as that of an attempt from before a restart. It may be nil.
func (l *Ledger) Hold(claim *Claim) {
	if claim != nil {
		l.claims = append(l.claims, claim)
	}
}

// Release ends a claim, which may be nil.
func (l *Ledger) Release(claim *Claim) {
	if claim != nil {
		l.claims = slices.DeleteFunc(l.claims, func(held *Claim) bool { return held == claim })
	}
}

func (c *Claim) numa() (nodes []int) {
	for _, d := range c.Devices {
		nodes = append(nodes, d.NUMA)
	}
	return nodes
}

// chooseCores returns nil for a fraction, and when too few are free.
func (l *Ledger) chooseCores(cpu resource.Millicores, near []int) (ids []int) {
	free := slices.DeleteFunc(slices.Clone(l.cores), func(core Core) bool {
		return slices.ContainsFunc(l.claims, func(c *Claim) bool { return slices.Contains(c.Cores, core.ID) })
	})
	wanted := int(cpu / resource.Core)
	if cpu%resource.Core != 0 || wanted > len(free) {
		return nil
	}
	// The threads of a physical core stand together, and whole cores first, so that tasks seldom share one.
	threads := map[string]int{}
	for _, core := range free {
		threads[core.Physical]++
	}
	slices.SortStableFunc(free, func(a, b Core) int {
		return cmp.Or(threads[b.Physical]-threads[a.Physical], cmp.Compare(a.Physical, b.Physical))
	})
	for _, core := range together(free, wanted, near, func(core Core) int { return core.NUMA }) {
		ids = append(ids, core.ID)
	}
	slices.Sort(ids)
	return ids
}

// together picks so many things from one NUMA node if any has enough, and otherwise from as few as it can. It prefers
// the nodes that are near. Among those with enough it takes the fullest, which keeps the others for larger tasks.
func together[T any](free []T, wanted int, near []int, numaOf func(T) int) []T {
	count := map[int]int{}
	for _, thing := range free {
		count[numaOf(thing)]++
	}
	rank := func(numa int) []int {
		far := 1
		if slices.Contains(near, numa) {
			far = 0
		}
		if count[numa] >= wanted {
			return []int{0, far, count[numa], numa}
		}
		return []int{1, far, -count[numa], numa}
	}
	slices.SortStableFunc(free, func(a, b T) int { return slices.Compare(rank(numaOf(a)), rank(numaOf(b))) })
	return free[:wanted]
}
