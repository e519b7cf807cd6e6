package master

import (
	"cmp"
	"fmt"
	"hash/fnv"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/rpc"
)

const (
	// maxAsks bounds a master's open asks, of which it has one for each kind of container and place.
	maxAsks = 100_000
	// maxBlacklistBytes and maxHintBytes bound names, so that a request to the RM stays within its size.
	maxBlacklistBytes = 128 << 10
	maxHintBytes      = 128 << 10

	anywhere = "*"
	// noRack is what Hadoop calls the rack of a host that it knows nothing about.
	noRack = "/default-rack"
)

// A shape is a kind of container. A master counts what it wants of each.
type shape struct {
	priority int32
	request  int64
	memory   int64
	cores    int32
	// extra is a checksum of its GPUs and counted resources, or zero if it has none.
	extra uint64
}

const keyFormat = "%d/%d/%d/%d/%x"

// key is the start of the key of each of the shape's wants. It holds the whole shape, so that a grant can be
// understood even if it comes after the master has withdrawn its ask.
func (s shape) key() string {
	return fmt.Sprintf(keyFormat, s.priority, s.request, s.memory, s.cores, s.extra)
}

// parseShape is the reverse of key. It ignores what a batch has added to the key.
func parseShape(key string) (s shape, err error) {
	_, err = fmt.Sscanf(key, keyFormat, &s.priority, &s.request, &s.memory, &s.cores, &s.extra)
	return s, err
}

func shapeOf(ask *hadooppb.ResourceRequest) shape {
	size := ask.GetCapability()
	s := shape{priority: ask.GetPriority().GetPriority(), request: ask.GetAllocationRequestId(), memory: size.GetMemory(), cores: size.GetVirtualCores()}
	// A size that cannot be read is refused when the ask is taken.
	if room, _ := app.Room(size); room.Value().Extra() != (resource.Room{}) {
		sum := fnv.New64a()
		fmt.Fprint(sum, room.Value().Extra())
		s.extra = sum.Sum64()
	}
	return s
}

// asks is what a master wants, and where. It does no I/O.
type asks struct {
	shapes map[shape]*asked
	open   int

	blacklist      map[string]bool
	blacklistBytes int
	*directory
}

type asked struct {
	size *api.Room
	// counts has the master's count for each host and rack, and for anywhere. The count for anywhere is how many
	// containers it wants. Each other says how many of those it would like in that place.
	counts map[string]int32
}

func newAsks() *asks {
	return &asks{shapes: map[shape]*asked{}, blacklist: map[string]bool{}, directory: newDirectory()}
}

// update takes the counts that have changed. Each is all that the master still wants, so a repeat changes nothing.
func (a *asks) update(changes []*hadooppb.ResourceRequest) error {
	for _, ask := range changes {
		s, place := shapeOf(ask), realHost(ask.GetResourceName())
		if ask.GetNumContainers() <= 0 {
			a.remove(s, place)
			continue
		}
		size, err := app.Room(ask.GetCapability())
		if err = cmp.Or(err, app.CheckLabel(ask.GetNodeLabelExpression()), checkName(place)); err != nil {
			return rpc.InvalidResourceRequest.Errorf("%v", err)
		}
		if a.shapes[s] == nil || a.shapes[s].counts[place] == 0 {
			if a.open == maxAsks {
				return rpc.InvalidResourceRequest.Errorf("the master has %d open asks, which is Rung's limit; name fewer hosts, or fewer kinds of container", maxAsks)
			}
			a.open++
		}
		if a.shapes[s] == nil {
			a.shapes[s] = &asked{size: size, counts: map[string]int32{}}
		}
		a.shapes[s].counts[place] = ask.GetNumContainers()
		a.noteName(place)
	}
	return nil
}

func checkName(place string) error {
	if place == "" || app.Shorten(place, jobspec.MaxNameBytes) != place {
		return fmt.Errorf("the master names the host or rack %.100q, but a name is text of 1 to %d bytes", place, jobspec.MaxNameBytes)
	}
	return nil
}

func (a *asks) remove(s shape, place string) {
	if entry := a.shapes[s]; entry != nil && entry.counts[place] > 0 {
		delete(entry.counts, place)
		a.open--
		if len(entry.counts) == 0 {
			delete(a.shapes, s)
		}
	}
}

// granted counts a container that the master is being given.
func (a *asks) granted(s shape, node, address string) {
	a.add(node, address)
	for _, place := range []string{anywhere, a.nameOf(node, address)} {
		if entry := a.shapes[s]; entry != nil && entry.counts[place] > 1 {
			entry.counts[place]--
		} else {
			a.remove(s, place)
		}
	}
}

func (a *asks) updateBlacklist(change *hadooppb.ResourceBlacklistRequest) error {
	for _, name := range change.GetBlacklistAdditions() {
		name = realHost(name)
		if a.blacklist[name] || checkName(name) != nil {
			continue
		}
		if a.blacklistBytes+len(name) > maxBlacklistBytes {
			return rpc.InvalidResourceRequest.Errorf("the names on the master's blacklist take more than Rung's limit of %d bytes", maxBlacklistBytes)
		}
		a.blacklist[name], a.blacklistBytes = true, a.blacklistBytes+len(name)
	}
	for _, name := range change.GetBlacklistRemovals() {
		if name = realHost(name); a.blacklist[name] {
			delete(a.blacklist, name)
			a.blacklistBytes -= len(name)
		}
	}
	return nil
}

func (a *asks) avoided() (nodes []string) {
	for host := range a.blacklist {
		nodes = append(nodes, a.nodes(host)...)
	}
	return nodes
}
