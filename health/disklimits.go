package health

import (
	diskstat "github.com/shirou/gopsutil/v3/disk"

	"github.com/rung/rung/internal/resource"
)

// This file has every threshold on a disk's space, for the checks and for all else that must agree with them.

// DiskLimits say when a disk is too full.
type DiskLimits struct {
	UnhealthyAbove Percent `yaml:"unhealthy_above"`
	HealthyBelow   Percent `yaml:"healthy_below"`
	// MinFree is the floor. Unset, it is 1GiB on a disk of 4GiB or more, since a smaller one could hardly meet that.
	MinFree *resource.Bytes `yaml:"min_free"`
	// AmpleFree is enough, however small a share of the disk it is.
	AmpleFree resource.Bytes `yaml:"ample_free"`
	// MinUsable is the share of an agent's work_dirs without which it is unhealthy. It always needs one.
	MinUsable Percent `yaml:"min_usable"`
}

var defaultDiskLimits = DiskLimits{UnhealthyAbove: 90, HealthyBelow: 85, AmpleFree: 50 * resource.GiB, MinUsable: 25}

const (
	defaultMinFree = resource.GiB
	ampleInodes    = 2_000_000
	// mostWarning is how much sooner a disk is crowded than unhealthy.
	mostWarning Percent = 10
	// lastShare of a disk or a store is what is kept when nothing more can be spared.
	lastShare Percent = 5
)

// DiskSpace is a file system's size and what is free of it. As in df, what is reserved for root is part of neither.
type DiskSpace struct{ Size, Free resource.Bytes }

// MeasureDisk gives the zero DiskSpace for a disk that fails, which the checks report.
func MeasureDisk(dir string) DiskSpace {
	stats, err := diskstat.Usage(dir)
	if err != nil {
		return DiskSpace{}
	}
	space := spaceOf(stats)
	return DiskSpace{resource.Bytes(space.total), resource.Bytes(space.free)}
}

func spaceOf(stats *diskstat.UsageStat) supply {
	return supply{int64(stats.Used + stats.Free), int64(stats.Free)}
}

// Known reports whether the file system was measured.
func (s DiskSpace) Known() bool { return s.Size > 0 }

// Brink is how little may be free before the disk is as good as full, and what fills it must be stopped.
func (s DiskSpace) Brink() resource.Bytes {
	return min(resource.Bytes(lastShare.of(int64(s.Size))), defaultMinFree)
}

// NearlyFull says of a store with a fixed capacity that what is left must serve the work already taken.
func NearlyFull(used, capacity resource.Bytes) bool {
	return int64(used) > (100 - lastShare).of(int64(capacity))
}

// Floor is how much of a disk must stay free for it not to become unhealthy.
func (l DiskLimits) Floor(s DiskSpace) resource.Bytes {
	return resource.Bytes(l.spaceBand(int64(s.Size)).stop)
}

// Left is how much more a disk can take before it is unhealthy.
func (l DiskLimits) Left(s DiskSpace) resource.Bytes {
	return s.Free - l.Floor(s)
}

// crowdedAt is how little is free on a disk that is crowded. By default it is 20%, twice what an unhealthy one has.
func (l DiskLimits) crowdedAt(size int64) resource.Bytes {
	share := (100 - l.UnhealthyAbove).of(size)
	return resource.Bytes(min(share, mostWarning.of(size)) + max(share, l.spaceBand(size).stop))
}

// Crowded reports whether a disk is full enough to tell admins, and to refuse those who store most.
func (l DiskLimits) Crowded(s DiskSpace) bool {
	return s.Known() && s.Free < l.crowdedAt(int64(s.Size))
}

// Spare is how much more a disk can take and stay well short of crowded: by default, up to 75%. It may be negative.
func (l DiskLimits) Spare(s DiskSpace) resource.Bytes {
	return s.Free - l.crowdedAt(int64(s.Size)) - resource.Bytes((l.UnhealthyAbove - l.HealthyBelow).of(int64(s.Size)))
}

func (l DiskLimits) band(total, floor, ample int64) band {
	stop := max(min((100-l.UnhealthyAbove).of(total), ample), floor, 1)
	return band{stop, stop + min((l.UnhealthyAbove-l.HealthyBelow).of(total), ample/2)}
}

func (l DiskLimits) spaceBand(total int64) band {
	var floor resource.Bytes
	if l.MinFree != nil {
		floor = *l.MinFree
	} else if resource.Bytes(total) >= 4*defaultMinFree {
		floor = defaultMinFree
	}
	return l.band(total, int64(floor), int64(l.AmpleFree))
}

func (l DiskLimits) inodeBand(total int64) band { return l.band(total, 0, ampleInodes) }
