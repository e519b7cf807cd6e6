package app

import (
	"fmt"
	"math"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/yarn/hadooppb"
)

// YARN's names for the resources that Rung has built in. Any other is a counted resource of the same name.
const (
	MemoryResource = "memory-mb"
	CoresResource  = "vcores"
	gpuResource    = "yarn.io/gpu"
)

// Room converts a container's size. It is at least one core and 1 GiB, as in YARN by default: programs ask for less
// than they need and count on that.
func Room(size *hadooppb.Resource) (*api.Room, error) {
	memory, cores := size.GetMemory(), size.GetVirtualCores()
	if memory < 0 || cores < 0 || memory > int64(jobspec.MaxMemory/resource.MiB) || int64(cores) > int64(jobspec.MaxCPU/resource.Core) {
		return nil, fmt.Errorf("a container asks for %d MiB and %d cores, which no node can have; ask for a size that fits a node", memory, cores)
	}
	room := api.NewRoom(resource.Room{
		CPU:    resource.Millicores(max(cores, 1)) * resource.Core,
		Memory: max(resource.Bytes(memory)*resource.MiB, resource.GiB),
	})
	for _, other := range size.GetResourceValueMap() {
		switch name, amount := other.GetKey(), other.GetValue(); {
		case name == MemoryResource || name == CoresResource || amount == 0:
		case other.GetUnits() != "" || amount < 0 || name == gpuResource && amount > int64(resource.MaxGPUs):
			return nil, fmt.Errorf("a container asks for %d%.9s of %.100q; give a plain count that a node has", amount, other.GetUnits(), name)
		case name == gpuResource:
			room.Gpus = amount
		case room.Counts == nil:
			room.Counts = map[string]int64{name: amount}
		default:
			room.Counts[name] = amount
		}
	}
	if err := resource.CheckCounts(room.Counts); err != nil {
		return nil, fmt.Errorf("a container's resources cannot be used: %w", err)
	}
	return room, nil
}

// Resource converts room to whole MiB and cores, rounding down. Hadoop 2 reads both as 32 bits.
func Resource(room *api.Room) *hadooppb.Resource {
	size := &hadooppb.Resource{
		Memory:       new(min(room.GetMemoryBytes()/int64(resource.MiB), math.MaxInt32)),
		VirtualCores: new(int32(min(room.GetMillicores()/int64(resource.Core), math.MaxInt32))),
	}
	extra := room.Value().Extra()
	for _, d := range extra.Dimensions() {
		name := d.Key
		if d == resource.GPU {
			name = gpuResource
		}
		size.ResourceValueMap = append(size.ResourceValueMap, &hadooppb.ResourceInformation{Key: &name, Value: new(extra.Amount(d)), Units: new("")})
	}
	return size
}
