package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
)

// A demand is the room that options ask for. What was not given is 0.
type demand struct {
	minNodes, maxNodes               int
	tasks, tasksPerNode, tasksPerGPU int
	cpusPerTask, cpusPerGPU, minCPUs int
	gpus, gpusPerNode, gpusPerTask   int
	gpuType                          string
	// memoryOption is the last of --mem, --mem-per-cpu and --mem-per-gpu.
	memoryOption string
	memory       resource.Bytes
	// gres are counted on each node, and licenses for the whole job.
	gres, licenses        map[string]int64
	exclusive, overcommit bool
}

func (d *demand) set(name, value string) (err error) {
	counts := map[string]*int{
		"ntasks": &d.tasks, "ntasks-per-node": &d.tasksPerNode, "tasks-per-node": &d.tasksPerNode, "ntasks-per-gpu": &d.tasksPerGPU,
		"cpus-per-task": &d.cpusPerTask, "cpus-per-gpu": &d.cpusPerGPU, "mincpus": &d.minCPUs,
	}
	if count := counts[name]; count != nil {
		*count, err = parseCount(value)
	}
	switch name {
	case "nodes":
		least, most, ranged := strings.Cut(value, "-")
		if d.minNodes, err = parseCount(least); ranged && err == nil {
			d.maxNodes, err = parseCount(most)
		} else {
			d.maxNodes = d.minNodes
		}
		if err == nil && d.maxNodes < d.minNodes {
			err = errors.New("the least is more than the most")
		}
	case "mem", "mem-per-cpu", "mem-per-gpu":
		d.memoryOption = name
		d.memory, err = parseSize(value)
	case "gpus":
		d.gpus, err = d.parseGPUs(value)
	case "gpus-per-node":
		d.gpusPerNode, err = d.parseGPUs(value)
	case "gpus-per-task":
		d.gpusPerTask, err = d.parseGPUs(value)
	case "gres":
		d.gres, err = d.parseCounted(value)
		d.gpusPerNode = int(d.gres["gpu"])
		delete(d.gres, "gpu")
	case "licenses":
		d.licenses, err = d.parseCounted(value)
	case "exclusive":
		d.exclusive = true
	case "overcommit":
		d.overcommit = true
	}
	return err
}

func (d *demand) parseGPUs(text string) (int, error) {
	counted, err := d.parseCounted("gpu:" + text)
	if err == nil && (len(counted) > 1 || !strings.ContainsAny(text, "0123456789")) {
		err = errors.New("write [TYPE:]COUNT")
	}
	return int(counted["gpu"]), err
}

// parseCounted reads a list of NAME[:TYPE][:COUNT].
func (d *demand) parseCounted(text string) (map[string]int64, error) {
	counted := map[string]int64{}
	if strings.EqualFold(text, "none") {
		return counted, nil
	}
	for _, item := range list(text) {
		parts, count := strings.Split(strings.TrimPrefix(strings.TrimPrefix(item, "gres/"), "gres:"), ":"), uint64(1)
		if n, err := strconv.ParseUint(parts[len(parts)-1], 10, 64); err == nil && len(parts) > 1 {
			parts, count = parts[:len(parts)-1], n
		}
		name := strings.ToLower(parts[0])
		if _, twice := counted[name]; twice || len(parts) > 2 || len(parts) == 2 && name != "gpu" || count > mostCount {
			return nil, fmt.Errorf("write each resource once, as NAME[:COUNT] or gpu[:TYPE][:COUNT], with a count of up to %d", mostCount)
		}
		counted[name] = int64(count)
		if len(parts) == 2 {
			d.gpuType = parts[1]
		}
	}
	return counted, nil
}

// A layout is a job's allocation. Every node has the same room, which is that of the one with most tasks.
type layout struct {
	Nodes, Tasks int
	// CPUs and GPUs are those of each node.
	CPUs, GPUs int
}

// tasksOn deals the tasks out evenly, with any rest on the first nodes.
func (l layout) tasksOn(node int) int { return (l.Tasks + l.Nodes - 1 - node) / l.Nodes }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// on lays the demand out on a number of nodes.
func (d *demand) on(nodes int) (layout, *api.Room) {
	l := layout{Nodes: nodes, GPUs: max(d.gpusPerNode, ceilDiv(d.gpus, nodes))}
	tasksForGPUs := l.GPUs * nodes * d.tasksPerGPU
	if d.gpusPerTask > 0 {
		tasksForGPUs = d.gpus / d.gpusPerTask
	}
	l.Tasks = cmp.Or(d.tasks, nodes*d.tasksPerNode, tasksForGPUs, nodes)
	most := l.tasksOn(0)
	l.GPUs = max(l.GPUs, most*d.gpusPerTask)
	if d.tasksPerGPU > 0 {
		l.GPUs = max(l.GPUs, ceilDiv(most, d.tasksPerGPU))
	}
	if d.overcommit {
		most = 1
	}
	l.CPUs = max(most*max(d.cpusPerTask, 1), l.GPUs*d.cpusPerGPU, d.minCPUs)
	return l, d.room(l)
}

