package master

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
)

// mostHosts is how many of one shape's hosts are passed on. Containers for the others are wanted on their racks.
const mostHosts = jobspec.MaxWants / 2

// wants lists as many as the RM takes at once, the most urgent first. The rest follow as those are served.
func (a *asks) wants() (wants []*api.Want) {
	shapes := slices.SortedFunc(maps.Keys(a.shapes), func(x, y shape) int {
		return cmp.Or(cmp.Compare(x.priority, y.priority), cmp.Compare(x.request, y.request), cmp.Compare(x.memory, y.memory),
			cmp.Compare(x.cores, y.cores), cmp.Compare(x.extra, y.extra))
	})
	bytes := maxHintBytes
	// fit keeps as many names as the request has room for. It sorts them, because a want that differs in any way from
	// the previous heartbeat's loses its place in the RM's queue.
	fit := func(names []string) (fitting []string) {
		for _, name := range names {
			if len(fitting) < jobspec.MaxHints && len(name) <= bytes {
				fitting, bytes = append(fitting, name), bytes-len(name)
			}
		}
		slices.Sort(fitting)
		return fitting
	}
	for _, s := range shapes {
		entry := a.shapes[s]
		hosts, racks := a.places(entry)
		for _, b := range deal(entry.counts, hosts) {
			if len(wants) == jobspec.MaxWants {
				return wants
			}
			want := &api.Want{Key: s.key() + b.key(), Count: uint32(b.count), Size: entry.size, Rank: s.priority}
			var nodes []string
			for _, host := range b.hosts {
				nodes = append(nodes, a.nodes(host)...)
			}
			// Racks are needed only without hosts, since the RM falls back on the racks of the hosts.
			if want.PreferHosts = fit(nodes); len(want.PreferHosts) == 0 {
				want.PreferRacks = fit(racks)
			}
			wants = append(wants, want)
		}
	}
	return wants
}

// places returns the hosts that are nodes, by name, and the racks, those with the most containers first.
func (a *asks) places(entry *asked) (hosts, racks []string) {
	for _, place := range slices.SortedFunc(maps.Keys(entry.counts), func(x, y string) int {
		return cmp.Or(cmp.Compare(entry.counts[y], entry.counts[x]), cmp.Compare(x, y))
	}) {
		switch {
		case place == anywhere || place == noRack:
		case !isHost(place):
			racks = append(racks, place)
		case len(hosts) < mostHosts && len(a.nodes(place)) > 0:
			hosts = append(hosts, place)
		}
	}
	slices.Sort(hosts)
	return hosts, racks
}

// A batch is some containers of one shape, each of which would like to be on any of the same hosts.
type batch struct {
	count int64
	hosts []string
}

func (b batch) key() string {
	if len(b.hosts) == 0 {
		return ""
	}
	sum := fnv.New64a()
	sum.Write([]byte(strings.Join(b.hosts, " ")))
	return fmt.Sprintf("@%x", sum.Sum64())
}

// deal turns YARN's counts into batches. YARN says how many containers it would like on each host, while the RM needs
// to know which hosts each container would like. So deal puts the containers in a ring, and gives each host in turn to
// as many of them as its count says. Containers that end up with the same hosts form a batch.
//
// With 3 containers and the counts a=2 and b=2, the containers get {a, b}, {a} and {b}.
func deal(counts map[string]int32, hosts []string) (batches []batch) {
	total := int64(counts[anywhere])
	if total == 0 {
		return nil
	}
	share := func(host string) int64 { return min(int64(counts[host]), total) }
	// A host's turn begins where that of the one before it ends.
	starts := []int64{0}
	for i, host := range hosts {
		starts = append(starts, (starts[i]+share(host))%total)
	}
	cuts := slices.Compact(slices.Sorted(slices.Values(append(starts, total))))
	for c, from := range cuts[:len(cuts)-1] {
		b := batch{count: cuts[c+1] - from}
		for i, host := range hosts {
			if (from-starts[i]+total)%total < share(host) {
				b.hosts = append(b.hosts, host)
			}
		}
		if same := slices.IndexFunc(batches, func(other batch) bool { return slices.Equal(other.hosts, b.hosts) }); same >= 0 {
			batches[same].count += b.count
		} else {
			batches = append(batches, b)
		}
	}
	return batches
}
