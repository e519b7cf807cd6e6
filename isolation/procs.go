package isolation

import (
	"slices"
	"sync"

	"github.com/moby/sys/mountinfo"
)

// otherProcs finds the host's mounts of proc besides /proc, as a chroot has. Each shows every task of the account,
// and leads to its files.
type otherProcs struct {
	mu         sync.Mutex
	read       bool
	generation int
	points     []string
}

// list reads the mounts once for each generation of them. A parent comes before its children.
func (o *otherProcs) list(generation int) ([]string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.read && o.generation == generation {
		return o.points, nil
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("proc"))
	if err != nil {
		return nil, err
	}
	var points []string
	for _, mount := range mounts {
		if mount.Root == "/" && mount.Mountpoint != "/proc" {
			points = append(points, mount.Mountpoint)
		}
	}
	slices.Sort(points)
	o.read, o.generation, o.points = true, generation, points
	return points, nil
}