func (d *demand) room(l layout) *api.Room {
	each, times := d.memory, 1
	switch d.memoryOption {
	case "":
		each, times = jobspec.DefaultMemory, l.CPUs
	case "mem-per-cpu":
		times = l.CPUs
	case "mem-per-gpu":
		times = l.GPUs
	}
	room := &api.Room{
		Millicores:  int64(l.CPUs) * int64(resource.Core),
		MemoryBytes: int64(min(float64(each)*float64(times), 2*float64(jobspec.MaxMemory))),
		Gpus:        int64(l.GPUs), Counts: map[string]int64{},
	}
	maps.Copy(room.Counts, d.gres)
	for name, count := range d.licenses {
		room.Counts[name] = int64(ceilDiv(int(count), l.Nodes))
	}
	return room
}

// nodeRange is how many nodes the options allow.
func (d *demand) nodeRange() (least, most int, err error) {
	least, most = max(d.minNodes, 1), cmp.Or(d.maxNodes, jobspec.MaxMembers)
	switch {
	case d.tasks > 0 && d.tasksPerNode > 0:
		least = max(least, ceilDiv(d.tasks, d.tasksPerNode))
		if least > most {
			return 0, 0, fmt.Errorf("--ntasks %d does not fit on %d nodes with --ntasks-per-node %d", d.tasks, most, d.tasksPerNode)
		}
	case d.tasks == 0 && (d.gpus == 0 || d.tasksPerNode > 0):
		most = least
	}
	if d.gpus > 0 && d.gpusPerNode > 0 {
		least = max(least, ceilDiv(d.gpus, d.gpusPerNode))
	}
	if d.tasks > 0 {
		least, most = min(least, d.tasks), min(most, d.tasks)
	}
	if least > jobspec.MaxMembers {
		return 0, 0, fmt.Errorf("a job has at most %d nodes", jobspec.MaxMembers)
	}
	return least, max(least, min(most, jobspec.MaxMembers)), nil
}

// wantsWholeNodes reports whether the room depends on what the nodes have.
func (d *demand) wantsWholeNodes() bool {
	return d.exclusive || d.memoryOption != "" && d.memory == 0
}

// layOut uses the fewest nodes that the cluster has room on. If it has none, the RM's refusal will say why.
func (d *demand) layOut(rooms []*api.Room) (layout, *api.Room, error) {
	least, most, err := d.nodeRange()
	if err != nil {
		return layout{}, nil, err
	}
	for nodes := least; nodes <= min(most, len(rooms)); nodes++ {
		l, room := d.on(nodes)
		if d.memoryOption == "" && d.exclusive {
			room.MemoryBytes = 0
		}
		ofNode := &api.Room{Millicores: room.Millicores, MemoryBytes: room.MemoryBytes, Gpus: room.Gpus, Counts: d.gres} // Licences are the cluster's.
		if whole := nthLargest(rooms, ofNode, nodes); whole != nil {
			if d.exclusive {
				l.GPUs = fewestGPUs(rooms, ofNode)
			}
			return d.widen(l, room, whole)
		}
	}
	l, room := d.on(least)
	if d.wantsWholeNodes() {
		return l, nil, fmt.Errorf("the job asks for whole nodes, and the cluster does not have %d that would do; `sinfo -Nl` lists them", least)
	}
	return l, room, nil
}

// widen gives a job that asked for it all of a node's cores or memory.
func (d *demand) widen(l layout, room, whole *api.Room) (layout, *api.Room, error) {
	if d.exclusive {
		l.CPUs = int(whole.Millicores / int64(resource.Core))
		room = d.room(l)
		room.Millicores, room.MemoryBytes = whole.Millicores, min(room.MemoryBytes, whole.MemoryBytes)
	}
	if d.memory == 0 && d.wantsWholeNodes() {
		room.MemoryBytes = whole.MemoryBytes
	}
	return l, room, nil
}

// fewestGPUs is how many each of the rooms has that holds a size. More would keep a job to some of those nodes.
func fewestGPUs(rooms []*api.Room, size *api.Room) int {
	fewest := int64(mostCount)
	for _, room := range rooms {
		if size.Value().Fits(room.Value()) {
			fewest = min(fewest, room.Gpus)
		}
	}
	return int(fewest)
}

// nthLargest returns the nth of the rooms, which are in falling order, that holds a size.
func nthLargest(rooms []*api.Room, size *api.Room, n int) *api.Room {
	wanted := size.Value()
	for _, room := range rooms {
		if wanted.Fits(room.Value()) {
			n--
			if n == 0 {
				return room
			}
		}
	}
	return nil
}
