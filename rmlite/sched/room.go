package sched

import (
	"math"

	"github.com/rung/rung/internal/resource"
)

func times(r resource.Room, n int) resource.Room {
	return resource.Room{CPU: r.CPU * resource.Millicores(n), Memory: r.Memory * resource.Bytes(n)}
}

func part(r resource.Room, fraction float64) resource.Room {
	return resource.Room{
		CPU:    resource.Millicores(float64(r.CPU) * fraction),
		Memory: resource.Bytes(float64(r.Memory) * fraction),
	}
}

// howMany is the number of tasks of a size that fit in room.
func howMany(size, room resource.Room) int {
	if !size.Fits(room) {
		return 0
	}
	n := int64(math.MaxInt32)
	if size.CPU > 0 {
		n = min(n, int64(room.CPU/size.CPU))
	}
	if size.Memory > 0 {
		n = min(n, int64(room.Memory/size.Memory))
	}
	return int(n)
}

// dominant is the largest fraction that used is of any resource that whole states.
func dominant(used, whole resource.Room) float64 {
	share := 0.0
	if whole.CPU > 0 {
		share = float64(used.CPU) / float64(whole.CPU)
	}
	if whole.Memory > 0 {
		share = max(share, float64(used.Memory)/float64(whole.Memory))
	}
	return share
}

// within reports whether used keeps to each resource that limit states.
func within(used, limit resource.Room) bool {
	return (limit.CPU == 0 || used.CPU <= limit.CPU) && (limit.Memory == 0 || used.Memory <= limit.Memory)
}

// leavesRoom reports whether used leaves some of each resource that limit states.
func leavesRoom(used, limit resource.Room) bool {
	return within(used.Add(resource.Room{CPU: 1, Memory: 1}), limit)
}

// stated words a guarantee or a cap without the resource that it leaves open.
func stated(limit resource.Room) string {
	switch {
	case limit.Memory == 0:
		return limit.CPU.String() + " CPU"
	case limit.CPU == 0:
		return limit.Memory.String()
	}
	return limit.String()
}
